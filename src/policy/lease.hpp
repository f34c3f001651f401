#pragma once

#include <map>

#include "policy/request.hpp"

namespace gpuslot {

/// The fewest characters of an id that can name a holder or a waiter.
constexpr std::size_t shortest_id = 6;
/// How many characters of its id a job keeps when it is queued again. So the start of the id, which people type, names
/// every attempt.
constexpr std::size_t lasting_id_length = 24;
constexpr unsigned most_requeues = 3;
constexpr std::size_t most_predecessors = 256;

/// The jobs around a lease. policy/tree.hpp says what follows from them.
struct Nesting {
  std::string parent;      ///< the id of the job that the lease has joined
  std::string root;        ///< the id of the outermost job
  uid_t member = 0;        ///< for a lease of root's inside a member's job, that member
  std::string counted_in;  ///< the outermost job that is not a standby lease; reports count the lease with it
};

/// A lease's GPUs, named in every way that may be needed to find them again after the hardware or the slots change.
struct Holding {
  Strings slots;
  std::vector<GpuId> gpus;
  std::vector<unsigned> numbers;         ///< the GPUs' numbers, which stay with the cards for good
  std::vector<DeviceNumber> nodes;       ///< the nodes that the holder can open, whichever GPU has them later
  std::map<GpuId, unsigned> partitions;  ///< for each card that is held in part, how many partitions it had
};

/// How much of a holder's time its GPUs had no use.
struct IdleTime {
  Duration idle{};
  Duration observed{};                 ///< the time during which the GPUs' use could be read
  std::optional<Duration> idle_since;  ///< uptime, if the last look found no use
  bool is_busy = false;                ///< the last look found use; if idle_since is unset too, the use is not known
};

/// The ending of a holder's processes, by SIGTERM and later SIGKILL.
struct Termination {
  Duration since{};          ///< uptime
  std::string why;           ///< the reason that the holder is told; "" to tell it nothing
  bool at_limit = false;     ///< for a time, idle or memory limit, or for being stalled on a dead card
  bool blames_host = false;  ///< for being stalled on a dead card
  std::optional<uid_t> by;   ///< the user who has cancelled the holder
  bool spares_containers = false;
  bool is_with_its_job = false;  ///< the enclosing job's termination reaches these processes too
  bool has_signalled = false;    ///< SIGTERM has been sent
  bool is_over = false;          ///< no process is left
};

/// How a holder's work ended.
struct WorkResult {
  /// Work whose result is not known counts as failed.
  enum class Kind { unjudged, passed, failed };
  Kind kind = Kind::unjudged;
  std::optional<int> exit_code;
  std::string message;  ///< for the log
  Duration time{};      ///< uptime
  /// The lease was given back before the holder started, so the log has neither its start nor its end.
  bool is_given_back = false;
  bool is_lost = false;  ///< a detached job has been cut off from outside, as by a shutdown
};

inline WorkResult::Kind work_of(std::optional<int> exit_code) {
  return exit_code == 0 ? WorkResult::Kind::passed : WorkResult::Kind::failed;
}

/// The time for which a holder has been let onto GPUs that are reserved for others.
struct Gap {
  Duration end{};   ///< uptime
  Strings waiters;  ///< the ids of the waiters for which the GPUs are reserved
};

/// What is known of a holder that shares its GPU by memory, beside Needs::vram.
struct VramShare {
  std::uint64_t room = 0;             ///< the bytes that the GPU has free while it is idle
  std::optional<std::uint64_t> used;  ///< the bytes that the holder used at the last look
  bool is_unreadable = false;         ///< the holder's use cannot be read, so no other holder may share its GPU
  std::string crowded_by;             ///< the neighbour whose excess has left too little for this share
  Duration crowded_at{};              ///< the uptime at which that crowding was last seen
};

struct Lease {
  std::string id;
  Holder holder;
  Needs needs;
  Nesting nesting;
  Holding held;
  Isolation isolation = Isolation::none;
  std::string cgroup;           ///< the cgroup of `run`'s command or of a container; all in it belongs to the lease
  std::uint64_t cgroup_id = 0;  ///< the cgroup's inode, in case another cgroup gets the same path
  /// The holder's processes that were found outside its cgroup. They are remembered, since a process can no longer be
  /// traced by descent once its parent has exited.
  std::vector<ProcessId> strays;
  Duration since{};  ///< uptime
  Duration waited{};
  std::optional<Duration> deadline;    ///< the uptime at which the lease lapses
  std::optional<Duration> ends;        ///< the uptime at which the time limit ends the holder
  std::optional<Duration> idle_limit;  ///< the holder's own limit; a slot's is in the inventory
  std::optional<Selectors> selectors;  ///< overrides the configuration, also for the leases inside this one
  std::optional<int> fault_code;       ///< the exit code to give if the holder fails through the host's fault
  /// The holder is a worker that keeps the GPU for its next job. The worker has no job while no lease is inside this
  /// one.
  bool standby = false;
  std::string passed_over;  ///< describes the slots that the holder could have had, but for their health
  bool is_testbed = false;  ///< autopkgtest kills a testbed at the end, so its exit code says nothing of the tests
  bool has_begun = false;   ///< the holder has started, and the log says so
  bool lingers = false;     ///< only leftovers that use no GPU keep the lease, and they give way to any request
  IdleTime idle_time;
  std::optional<std::string> fault;  ///< a fault that was found on one of the cards while the holder ran
  bool may_requeue = false;          ///< see LeaseRequest::may_requeue
  unsigned requeues = 0;
  bool is_requeued = false;  ///< `run` has been told to ask again, and no longer belongs to this lease
  bool is_replaced = false;  ///< `run` has asked again
  std::optional<Termination> termination;
  std::optional<WorkResult> result;
  bool is_detached = false;
  std::optional<Duration> place;    ///< see LeaseRequest::place
  bool is_limit_changed = false;    ///< `change` has set the time limit
  std::optional<Duration> own_end;  ///< for a nested lease, the end of the time limit that it asked for itself
  std::optional<Gap> gap;
  std::optional<VramShare> share;

