// All that the service decides: the queue, the limits, the end of a lease, and which probe is owed.
//
// The core does no I/O and reads no clock. The service sets the time, passes in events, calls advance(), and carries
// out the actions that come back. The unit tests and the simulation do the same.
#pragma once

#include <map>
#include <utility>

#include "policy/actions.hpp"
#include "policy/decide.hpp"

namespace gpuslot {

/// Returns how long before a time or idle limit the holder is warned.
inline Duration warning_ahead_of(Duration limit) { return std::min<Duration>(limit / 10, std::chrono::minutes(5)); }

/// Returns the warning for a holder that has an idle limit of its own, when the use of its GPUs cannot be read.
std::string unreadable_use_warning(const Lease& lease, const std::string& obstacle);

/// The most that a member may have at one time. Root has no limit.
constexpr std::size_t most_waiters_of_a_user = 4096;
constexpr std::size_t most_kinds_of_waiters = 128;  ///< a user's waiters that ask for different things
constexpr std::size_t most_leases_of_a_user = 1024;

/// What the core needs to go on after a restart. The actions Store and KeepPlace carry all of it, except for `served`.
struct Memory {
  Leases leases;
  std::vector<LeaseRequest> waiters;
  LastServed served;
};

/// The result of action::Observe.
struct HostView {
  Conditions conditions;
  /// For each request of Observe::with_own_work, by its id: the foreign processes that are no obstacle to the request.
  std::map<std::string, std::vector<pid_t>> own_work;
};

/// The result of action::CloseFence.
enum class FenceState {
  unneeded,  ///< the cgroup is empty
  closed,
  still_open,  ///< the cgroup has a process, and the fence was to be closed only if it had none
};

class Core {
 public:
  Core(Inventory inventory, Memory memory, Duration now);

  /// Sets the uptime at which the events that follow happen.
  void set_time(Duration now) { now_ = now; }
  /// Does all that is due, and returns the actions to carry out. Call this after any event, and at next_time().
  Actions advance();
  [[nodiscard]] std::optional<Duration> next_time() const { return next_time_; }

  [[nodiscard]] const Inventory& inventory() const { return inventory_; }
  [[nodiscard]] const Leases& leases() const { return leases_; }
  [[nodiscard]] Leases leases_and_offers() const;
  [[nodiscard]] const LastServed& served() const { return served_; }
  [[nodiscard]] const Conditions& conditions() const { return conditions_; }
  [[nodiscard]] const Lease* lease(const std::string& id) const;
  [[nodiscard]] const LeaseRequest* waiter(const std::string& id) const;
  [[nodiscard]] const action::Offer* offer_to(const std::string& id) const;
  [[nodiscard]] Memory memory() const;
  [[nodiscard]] bool is_idle() const { return leases_.empty() && queue_.empty(); }

  // Events of the host.

  /// Reports that `setup` has run, or that a mark has changed. Every open offer is withdrawn.
  void host_changed(Inventory inventory, Selection drained);
  void observed(HostView view);
  void cannot_observe(const Error& error);
  /// Reports that the kernel has written to its log.
  void kernel_has_news();
  /// Takes the result of action::WatchCards. Pass nullopt if the cards could not be looked at.
  void watched(const std::optional<std::vector<CardFault>>& faults);
  void rechecked();

  // Events of the queue.

  /// Adds a request to the queue. Throws if the request's id is in use, or if its user is past a limit.
  void ask(LeaseRequest request);
  /// Removes a waiter that has given up or been cancelled.
  void leave(const std::string& id);
  /// Reports that a waiter cannot act. The waiter is passed over until resume(), and keeps its place.
  void pause(const std::string& id);
  void resume(const std::string& id);
  /// Withdraws an offer that cannot be taken up just now. Pass `keeps_claim` if the host is at fault: no later waiter
  /// then gets those GPUs meanwhile.
  void put_off(const std::string& id, const std::string& why, bool keeps_claim);
  /// Reports that the lease of an offer, or of a probe, has been stored with its processes. Call this again if the
  /// stored lease changes.
  void take(Lease lease);
  /// Puts a waiter before its user's other waiters, or before everybody's if `by` is root.
  void put_first(const std::string& id, uid_t by);
  /// Sets the time limit of a waiter or a holder to `time`, or with `adds` extends the limit by `time`. Returns the new
  /// limit, or throws.
  Duration change_limit(const std::string& id, uid_t by, Duration time, bool adds);
  /// Takes the result of action::FindEndings. Pass an empty list if the log could not be read.
  void found_endings(const std::vector<PredecessorsEnd>& endings);

  // Events of a lease.

