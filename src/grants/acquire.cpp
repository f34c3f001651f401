#include "grants/acquire.hpp"

#include <poll.h>

#include <algorithm>
#include <cstring>

#include "faults/cleaning.hpp"
#include "faults/trespass_watch.hpp"
#include "grants/fatal_signals.hpp"
#include "leases/file_format.hpp"
#include "leases/job_search.hpp"
#include "leases/log.hpp"
#include "leases/presence.hpp"
#include "leases/queue.hpp"
#include "leases/stuck_lock.hpp"
#include "monitor/end.hpp"
#include "observe/card.hpp"
#include "observe/marks.hpp"
#include "observe/observe.hpp"
#include "policy/capacity.hpp"
#include "policy/overview.hpp"
#include "policy/tree.hpp"
#include "schedulers/allocation.hpp"
#include "sys/clock.hpp"
#include "sys/file.hpp"
#include "sys/lists.hpp"
#include "sys/paths.hpp"
#include "sys/process.hpp"
#include "sys/users.hpp"
#include "sys/warn.hpp"

namespace gpuslot {
namespace {

using std::chrono::seconds;

/// A request that has not got the lock after this long takes a place in the queue.
constexpr Duration first_lock_timeout(100);
/// How far past its deadline a request waits for a lock whose holder is at work, as on an overloaded host.
constexpr Duration lock_grace = seconds(2);

/// The host, as seen with no lock held.
struct Observation {
  Duration started;
  FileVersion marks;
  FileVersion drained;
  TableContents table;
  Conditions conditions;
};

/// One request, from its arrival to its lease.
class Attempt {
 public:
  Attempt(const Table& table, StoredInventory stored, LeaseRequest request, const FrontEnd& front_end, bool takes)
      : table_(table),
        front_end_(front_end),
        takes_(takes),
        inventory_(std::move(stored.inventory)),
        inventory_version_(stored.version),
        request_(std::move(request)),
        ancestors_(front_end.ancestors),
        interruptions_{{request_.holder.processes.main}} {}
  Attempt(const Attempt&) = delete;
  Attempt& operator=(const Attempt&) = delete;
  ~Attempt() { leave_queue(); }

  Acquired run() {
    // precreate has kept to the allocation already, and left exact GPUs as the requests.
    if (!front_end_.ancestors.empty() && request_.starting_lease.empty()) {
      // A scheduler's prolog acquires for another pid, so our own environment is read last.
      std::vector<pid_t> pids = front_end_.ancestors;
      add_once(pids, getpid());
      request_.needs.allocation = find_allocation_in_job(pids, inventory_, front_end_.named_job);
    }
    if (request_.goes_first) start_waiting();
    for (;; prepare_next_look()) {
      Observation seen = observe();
      QueueAhead queue(table_, place_, static_cast<bool>(front_end_.announce));
      Decision decision = queue.decide(inventory_, seen.conditions, seen.table, request_);
      if (!std::holds_alternative<Grant>(decision) && end_abandoned(inventory_, seen.table.leases)) continue;
      if (const auto* refusal = std::get_if<Refuse>(&decision)) throw explain(*refusal, seen);
      if (const auto* waiting = std::get_if<Wait>(&decision)) {
        wait(*waiting, seen, queue);
      } else if (auto& grant = std::get<Grant>(decision); !takes_ || !grant.is_new) {
        return finish(std::move(grant), seen);
      } else if (auto committed = commit(seen, queue)) {
        leave_queue();
        sweep(seen.table.ended);
        table_.sweep_waiters(queue.ended());
        if (const Lease& lease = committed->lease; is_logged(lease) && lease.nesting.parent.empty())
          clean_for_new_user(inventory_, lease);
        return finish(std::move(*committed), seen);
      }
    }
  }