  [[nodiscard]] Duration arrival() const { return place.value_or(since - waited); }
  [[nodiscard]] std::string describe() const { return holder.describe(id); }
  [[nodiscard]] bool is_job() const { return holder.kind == HolderKind::job || holder.kind == HolderKind::probe; }
  /// Returns whether the log records leases of this kind.
  [[nodiscard]] bool is_logged() const {
    return holder.kind == HolderKind::job || holder.kind == HolderKind::container;
  }
  /// Returns whether `run` took the lease, which is then held by everything that the command starts.
  [[nodiscard]] bool is_run() const { return holder.kind == HolderKind::job && holder.processes.caller; }
  /// Returns whether `acquire` took the lease, which is then meant to be given back while its process still lives.
  [[nodiscard]] bool is_acquired() const { return holder.kind == HolderKind::job && !is_run(); }
  /// Returns whether the holder is a probe for the verdict on another lease.
  [[nodiscard]] bool is_verdict() const { return holder.kind == HolderKind::probe && !nesting.parent.empty(); }
  /// Returns the lease's own id for a job or a probe, and otherwise the id of the job that it has joined, or "".
  [[nodiscard]] const std::string& job() const { return is_job() ? id : nesting.parent; }
  /// Returns whether `start`, the start of an id as in GPUSLOT_JOB or a container's annotation, names this lease.
  [[nodiscard]] bool is_named_by(const std::string& start) const {
    return start.size() >= short_id_length && id.starts_with(start) && !is_replaced;
  }
  /// Returns the start of the id, as people see and type it.
  [[nodiscard]] std::string short_id() const { return id.substr(0, short_id_length); }
};
using Leases = std::vector<Lease>;

/// Describes these GPUs for a lease. Pass `for_good` if the holder keeps their nodes whatever becomes of the cards, as
/// a container does.
Holding holding_of(const Inventory& inventory, const Selection& gpus, bool for_good = false);

/// Returns the GPUs of this inventory that the lease keeps from others.
Selection held_gpus(const Inventory& inventory, const Lease& lease);

}  // namespace gpuslot