  void begin(const std::string& id, Strings notes);
  /// Ends a lease whose holder will not start.
  void give_back(const std::string& id);
  void main_ended(const std::string& id);
  /// Reports that the lease's Processes::caller has exited. `was_seen` is false if that happened while the service was
  /// not running, since the caller may then have given up waiting for the service.
  void caller_ended(const std::string& id, bool was_seen);
  void supervisor_ended(const std::string& id);
  /// Takes `run`'s report of how its command ended, or `release`'s of how the work did. Pass `was_cut_off` if `run`
  /// itself has been told to end, or the host is shutting down.
  void finish(const std::string& id, std::optional<int> exit_code, bool has_leftovers, bool was_cut_off = false);
  void cancel(const std::string& id, uid_t by, const std::string& reason = "");
  /// Makes the leases that linger on these GPUs give the GPUs up.
  void reclaim(const Selection& gpus);
  /// Puts a probe of each slot at the front of the queue, so that the slot admits no new holder until the probe has
  /// run.
  void owe_probes(const Strings& slots);

  // The results of a lease's actions.

  void found_exit(const std::string& id, std::optional<int> exit_code, bool never_ran);
  void found_remains(const std::string& id, Remains remains);
  void fence_closed(const std::string& id, FenceState state);
  void judged(const std::string& id, Ruling ruling);
  /// Reports that the lease's action has failed. The lease stays held, and the action is tried again after a pause that
  /// grows each time.
  void step_failed(const std::string& id, const std::string& why);
  void measured(const std::string& id, UseReading reading);

 private:
  /// What the core knows of a waiter beside its place in queue_.
  struct Place {
    LeaseRequest request;
    bool is_observed = false;  ///< the observation that is under way began after the waiter arrived
    std::optional<action::Offer> offer;
    Duration offer_ends{};
    Duration time_to_take = std::chrono::seconds(2);
    Duration next_check{};
    Duration put_off_until{};
    bool keeps_claim = false;
    std::string put_off_for;
    std::optional<std::string> announced;
    Strings checked_reservers;  ///< the reservers that were checked at the deadline, to see if they can still act
  };

  /// The steps of a lease's end, in order. A process may open the GPU just before the fence closes, hence the second
  /// look. A job that is queued again waits a moment for its successor, so that it is never missing from the files.
  enum class Step { running, close_if_empty, last_process, close_fence, second_look, verdict, successor, release };

  /// How far a lease has come. None of this is stored: after a restart, an end begins again from its first step.
  struct Progress {
    Step step = Step::running;
    bool awaits_result = false;      ///< an action is under way
    bool is_signalling = false;      ///< the action under way is Signal
    bool is_inside_changed = false;  ///< a lease has joined this one since that action began
    Duration not_before{};
    unsigned failures = 0;
    std::optional<Duration> main_ended;
    bool caller_has_ended = false;
    bool is_told = false;              ///< the caller has been sent the aftermath
    bool wants_early_verdict = false;  ///< leftovers keep the lease, and `run` is waiting to return
    bool was_kept = false;             ///< leftovers have kept the lease after its command ended
    bool must_yield = false;           ///< the lease lingers, and its GPUs are wanted
    Aftermath aftermath;
    Duration successor_until{};

    bool is_warned_of_time = false;
    bool is_measuring = false;
    std::optional<Duration> next_measure;
    Duration last_measure{};
    Duration idle_since{};
    /// Zero unless the holder is past its slots' idle limit, so that a waiter may have it ended. Of such holders, those
    /// with the earliest value are ended first.
    Duration forfeit_since{};
    std::optional<Duration> own_idle_end;  ///< when the holder's own idle limit ends it; set by the warning
    std::optional<Duration> slot_idle_end;
    bool is_told_unreadable = false;
    bool has_new_work_inside = false;  ///< a lease has joined this one since the last look
    Duration stalled_since{};          ///< since when the holder has done no work; counts only with Lease::fault
    bool is_over_share = false;        ///< the holder uses more memory than its share, and has been warned
    bool is_crowding = false;          ///< at the last look, the holder's excess left too little for another's share
    bool was_crowded_out = false;      ///< the holder's failure is put down to a neighbour's excess
  };

  /// One round of decisions.
  struct Round;

  void wake_at(Duration moment);
  /// Returns whether the moment has come. If not, arranges for the core to wake at that moment.
  bool has_come(Duration moment);
  Lease* find_lease(const std::string& id);
  void add_lease(Lease lease);

  // queue.cpp
  void add_waiter(LeaseRequest request);
  void require_room_for(const LeaseRequest& request) const;
  void remove_waiter(const std::string& id);
  void update_waiter(const Place& place);
  void withdraw_offer(Place& place);
  void watch_offers();
  void start_observation();
  void choose_job(LeaseRequest& request) const;
  [[nodiscard]] bool can_be_joined(const Lease& job, const LeaseRequest& request) const;

  std::uint64_t next_ticket();
  void sort_queue();

  // changes.cpp
  void apply_first(Place& place);
  void move_before_own_waiters(const LeaseRequest& moved);
  Duration change_waiters_limit(Place& place, uid_t by, Duration time, bool adds);
  Duration change_holders_limit(Lease& lease, uid_t by, Duration time, bool adds);
  void require_room_until(const Lease& lease, uid_t by, Duration end) const;