 private:
  Observation observe() {
    Observation seen{uptime(), version_of(paths::live_marks), version_of(paths::drained), table_.read()};
    // A tmux server may outlast the command that first started it, and its later windows are not that job's.
    const Jobs jobs = request_.holder.processes.caller ? Jobs::with_command : Jobs::all;
    const Lease* job = find_job(seen.table.leases, ancestors_, front_end_.named_job, jobs);
    if (job != nullptr && forget_dead_ancestors())
      job = find_job(seen.table.leases, ancestors_, front_end_.named_job, jobs);
    request_.job = job == nullptr ? "" : job->file;
    request_.needs.exclusive_in = job != nullptr && request_.exclusive ? job->id : "";
    request_.needs.every_share = job == nullptr && request_.exclusive;
    request_.job_is_drained = is_job_drained(seen.table.leases);
    Selection search;
    if (competes_for_gpus(seen.table.leases, request_)) {
      const Capacities capacities = leased_capacities(inventory_, seen.table.leases);
      search = inventory_.offered();
      std::erase_if(search, [&](std::size_t gpu) { return !capacities[gpu].has_room(); });
    }
    UseSearch how = front_end_.search;
    // A probe that is owed may come long after `check` last asked the libraries.
    if (request_.needs.for_probe && request_.goes_first) how.ask_libraries = ask_linked_libraries;
    seen.conditions = observe_conditions(table_, inventory_, search, how);
    if (needs_setup(seen.conditions)) ask_for_setup();
    overlook_cotenants(request_.needs.allocation, seen.conditions);
    request_.needs.own_processes = own_processes(seen.conditions);
    // A process that is about to get a share of its GPU is not reported.
    if (request_.in_use.empty()) witness_.follow_up(inventory_, seen.conditions, seen.table.leases);
    return seen;
  }

  /// During a long wait, the pid of an ancestor that has ended can go to another job. Returns whether there was one.
  bool forget_dead_ancestors() {
    return std::erase_if(known_ancestors_,
                         [&](const ProcessId& id) { return !is_alive(id) && std::erase(ancestors_, id.pid) > 0; }) > 0;
  }

  /// The foreign processes that the lease is for.
  [[nodiscard]] std::vector<pid_t> own_processes(const Conditions& conditions) const {
    std::vector<pid_t> own;
    for (const std::size_t gpu : request_.in_use.empty() ? Selection{} : inventory_.offered()) {
      for (const pid_t pid : conditions[gpu].foreign_processes) {
        if (contains(lineage(pid), request_.holder.processes.main.pid)) add_once(own, pid);
      }
    }
    return own;
  }

  /// `drain` does not wait for a worker that has no job, so such a worker may not start one.
  [[nodiscard]] bool is_job_drained(const Leases& leases) const {
    const auto job = std::ranges::find(leases, request_.job, &Lease::file);
    if (job == leases.end() || !is_idle_standby(*job, leases)) return false;
    return overlap(held_gpus(inventory_, *job), drained_gpus(inventory_));
  }

  /// Decides again under the lock, and stores the lease. Nothing if the request must look again.
  /// A lease that has ended since the observation still counts, as its GPU was not searched for what it left behind.
  std::optional<Grant> commit(Observation& seen, QueueAhead& queue) {
    if (front_end_.before_taking && !std::exchange(has_prepared_, true)) prepare_to_take();
    if (const FileLock lock = table_.try_lock(lock_timeout())) {
      table_.check_lock();
      lock_busy_since_.reset();
      if (is_stale(seen)) return std::nullopt;
      table_.read_additions(seen.table);
      Decision decision = queue.decide(inventory_, seen.conditions, seen.table, request_);
      auto* grant = std::get_if<Grant>(&decision);
      if (grant == nullptr || (grant->based_on && !still_holds(*grant->based_on))) return std::nullopt;
      if (grant->based_on && grant->based_on->standby && is_job_drained(table_.read().leases)) return std::nullopt;
      if (grant->based_on && grant->based_on->id == grant->lease.id) grant->lease.file = grant->based_on->file;
      table_.store(grant->lease);
      if (inventory_.settings.queue.order == QueueOrder::fair && !grant->based_on) table_.note_served(grant->lease);
      return std::move(*grant);
    }
    wait_for_lock();
    return std::nullopt;
  }

