#include "monitor/idle_watch.hpp"

#include "monitor/wanted.hpp"
#include "observe/card_work.hpp"
#include "observe/observe.hpp"
#include "policy/tree.hpp"
#include "sys/clock.hpp"
#include "sys/error.hpp"
#include "sys/lists.hpp"
#include "sys/process.hpp"
#include "sys/warn.hpp"

namespace gpuslot {
namespace {

constexpr Duration between_idle_looks = std::chrono::seconds(5);
/// Long enough for a card to fall asleep, and short enough for the samples that a vendor's library keeps.
constexpr Duration between_slow_looks = std::chrono::seconds(15);
/// The health service would delay the lease's other requests if it were asked more often.
constexpr Duration between_requests = std::chrono::seconds(3);
/// Nothing is known of a longer time, for which the monitor was stopped or the host suspended.
constexpr Duration longest_gap = std::chrono::seconds(60);

std::optional<Duration> idle_limit_of_slots(const Inventory& inventory, const Lease& lease) {
  std::optional<Duration> limit;
  for (const Slot* slot : inventory.slots_of(held_gpus(inventory, lease))) {
    if (slot->idle_limit) limit = std::min(limit.value_or(Duration::max()), *slot->idle_limit);
  }
  return limit;
}

/// A short limit gets two looks within its warning.
Duration look_interval(const Inventory& inventory, const Lease& lease) {
  const Selection gpus = held_gpus(inventory, lease);
  Duration interval = work_takes_a_library(inventory, gpus) ? between_slow_looks : between_idle_looks;
  for (const auto limit : {lease.idle_limit, idle_limit_of_slots(inventory, lease)}) {
    if (limit) interval = std::min(interval, std::max(warning_ahead_of(*limit) / 2, 2 * earliest_idle_note));
  }
  return interval;
}

std::string lasting_obstacle(const Inventory& inventory, const Lease& lease) {
  for (const std::size_t gpu : held_gpus(inventory, lease)) {
    if (std::string obstacle = why_work_never_shows(inventory.gpus[gpu]); !obstacle.empty()) return obstacle;
  }
  return "";
}

std::string unreadable_warning(const Lease& lease, const std::string& obstacle) {
  return fmt::format("warning: the idle limit cannot end this job while the use of {} cannot be read: {}",
                     join(lease.held.slots, ", "), obstacle);
}

}  // namespace

void warn_of_idle_limit(const Inventory& inventory, const Lease& lease) {
  if (const std::string obstacle = lasting_obstacle(inventory, lease); !obstacle.empty())
    warn(unreadable_warning(lease, obstacle));
}

IdleWatch::IdleWatch(const Inventory& inventory, const Lease& lease)
    : lease_(lease), last_look_(lease.since), idle_since_(lease.since) {
  // A worker's jobs each have a watch of their own.
  if (!lease.standby && lasting_obstacle(inventory, lease).empty())
    next_look_ = lease.since + std::min(look_interval(inventory, lease), between_idle_looks);
}

IdleWatch::News IdleWatch::look_if_due() {
  if (!next_look_ || uptime() < *next_look_) return {};
  next_look_ = uptime() + between_idle_looks;
  const auto news = attempt([&] { return look(); });
  return news.value_or(News{});
}

IdleWatch::News IdleWatch::look() {
  if (version_of(paths::inventory) != stored_.version) stored_ = load_stored_inventory();
  const Inventory& inventory = stored_.inventory;
  const TableContents contents = Table(Table::Access::read).read();
  // A job's monitor counts for all that is inside it, and keeps the slots' limits.
  const bool is_enclosed = std::ranges::any_of(
      contents.leases, [&](const Lease& job) { return !job.standby && is_inside(lease_, job, contents.leases); });
  const Duration start = uptime();
  if (is_enclosed && !lease_.idle_limit) {
    last_look_ = idle_since_ = start;
    return {};
  }
  const Activity activity = measure(contents.leases);
  const Duration now = uptime();
  const Duration passed = now - std::exchange(last_look_, now);
  if (activity != Activity::unknown && !is_enclosed) {
    note_.time.observed += passed;
    note_.time.idle += activity == Activity::idle ? passed : Duration(0);
  }
  if (activity != Activity::idle) idle_since_ = now;
  News news = apply_limits(is_enclosed ? std::nullopt : idle_limit_of_slots(inventory, lease_), contents);
  if (still_holds(lease_)) store_idle_note(lease_, note_);
  if (lease_.idle_limit && !last_.cards.obstacle.empty() && !std::exchange(has_said_unreadable_, true))
    news.warning = unreadable_warning(lease_, last_.cards.obstacle);

  const Selection gpus = held_gpus(inventory, lease_);
  Duration interval = look_interval(inventory, lease_);
  if (work_takes_the_service(inventory, gpus)) interval = std::max(interval, between_requests);
  // Each look starts a card's wait for sleep afresh.
  if (activity == Activity::idle &&
      std::ranges::any_of(gpus, [&](std::size_t gpu) { return may_fall_asleep(inventory.gpus[gpu]); }))
    interval = between_slow_looks;
  // A card that hangs must not take up the monitor's time, nor collect stuck processes fast.
  if (now - start > between_idle_looks) interval = 30 * (now - start);
  next_look_ = std::min({now + interval, own_end_.value_or(Duration::max()), slot_end_.value_or(Duration::max())});
  return news;
}

Activity IdleWatch::measure(const Leases& leases) {
  const bool is_late = uptime() - last_look_ > longest_gap;
  const HolderWork before = std::exchange(last_, read_holder_work(stored_.inventory, lease_, leases));
  if (is_late) return Activity::unknown;
  const Activity of_cards = activity_between(before.cards, last_.cards);
  if (of_cards != Activity::busy || !last_.own) return of_cards;
  return activity_between(before.own.value_or(WorkSigns{"it has not been read yet"}), *last_.own);
}

IdleWatch::News IdleWatch::apply_limits(std::optional<Duration> of_slots, const TableContents& contents) {
  const Duration now = last_look_;
  const auto warning_time = [&](Duration limit) { return idle_since_ + limit - warning_ahead_of(limit); };
  News news;
  // The end comes a whole warning period after the warning, however late that was.
  const auto apply = [&](Duration limit, bool is_due, std::optional<Duration>& end, const char* also) {
    const std::string state =
        fmt::format("{} had no use for {}{}", join(lease_.held.slots, ", "), format_duration(now - idle_since_), also);
    if (!is_due) {
      end.reset();
    } else if (!end) {
      end = now + warning_ahead_of(limit);
      news.warning =
          fmt::format("warning: the job will be ended in {} at its idle limit of {}, unless it uses a GPU: {}",
                      format_duration(*end - now), format_duration(limit), state);
    } else if (now >= *end) {
      news.end = fmt::format("the job was ended at its idle limit of {}: {}", format_duration(limit), state);
    }
  };
  note_.forfeit_since = of_slots && now >= warning_time(*of_slots) ? warning_time(*of_slots) : Duration(0);
  apply(of_slots.value_or(Duration(0)), note_.forfeit_since > Duration(0) && is_wanted(contents), slot_end_,
        ", and someone is waiting");
  if (const auto limit = lease_.idle_limit) apply(*limit, now >= warning_time(*limit), own_end_, "");
  return news;
}

bool IdleWatch::is_wanted(const TableContents& contents) const {
  if (Table(Table::Access::read).list_queue(contents).empty()) return false;
  const Inventory& inventory = stored_.inventory;
  std::map<std::pair<Duration, std::string>, Lease> forfeit;
  for (const Lease& lease : contents.leases) {
    // Nobody is spared for one whose monitor cannot end it.
    const auto& monitor = lease.holder.processes.monitor;
    if (!monitor || !is_alive(*monitor) || is_stopped(monitor->pid) || is_frozen(monitor->pid)) continue;
    const Duration since = (is_same_lease(lease, lease_) ? note_ : load_idle_note(lease)).forfeit_since;
    if (since > Duration(0)) forfeit.try_emplace({since, lease.id}, lease);
  }
  const Table table(Table::Access::read);
  const std::vector<Waiter> queue = in_order(inventory, contents.leases, contents.served, table.read_queue(contents));
  const Conditions conditions = observe_conditions(table, inventory, inventory.offered(), {});
  return is_wanted_gone({inventory, conditions, contents.leases, queue, uptime(), {}, contents.served},
                        mapped(forfeit, [](const auto& each) { return each.second; }), lease_);
}

}  // namespace gpuslot
