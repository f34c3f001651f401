// A request for GPUs, before it is granted.
#pragma once

#include <sys/types.h>

#include <tuple>

#include "inventory/inventory.hpp"
#include "sys/process_id.hpp"
#include "sys/units.hpp"

namespace gpuslot {

constexpr std::size_t short_id_length = 8;

enum class HolderKind {
  container,
  starting,  ///< a container that precreate has found GPUs for, and whose lease prestart will take over
  job,
  probe,
};
inline constexpr std::array holder_kind_names{"container", "starting", "job", "probe"};
inline const char* kind_name(HolderKind kind) { return holder_kind_names.at(static_cast<std::size_t>(kind)); }

struct Processes {
  /// A job's command or acquired process, a container's first process or its engine, or a probe.
  ProcessId main;
  std::optional<ProcessId> caller;  ///< `gpuslot run`, or what runs a probe
  /// The parent of the main process, where only that learns its exit status: conmon, or release 0.4's monitor of a job.
  std::optional<ProcessId> reaper;
  /// What runs the scheduler's job that the holder is in. A scheduler misses the processes that are not in its own
  /// cgroups, so the holder is killed when this ends.
  std::optional<ProcessId> supervisor;
  bool is_anothers = false;  ///< a member has acquired for a process that is not theirs
};

/// Who asks for GPUs, waits for them or has them.
struct Holder {
  HolderKind kind = HolderKind::job;
  uid_t uid = 0;          ///< as the kernel named the one who asked
  std::string name;       ///< the container's name, or the job's command
  std::string container;  ///< the container's id
  Processes processes;
  std::string program;  ///< what it runs, without the directory
  /// How many words at the end of the command line of `gpuslot run` are that command. Every member can read what is
  /// stored, so the words are not.
  unsigned words = 0;

  /// "container 3f2a91c07d11 (web)", "job 7be410d2 (make)". The id is that of its request or its lease.
  [[nodiscard]] std::string describe(const std::string& id) const;
};

/// The GPUs that a scheduler has given to a job.
struct Allocation {
  std::string scheduler;
  std::vector<GpuId> gpus;
  std::string sharing_job;  ///< the job's id, where the scheduler may give its other jobs the same GPUs

  bool operator==(const Allocation&) const = default;
};

/// Which GPUs would do. Of two waiters with equal needs, the later can never be served before the earlier.
struct Needs {
  Strings requests;  ///< as they follow --gpu
  std::optional<Allocation> allocation;
  bool for_probe = false;     ///< it needs its GPUs to itself, and may have unhealthy ones
  bool even_offline = false;  ///< for a probe that the operator asked for by name
  bool is_owed = false;       ///< for the probe after a failure, which a fair queue too serves first
  bool is_requeued = false;   ///< after a failure of the host's; it comes next
  std::uint64_t min_vram = 0;
  bool every_share = false;  ///< it shares its GPUs with no other holder
  std::string exclusive_in;  ///< the job among whose GPUs it wants some that nothing else in that job has
  /// The foreign use that is the request's own. No waiter has it, so to other requests those GPUs stay foreign, and no
  /// earlier waiter seems to have reserved them.
  std::vector<pid_t> own_processes;
  std::uint64_t vram = 0;  ///< unless 0, it shares one GPU with others that state their memory too
  bool is_urgent = false;  ///< root has put it first

  bool operator==(const Needs&) const = default;
};

/// Whether they are two jobs of one scheduler, which decides itself how many of its jobs share a GPU.
inline bool are_cotenants(const Needs& one, const Needs& other) {
  return !one.every_share && !other.every_share && one.allocation && other.allocation &&
         one.allocation->scheduler == other.allocation->scheduler && !one.allocation->sharing_job.empty() &&
         !other.allocation->sharing_job.empty() && one.allocation->sharing_job != other.allocation->sharing_job;
}

/// A job that has to pass before another joins the queue.
struct Predecessor {
  std::string id;  ///< as much of it as the job keeps when it is queued again
  uid_t uid = 0;   ///< since another user can choose the same id

