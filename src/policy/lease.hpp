#pragma once

#include <map>

#include "policy/request.hpp"

namespace gpuslot {

/// The least of an id that names a holder or a waiter.
constexpr std::size_t shortest_id = 6;
/// How much of its id a job keeps when it is queued again. So whatever people type of that id names each attempt.
constexpr std::size_t lasting_id_length = 24;
constexpr unsigned most_requeues = 3;
constexpr std::size_t most_predecessors = 256;

/// The jobs around a lease. policy/tree.hpp says what follows from them.
struct Nesting {
  std::string parent;      ///< the id of the job that it has joined
  std::string root;        ///< the id of the outermost job
  uid_t member = 0;        ///< for a lease of root's inside a member's job, that member
  std::string counted_in;  ///< the job that reports count it with: the outermost that is no standby lease
};

/// Its GPUs, in each way that they may have to be known again after the hardware or the slots have changed.
struct Holding {
  Strings slots;
  std::vector<GpuId> gpus;
  std::vector<unsigned> numbers;         ///< those that stay with the cards for good
  std::vector<DeviceNumber> nodes;       ///< what it can open, whichever GPU has these numbers later
  std::map<GpuId, unsigned> partitions;  ///< how many each card had, of those that it holds a part of
};

/// How much of a holder's time its GPUs had no use.
struct IdleTime {
  Duration idle{};
  Duration observed{};                 ///< the time in which their use could be read
  std::optional<Duration> idle_since;  ///< uptime, if the last look found no use
  bool is_busy = false;                ///< at the last look; with neither, its use is not known
};

/// The ending of a holder's processes, by SIGTERM and later SIGKILL.
struct Termination {
  Duration since{};          ///< uptime
  std::string why;           ///< as the holder is told; "" if it is told nothing
  bool at_limit = false;     ///< at a time or idle limit, or that for a holder whose card has died
  bool blames_host = false;  ///< at that last one
  std::optional<uid_t> by;   ///< who has cancelled it
  bool spares_containers = false;
  bool is_with_its_job = false;  ///< the job around it is being terminated, which reaches these processes too
  bool has_signalled = false;    ///< SIGTERM has been sent
  bool is_over = false;          ///< no process is left
};

/// How a holder's work ended.
struct WorkResult {
  /// Work whose result is not known counts as failed.
  enum class Kind { unjudged, passed, failed };
  Kind kind = Kind::unjudged;
  std::optional<int> exit_code;
  std::string message;         ///< for the log
  Duration time{};             ///< uptime
  bool is_given_back = false;  ///< before the holder started, so the log has neither its start nor its end
  bool is_lost = false;        ///< a detached job has been cut off from outside, as by a shutdown
};

inline WorkResult::Kind work_of(std::optional<int> exit_code) {
  return exit_code == 0 ? WorkResult::Kind::passed : WorkResult::Kind::failed;
}

/// The time for which a holder has been let onto GPUs that are reserved for others.
struct Gap {
  Duration end{};   ///< uptime
  Strings waiters;  ///< their ids
};

/// What is known of a holder that shares its GPU by memory, beside Needs::vram.
struct VramShare {
  std::uint64_t room = 0;             ///< what the GPU has free while it is idle
  std::optional<std::uint64_t> used;  ///< at the last look
  bool is_unreadable = false;         ///< its use cannot be read, so no other holder joins it
  std::string crowded_by;             ///< the neighbour whose excess has left too little for this share
  Duration crowded_at{};              ///< uptime; when that was last seen
};

struct Lease {
  std::string id;
  Holder holder;
  Needs needs;
  Nesting nesting;
  Holding held;
  Isolation isolation = Isolation::none;
  std::string cgroup;             ///< that of `run`'s command or of a container; whatever is in it belongs to the lease
  std::uint64_t cgroup_id = 0;    ///< its inode, in case the path comes to mean another
  std::vector<ProcessId> strays;  ///< found outside that cgroup, and kept since descent ends when a parent does
  Duration since{};               ///< uptime
  Duration waited{};
  std::optional<Duration> deadline;    ///< uptime; it then lapses
  std::optional<Duration> ends;        ///< uptime; its holder is then ended
  std::optional<Duration> idle_limit;  ///< the holder's own; a slot's is in the inventory
  std::optional<Selectors> selectors;  ///< in the place of the configuration's, also for what is inside it
  std::optional<int> fault_code;       ///< its exit code if it fails and that is the host's failure
  bool standby = false;     ///< a worker keeps the GPU for its next job, and has none while no lease is inside this one
  std::string passed_over;  ///< the slots that it could have had, but for their health
  bool is_testbed = false;  ///< autopkgtest kills it at the end, so its exit code says nothing of the tests
  bool has_begun = false;   ///< its holder has started, and the log says so
  bool lingers = false;     ///< only leftovers that do not use its GPUs keep it, and they give way to whoever asks
  IdleTime idle_time;
  std::optional<std::string> fault;  ///< of one of its cards, which has been found while it runs
  bool may_requeue = false;          ///< see LeaseRequest::may_requeue
  unsigned requeues = 0;
  bool is_requeued = false;  ///< its `run` has been told to ask again, and no longer belongs to this lease
  bool is_replaced = false;  ///< its `run` has done so
  std::optional<Termination> termination;
  std::optional<WorkResult> result;
  bool is_detached = false;
  std::optional<Duration> place;    ///< see LeaseRequest::place
  bool is_limit_changed = false;    ///< by `change`
  std::optional<Duration> own_end;  ///< inside a job: the end of the time limit that it has asked for itself
  std::optional<Gap> gap;
  std::optional<VramShare> share;

  [[nodiscard]] Duration arrival() const { return place.value_or(since - waited); }
  [[nodiscard]] std::string describe() const { return holder.describe(id); }
  [[nodiscard]] bool is_job() const { return holder.kind == HolderKind::job || holder.kind == HolderKind::probe; }
  /// Whether it is of a kind that the log has.
  [[nodiscard]] bool is_logged() const {
    return holder.kind == HolderKind::job || holder.kind == HolderKind::container;
  }
  /// By `run`, and so held by all that its command starts.
  [[nodiscard]] bool is_run() const { return holder.kind == HolderKind::job && holder.processes.caller; }
  /// By `acquire`, and so to be given back while its process lives.
  [[nodiscard]] bool is_acquired() const { return holder.kind == HolderKind::job && !is_run(); }
  /// A probe for the verdict on another lease.
  [[nodiscard]] bool is_verdict() const { return holder.kind == HolderKind::probe && !nesting.parent.empty(); }
  /// The job that it is, or else the one that it is inside; "" for none.
  [[nodiscard]] const std::string& job() const { return is_job() ? id : nesting.parent; }
  /// By GPUSLOT_JOB or a container's annotation.
  [[nodiscard]] bool is_named_by(const std::string& start) const {
    return start.size() >= short_id_length && id.starts_with(start) && !is_replaced;
  }
  /// The start of its id, as people see and type it.
  [[nodiscard]] std::string short_id() const { return id.substr(0, short_id_length); }
};
using Leases = std::vector<Lease>;

/// `for_good` if the holder keeps these nodes whatever becomes of the cards, as a container does.
Holding holding_of(const Inventory& inventory, const Selection& gpus, bool for_good = false);

/// The GPUs of this inventory that a lease keeps from others.
Selection held_gpus(const Inventory& inventory, const Lease& lease);

}  // namespace gpuslot