  // predecessors.cpp
  void follow_predecessors();
  [[nodiscard]] bool is_live(const Predecessor& job) const;

  // shares.cpp
  void keep_share(Lease& lease, Progress& progress, std::optional<std::uint64_t> used);
  const Lease* note_crowding(const Lease& lease);
  void excuse_if_crowded(Lease& lease, Ruling& ruling);

  // round.cpp
  void serve(const HostView& view);
  void decide_for(std::size_t position, Round& round);
  [[nodiscard]] Situation situation_at(std::size_t position, const Round& round) const;
  void keep_behind_predecessors(std::size_t position, Round& round);
  void reject(std::size_t position, const Error& error, Round& round);
  bool reclaim_for(const Situation& situation, const LeaseRequest& request);
  void make_offer(Place& place, Grant grant, Round& round);
  void keep_waiting(Place& place, const Wait& wait, Round& round);
  [[nodiscard]] std::string describe(const Obstacles& obstacles, const Leases& leases) const;

  // ending.cpp
  void advance_end(Lease& lease, Progress& progress);
  void notice_end(Lease& lease, Progress& progress);
  void take_step(Lease& lease, Progress& progress);
  void set_result(Lease& lease, WorkResult result);
  void blame_host(Lease& lease, const Ruling& ruling);
  void tell_end(const Lease& lease, Progress& progress);
  void release(const Lease& lease);
  [[nodiscard]] bool is_judged_with_its_job(const Lease& lease) const;
  [[nodiscard]] bool has_offer_inside(const Lease& job) const;
  /// Marks the lease's action as no longer under way, and returns the lease's progress. Returns null if the lease has
  /// gone or no action was under way.
  Progress* end_action(const std::string& id);

  // termination.cpp
  void terminate(Lease& lease, Termination termination, const std::string& logged);
  void signal_processes(const Lease& lease, Progress& progress);
  void follow_termination(Lease& lease, Progress& progress, const Remains& remains);

  // leftovers.cpp
  void follow_leftovers(Lease& lease, Progress& progress, const Remains& remains);
  void have_yield(const std::string& id);

  // requeue.cpp
  [[nodiscard]] static bool is_to_be_requeued(const Lease& lease, const Progress& progress);
  void requeue(Lease& lease, Progress& progress);
  void await_successor(const Lease& lease, Progress& progress);
  void admit_successor(LeaseRequest& request);

  // dead_cards.cpp
  void watch_cards();
  void note_fault(Lease& lease, Progress& progress, const std::optional<std::string>& fault);
  void end_if_stalled(Lease& lease, Progress& progress, const UseReading& reading);
  void start_recoveries();
  void follow_outages();

  // limits.cpp
  void keep_limits(Lease& lease, Progress& progress);
  void keep_time_limit(Lease& lease, Progress& progress);
  void keep_idle_limits(Lease& lease, Progress& progress, Duration seen);
  void count_use(Lease& lease, UseReading::Kind kind, Duration passed);
  void plan_measure(const Lease& lease, Progress& progress, const UseReading& reading) const;
  void measure_soon(Progress& progress) const;
  void measure_idle_holders();
  void patrol();
  [[nodiscard]] bool has_just_ended(const Lease& lease, const Progress& progress) const;
  [[nodiscard]] bool is_enclosed(const Lease& lease) const;
  [[nodiscard]] std::optional<Duration> idle_limit_of_slots(const Lease& lease) const;
  [[nodiscard]] Duration measuring_interval(const Lease& lease, Duration longest) const;
  [[nodiscard]] bool is_wanted(const Lease& lease) const;

  Duration now_;
  std::optional<Duration> next_time_;
  Actions actions_;

  Inventory inventory_;
  Selection drained_;
  Conditions conditions_;  ///< from the last observation
  LastServed served_;

  Leases leases_;  ///< oldest first
  std::map<std::string, Progress> progress_;
  Duration next_patrol_{};
  Duration next_watch_{};
  bool is_watching_ = false;
  std::vector<GpuId> to_recover_;
  Duration next_recheck_{};
  bool is_rechecking_ = false;

  std::vector<Waiter> queue_;  ///< sorted by rank_in_queue; a waiter that can have no claim just now counts as paused
  std::map<std::string, Place> places_;
  Strings offered_;  ///< the ids of the waiters that have an offer
  std::uint64_t last_ticket_ = 0;
  unsigned last_offer_ = 0;
  std::optional<Duration> next_look_at_predecessors_;
  bool is_finding_endings_ = false;

  std::optional<Duration> next_observation_;
  std::optional<Duration> last_observation_;
  bool is_observing_ = false;
  bool is_observation_stale_ = false;
  /// The leases and offers that have gone since the observation began. The observation did not search their GPUs for
  /// processes left behind, so those GPUs count as held until the next observation.
  Leases just_ended_;
};

}  // namespace gpuslot