  void prepare_to_take() {
    const bool holds_signals = signals_.has_value();
    signals_.reset();
    front_end_.before_taking(inventory_, request_);
    if (holds_signals) signals_.emplace();
    interruptions_.processes.push_back(request_.holder.processes.main);
  }

  /// We may have been stopped since we looked. The limit grows, so that a host that is slow to observe is still served.
  bool is_stale(const Observation& seen) {
    if (const Duration age = uptime() - seen.started; age > oldest_observation_) {
      oldest_observation_ = std::min<Duration>(2 * age, 4 * oldest_observation_);
      return true;
    }
    return version_of(paths::live_marks) != seen.marks || version_of(paths::drained) != seen.drained ||
           version_of(paths::inventory) != inventory_version_;
  }

  [[nodiscard]] Duration lock_timeout() const {
    const Duration left = request_.deadline ? *request_.deadline - uptime() : polling_interval;
    return request_.has_waited ? std::clamp(left, first_lock_timeout, polling_interval) : first_lock_timeout;
  }

  void wait_for_lock() {
    const Duration now = uptime();
    const Duration busy_for = now - lock_busy_since_.value_or(now);
    lock_busy_since_ = now - busy_for;
    if (request_.deadline && now >= *request_.deadline) {
      const auto stuck = find_stuck_lock();
      if (stuck || busy_for >= lock_grace) throw busy_lock_error(stuck);
    }
    if (!request_.has_waited) start_waiting();
    if (busy_for >= polling_interval && front_end_.announce && !std::exchange(announced_lock_, true)) {
      announce(busy_lock_error(find_stuck_lock()).what());
    }
  }

  void wait(const Wait& waiting, const Observation& seen, QueueAhead& queue) {
    if (front_end_.announce) {
      const std::string place =
          takes_ ? fmt::format("; number {} in the queue", queue.place(inventory_, seen.table, request_)) : "";
      // Again only if there is news, and a holder's age is none.
      if (std::string news = place + waiting.obstacles.also; announced_ != news) {
        announce(describe(waiting.obstacles, seen) + place);
        announced_ = std::move(news);
      }
    }
    if (!request_.has_waited)
      return start_waiting();  // and no sleep yet: others may have joined the queue since we looked
    Interruptions interruptions = interruptions_;
    interruptions.inventory = inventory_version_;
    if (presence_) interruptions.descriptors.push_back(presence_->watch().get());
    if (signals_) interruptions.descriptors.push_back(signals_->descriptor());
    sleeper_.sleep(waiting.watch, interruptions);
  }

  void start_waiting() {
    request_.has_waited = true;
    if (front_end_.before_waiting) {
      const Interruptions more = front_end_.before_waiting();
      interruptions_.processes.insert(interruptions_.processes.end(), more.processes.begin(), more.processes.end());
      interruptions_.descriptors = more.descriptors;
    }
    for (const pid_t pid : ancestors_) attempt([&] { known_ancestors_.push_back(identify(pid)); });
    if (!takes_) return;
    Waiter waiter = as_waiter();
    if (!request_.needs.for_probe) signals_.emplace();
    presence_.emplace(presence_name(waiter));
    place_.join(waiter, request_.goes_first);
    if (front_end_.queued) front_end_.queued();
  }

  [[nodiscard]] Waiter as_waiter() const {
    Waiter waiter{request_.id, request_.holder, request_.needs, request_.arrival, request_.deadline};
    waiter.holder.processes = {identify(getpid())};
    return waiter;
  }

  /// `cancel` logs the end itself, and takes the waiter's file away first.
  void die_if_signalled() {
    const auto signal = signals_ ? signals_->peek() : std::nullopt;
    if (!signal) return;
    const int number = static_cast<int>(signal->ssi_signo);
    Event lost = waiter_event("lost", as_waiter(), fmt::format("it got SIG{} while it waited", sigabbrev_np(number)));
    lost.exit_code = 128 + number;
    if (place_.leave()) {
      record(lost);
    } else if (request_.holder.kind == HolderKind::job && can_write_errors()) {
      warn(fmt::format("the job was cancelled by {} while it waited", user_name(signal->ssi_uid)));
    }
    leave_queue();
    throw Error(lost.message);
  }

