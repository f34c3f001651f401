// The core's part in the time and idle limits, and in the watch on a running holder.
#include "policy/core.hpp"
#include "policy/time_limits.hpp"
#include "policy/tree.hpp"
#include "policy/wanted.hpp"
#include "sys/lists.hpp"

namespace gpuslot {
namespace {

constexpr Duration between_measures = std::chrono::seconds(5);
/// This is short enough that a vendor's library still has its samples for the whole interval.
constexpr Duration between_costly_measures = std::chrono::seconds(12);
/// After a longer time between two looks, the use counts as unknown: the service was stopped, or the host suspended.
constexpr Duration longest_gap = std::chrono::seconds(60);
/// Foreign use is polled for, since no driver sends an event when a process starts to use a GPU.
constexpr Duration between_patrols = std::chrono::seconds(5);
/// A holder that never says that it has begun is logged as begun after this time.
constexpr Duration longest_start = std::chrono::minutes(1);

}  // namespace

std::string unreadable_use_warning(const Lease& lease, const std::string& obstacle) {
  return fmt::format("warning: the idle limit cannot end this job while the use of {} cannot be read: {}",
                     join(lease.held.slots, ", "), obstacle);
}

// The limits pause for a holder that has just ended by itself, which must not seem to have been ended by a limit. They
// apply again to leftovers that keep the GPU.
bool Core::has_just_ended(const Lease& lease, const Progress& progress) const {
  if (!lease.result) return progress.main_ended.has_value();
  return progress.step >= Step::verdict || (!progress.was_kept && now_ < lease.result->time + std::chrono::seconds(3));
}

void Core::keep_limits(Lease& lease, Progress& progress) {
  if (!lease.is_logged() || progress.step >= Step::verdict) return;
  if (!lease.has_begun && has_come(lease.since + longest_start)) begin(lease.id, {});
  if (lease.termination && !lease.termination->spares_containers) return;
  if (has_just_ended(lease, progress)) return;
  keep_time_limit(lease, progress);
  if (lease.termination || progress.is_measuring || !progress.next_measure || !has_come(*progress.next_measure)) return;
  if (is_enclosed(lease) && !lease.idle_limit) {
    progress.last_measure = now_;
    progress.idle_since = now_;
    progress.stalled_since = now_;
    progress.next_measure = now_ + between_measures;
    wake_at(*progress.next_measure);
    return;
  }
  progress.is_measuring = true;
  actions_.emplace_back(action::Measure{lease});
}

void Core::keep_time_limit(Lease& lease, Progress& progress) {
  if (!lease.ends) return;
  const Duration limit = *lease.ends - lease.since;
  const Duration warning = *lease.ends - warning_ahead_of(limit);
  if (!has_come(warning)) return;
  // A nested lease shares the deadline of the job around it, so only the outermost warns and terminates.
  const bool ends_with_its_job = std::ranges::any_of(leases_, [&](const Lease& job) {
    const bool will_signal = job.termination ? !job.termination->is_over : !job.result;
    return job.ends == lease.ends && will_signal && !job.holder.processes.is_anothers && is_inside(lease, job, leases_);
  });
  const bool is_up = has_come(*lease.ends);
  if (ends_with_its_job) return;
  if (is_up) {
    terminate(lease, {.why = "the job was ended at its time limit of " + format_duration(limit), .at_limit = true},
              "its time limit has passed");
  } else if (!progress.is_warned_of_time) {
    progress.is_warned_of_time = true;
    // The warning gives the full warning period, unless the warning itself is more than a second late.
    const Duration left = std::min(*lease.ends - warning, *lease.ends - now_ + std::chrono::seconds(1));
    const auto of_slots = limit_of_slots(inventory_, held_gpus(inventory_, lease));
    const Duration more = of_slots > limit ? std::min(*of_slots - limit, limit) : limit;
    const char* sudo = of_slots && of_slots <= limit && lease.holder.uid != 0 ? "sudo " : "";
    actions_.emplace_back(action::Warn{
        lease,
        fmt::format("warning: the job will be ended in {} at its time limit of {}. For more time: {}gpuslot "
                    "change {} --time-limit +{}",
                    format_duration(left), format_duration(limit), sudo, lease.short_id(), format_duration(more))});
  }
}

void Core::measured(const std::string& id, UseReading reading) {
  Lease* found = find_lease(id);
  if (found == nullptr) return;
  Progress& progress = progress_.at(id);
  if (!progress.is_measuring) return;
  progress.is_measuring = false;
  const Duration passed = now_ - progress.last_measure;
  progress.last_measure = now_;
  // A container can come and go between two looks, and its fence's count of opens goes with it. So a lease that has
  // joined since the last look counts as use.
  if (progress.has_new_work_inside && reading.kind == UseReading::Kind::idle) {
    reading.kind = UseReading::Kind::busy;
    reading.is_stalled = false;
  }
  progress.has_new_work_inside = false;
  if (passed > longest_gap) {
    reading.kind = UseReading::Kind::unknown;
    reading.is_stalled = false;
  }
  if (reading.kind != UseReading::Kind::idle) progress.idle_since = now_;
  count_use(*found, reading.kind, passed);
  if (!has_just_ended(*found, progress) && !found->termination) {
    end_if_stalled(*found, progress, reading);
    if (!found->termination) keep_share(*found, progress, reading.memory_used);
    if (!found->termination) keep_idle_limits(*found, progress, now_ - reading.age);
  }
  // `run` or `acquire` has already warned of a permanent obstacle, so only other obstacles are reported.
  if (found->idle_limit && !reading.obstacle.empty() && !reading.is_final && !progress.is_told_unreadable) {
    progress.is_told_unreadable = true;
    actions_.emplace_back(action::Warn{*found, unreadable_use_warning(*found, reading.obstacle)});
  }
  plan_measure(*found, progress, reading);
}

void Core::count_use(Lease& lease, UseReading::Kind kind, Duration passed) {
  IdleTime& time = lease.idle_time;
  // An enclosed lease has no idle time of its own, since its job is counted for all that is inside the job.
  if (is_enclosed(lease) || (kind == UseReading::Kind::unknown && !time.is_busy && !time.idle_since)) return;
  time.is_busy = kind == UseReading::Kind::busy;
  time.idle_since = kind == UseReading::Kind::idle ? std::optional(progress_.at(lease.id).idle_since) : std::nullopt;
  if (kind != UseReading::Kind::unknown) time.observed += passed;
  if (kind == UseReading::Kind::idle) time.idle += passed;
  actions_.emplace_back(action::Store{lease});
}

void Core::plan_measure(const Lease& lease, Progress& progress, const UseReading& reading) const {
  const Duration usual = measuring_interval(lease, reading.is_costly ? between_costly_measures : between_measures);
  const bool has_more_to_read = !reading.is_final || lease.fault || lease.share;
  Duration next = now_ + (has_more_to_read ? std::max(usual, reading.least_pause) : longest_gap);
  if (progress.is_crowding) next = now_;
  const auto limit = lease.fault ? inventory_.settings.health.end_holders : std::nullopt;
  const auto stall_end = limit ? std::optional(progress.stalled_since + *limit) : std::nullopt;
  for (const auto& end : {progress.own_idle_end, progress.slot_idle_end, stall_end}) {
    if (end && *end > now_ - reading.age) next = std::min(next, *end);
  }
  progress.next_measure = std::max(next, now_ + shortest_measure);
}

void Core::measure_soon(Progress& progress) const {
  if (progress.next_measure)
    progress.next_measure = std::min(*progress.next_measure, std::max(now_, progress.last_measure + shortest_measure));
}

void Core::measure_idle_holders() {
  for (auto& [id, progress] : progress_) {
    if (progress.slot_idle_end && now_ >= *progress.slot_idle_end) measure_soon(progress);
  }
}

// `seen` is the moment up to which the holder's use is known.
void Core::keep_idle_limits(Lease& lease, Progress& progress, Duration seen) {
  const auto warning_time = [&](Duration limit) { return progress.idle_since + limit - warning_ahead_of(limit); };
  const std::string state =
      fmt::format("{} had no use for {}", join(lease.held.slots, ", "), format_duration(now_ - progress.idle_since));
  // Warns the holder when a limit is near, and returns whether the holder's time is up. The time is up a whole warning
  // period after the warning, however late the warning was.
  const auto is_up = [&](std::optional<Duration> limit, std::optional<Duration>& end, const char* condition) {
    if (!limit || now_ < warning_time(*limit)) {
      end.reset();
    } else if (!end) {
      end = now_ + warning_ahead_of(*limit);
      actions_.emplace_back(action::Warn{
          lease, fmt::format("warning: the job will be ended in {} at its idle limit of {}{}, unless it uses a GPU: {}",
                             format_duration(*end - now_), format_duration(*limit), condition, state)});
    }
    return end && seen >= *end;
  };
  const auto end_at = [&](Duration limit, const char* also) {
    const std::string why =
        fmt::format("the job was ended at its idle limit of {}: {}{}", format_duration(limit), state, also);
    terminate(lease, {.why = why, .at_limit = true}, "its idle limit has passed");
  };
  // The holder is warned of its slot's limit whether or not anybody waits, since a container waits for less time than
  // a warning may take.
  const auto of_slots = is_enclosed(lease) ? std::nullopt : idle_limit_of_slots(lease);
  const bool is_forfeit = is_up(of_slots, progress.slot_idle_end, ", or later when someone waits");
  progress.forfeit_since = is_forfeit ? warning_time(*of_slots) : Duration(0);
  if (is_forfeit && is_wanted(lease)) {
    end_at(*of_slots, ", and someone is waiting");
    return;
  }
  const bool is_past_own_limit = is_up(lease.idle_limit, progress.own_idle_end, "");
  if (is_past_own_limit) end_at(lease.idle_limit.value(), "");
}

bool Core::is_wanted(const Lease& lease) const {
  if (queue_.empty()) return false;
  Leases forfeit =
      without(leases_, [&](const Lease& each) { return progress_.at(each.id).forfeit_since == Duration(0); });
  std::ranges::stable_sort(forfeit, {}, [&](const Lease& each) { return progress_.at(each.id).forfeit_since; });
  const Leases held = leases_and_offers();
  const std::vector<Waiter> queue = in_order(inventory_, held, served_, queue_);
  return is_wanted_gone({inventory_, conditions_, held, queue, now_, {}, served_}, forfeit, lease);
}

bool Core::is_enclosed(const Lease& lease) const {
  return !lease.nesting.parent.empty() &&
         std::ranges::any_of(leases_, [&](const Lease& job) { return !job.standby && is_inside(lease, job, leases_); });
}

// The limit is read from the current inventory, so a new limit also applies to those who hold the slot already.
std::optional<Duration> Core::idle_limit_of_slots(const Lease& lease) const {
  std::optional<Duration> limit;
  for (const Slot* slot : inventory_.slots_of(held_gpus(inventory_, lease))) {
    if (slot->idle_limit) limit = std::min(limit.value_or(Duration::max()), *slot->idle_limit);
  }
  return limit;
}

// A short limit gets two looks within its warning period, but a card is never asked more often than shortest_measure.
Duration Core::measuring_interval(const Lease& lease, Duration longest) const {
  for (const auto limit : {lease.idle_limit, idle_limit_of_slots(lease)}) {
    if (limit) longest = std::min(longest, std::max(warning_ahead_of(*limit) / 2, shortest_measure));
  }
  return longest;
}

void Core::patrol() {
  // A standby lease needs no patrol, since a worker with no job has nothing to lose to a trespasser.
  const auto is_at_risk = [](const Lease& each) { return each.is_logged() && !each.standby; };
  if (!inventory_.settings.health.foreign || std::ranges::none_of(leases_, is_at_risk)) return;
  if (next_patrol_ != Duration(0) && !has_come(next_patrol_)) return;
  if (next_patrol_ != Duration(0)) actions_.emplace_back(action::Patrol{});
  next_patrol_ = now_ + between_patrols;
  wake_at(next_patrol_);
}

}  // namespace gpuslot