  bool operator==(const Predecessor&) const = default;
};

struct LeaseRequest {
  std::string id;  ///< of the waiter and of the lease that it becomes; or of the `starting` lease that it takes over
  Holder holder;
  Needs needs;
  ProcessId asker;           ///< the process that waits, which may not be the one that it waits for
  Strings jobs_around;       ///< the ids of the jobs that it may join, the nearest first
  std::string job;           ///< the first of those that can still be joined; it then shares that job's GPUs
  Duration arrival{};        ///< uptime
  std::uint64_t ticket = 0;  ///< its place in the order of arrival
  std::optional<Duration> deadline;
  bool has_waited = false;
  std::optional<Duration> time_limit;
  std::optional<Duration> idle_limit;
  std::optional<Selectors> selectors;  ///< see Lease::selectors
  std::optional<int> fault_code;
  bool may_requeue = false;     ///< `run` asks again after a failure that is the host's
  std::string follows;          ///< the id of the lease that has failed so
  unsigned requeues = 0;        ///< how many have
  bool exclusive = false;       ///< it waits for GPUs of its own, inside a job or outside
  bool standby = false;         ///< see Lease::standby
  bool job_is_drained = false;  ///< it may join its job only after `resume`, so it competes meanwhile
  std::vector<GpuId> in_use;    ///< by its process, from before it asked; the requests name these
  bool only_watches = false;    ///< it takes nothing, and is told when it would not have to wait
  bool wants_news = false;      ///< it is told what it waits for
  bool paused = false;          ///< it is stopped or frozen, or has not taken up an offer
  bool is_detached = false;
  std::vector<Predecessor> after;  ///< those that have yet to pass
  std::optional<uid_t> first_by;   ///< who has asked that it go first, until that has been done
  std::optional<Duration> place;   ///< the arrival that it counts as having, if its user has reordered their waiters
  bool is_limit_changed = false;   ///< by `change`
  bool outranks_slots = false;     ///< root has changed its time limit, so that of a slot does not hold for it
};

/// Owed probes come first, then what root has put first with the latest in front, then the jobs that are queued again.
/// Those who only watch come last.
inline auto rank_in_queue(const LeaseRequest& request) {
  const Needs& needs = request.needs;
  return std::tuple(!needs.is_owed, needs.is_urgent ? ~request.ticket : UINT64_MAX, !needs.is_requeued,
                    request.only_watches, request.ticket);
}

/// A request in the queue, as others see it.
struct Waiter {
  std::string id;
  Holder holder;  ///< with the process that waits
  Needs needs;
  Duration since{};     ///< uptime
  bool paused = false;  ///< it has no claim just now
  // The rest is as in LeaseRequest.
  std::vector<Predecessor> after;
  std::optional<Duration> place;
  std::optional<Duration> deadline;
  std::optional<Duration> time_limit;
  bool outranks_slots = false;
  /// For the core: it is a job that has its place, and needs nothing done for it while one like it waits ahead.
  /// Most of a long queue is so, and is passed by with no look at the whole requests.
  bool only_stands_in_line = false;

  [[nodiscard]] Duration arrival() const { return place.value_or(since); }
  [[nodiscard]] std::string describe() const { return holder.describe(id); }
};

inline Waiter as_waiter(const LeaseRequest& request) {
  Waiter waiter{.id = request.id,
                .holder = request.holder,
                .needs = request.needs,
                .since = request.arrival,
                .paused = request.paused || !request.after.empty(),
                .after = request.after,
                .place = request.place,
                .deadline = request.deadline,
                .time_limit = request.time_limit,
                .outranks_slots = request.outranks_slots};
  waiter.holder.processes = {request.asker};
  return waiter;
}

/// Enough of its request to ask what it would get.
inline LeaseRequest as_request(const Waiter& waiter) {
  return {.id = waiter.id,
          .holder = waiter.holder,
          .needs = waiter.needs,
          .arrival = waiter.arrival(),
          .time_limit = waiter.time_limit,
          .outranks_slots = waiter.outranks_slots};
}

}  // namespace gpuslot