  /// A terminal under Ctrl-S would block us while we still seem able to take our turn.
  static bool can_write_errors() {
    pollfd output{STDERR_FILENO, POLLOUT, 0};
    return poll(&output, 1, 0) > 0;
  }

  static void announce(const std::string& obstacles) {
    if (can_write_errors()) warn("waiting: " + obstacles);
  }

  void prepare_next_look() {
    die_if_signalled();
    if (!std::ranges::all_of(interruptions_.processes, is_alive)) throw Error("it ended while it waited for a GPU");
    if (front_end_.after_sleeping) front_end_.after_sleeping();
    if (presence_) presence_->renew();
    if (version_of(paths::inventory) == inventory_version_) return;
    if (presence_) presence_->wake_others();  // only the first waiters watch the inventory themselves
    StoredInventory stored = load_stored_inventory();
    inventory_ = std::move(stored.inventory);
    inventory_version_ = stored.version;
  }

  void leave_queue() {
    place_.leave();
    presence_.reset();
    signals_.reset();
  }

  [[nodiscard]] std::string describe(const Obstacles& obstacles, const Observation& seen) const {
    std::string text =
        Overview(inventory_, seen.conditions, seen.table.leases)
            .obstacles(obstacles.candidates, [](const Lease& lease) {
              return fmt::format(" of {} for {}", user_name(lease.holder.uid), format_duration(uptime() - lease.since));
            });
    if (!obstacles.also.empty()) text += (text.empty() ? "" : "; ") + obstacles.also;
    if (obstacles.reserved_by) text += " of " + user_name(*obstacles.reserved_by);
    if (const auto stuck = obstacles.reserved ? find_stuck_lock() : std::nullopt) text += "; " + stuck->what;
    return text;
  }

  /// It leaves the queue first, as the name service may be slow.
  Error explain(const Refuse& refusal, const Observation& seen) {
    leave_queue();
    if (!refusal.why.empty()) return Error(refusal.why, refusal.code);
    return Error(fmt::format("{}; waited {}. See: gpuslot status", describe(refusal.obstacles, seen),
                             format_duration(request_.deadline.value() - request_.arrival)),
                 refusal.code);
  }

  Acquired finish(Grant grant, const Observation& seen) {
    return {as_observed(std::move(inventory_), seen.conditions), grant.gpus, std::move(grant.lease), grant.is_new,
            std::move(sleeper_)};
  }

  const Table& table_;
  const FrontEnd& front_end_;
  const bool takes_;
  Inventory inventory_;
  FileVersion inventory_version_;
  LeaseRequest request_;
  std::vector<pid_t> ancestors_;
  std::vector<ProcessId> known_ancestors_;  ///< the same, from the start of the wait
  Interruptions interruptions_;
  std::optional<FatalSignals> signals_;
  Sleeper sleeper_;
  TrespassWitness witness_;
  std::optional<Presence> presence_;
  QueuePlace place_{table_};
  Duration oldest_observation_ = seconds(2);
  std::optional<Duration> lock_busy_since_;
  std::optional<std::string> announced_;
  bool announced_lock_ = false;
  bool has_prepared_ = false;
};

}  // namespace

LeaseRequest new_request(Holder holder, Needs needs, std::optional<Duration> wait) {
  LeaseRequest request{.id = random_id(), .holder = std::move(holder), .needs = std::move(needs), .arrival = uptime()};
  request.holder.uid = host_uid();
  if (wait) request.deadline = request.arrival + *wait;
  return request;
}

Acquired acquire(const Table& table, StoredInventory stored, LeaseRequest request, const FrontEnd& front_end) {
  return Attempt(table, std::move(stored), std::move(request), front_end, true).run();
}

void await(const Table& table, StoredInventory stored, LeaseRequest request, const FrontEnd& front_end) {
  Attempt(table, std::move(stored), std::move(request), front_end, false).run();
}

}  // namespace gpuslot
