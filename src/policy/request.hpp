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
  std::optional<ProcessId> caller;  ///< `gpuslot run`, or the process that runs a probe
  /// The main process's parent, if only the parent learns the exit status. That is conmon, or the monitor of a job that
  /// release 0.4 started.
  std::optional<ProcessId> reaper;
  /// For a holder inside a scheduler's job, the process that runs that job. A scheduler misses the processes that are
  /// outside its own cgroups, so the holder is killed when the supervisor ends.
  std::optional<ProcessId> supervisor;
  bool is_anothers = false;  ///< a member has run `acquire` for another user's process
};

/// The container, job or probe that asks for GPUs, waits for them or has them.
struct Holder {
  HolderKind kind = HolderKind::job;
  uid_t uid = 0;          ///< the user who asked, as the kernel reported
  std::string name;       ///< the container's name, or the job's command
  std::string container;  ///< the container's id
  Processes processes;
  std::string program;  ///< the program that the holder runs, without its directory
  /// How many words at the end of the command line of `gpuslot run` are the job's command. The words themselves are not
  /// stored, since every member can read the stored files.
  unsigned words = 0;

  /// Returns a text such as "container 3f2a91c07d11 (web)" or "job 7be410d2 (make)". Pass the id of the holder's
  /// request or lease.
  [[nodiscard]] std::string describe(const std::string& id) const;
};

/// The GPUs that a scheduler has given to a job.
struct Allocation {
  std::string scheduler;
  std::vector<GpuId> gpus;
  std::string sharing_job;  ///< the job's id, where the scheduler may give its other jobs the same GPUs

  bool operator==(const Allocation&) const = default;
};

/// Says which GPUs would meet a request. Of two waiters with equal needs, the later can never be served before the
/// earlier.
struct Needs {
  Strings requests;  ///< the names that follow --gpu
  std::optional<Allocation> allocation;
  bool for_probe = false;     ///< a probe needs its GPUs to itself, and may have unhealthy ones
  bool even_offline = false;  ///< the operator has asked for this probe by name, so offline GPUs will do
  bool is_owed = false;       ///< the probe after a failure, which even a fair queue serves first
  bool is_requeued = false;   ///< a job that runs again after the host's failure; see rank_in_queue
  std::uint64_t min_vram = 0;
  bool every_share = false;  ///< the holder is to share its GPUs with no other
  /// The id of the job that the request is inside, if the request wants some of that job's GPUs to itself.
  std::string exclusive_in;
  /// The processes whose foreign use is the request's own work. This is empty in every waiter, so those GPUs stay
  /// foreign to other requests, and no earlier waiter seems to have reserved them.
  std::vector<pid_t> own_processes;
  /// Unless 0, the request is for this many bytes of one GPU, which it shares with others that state their memory too.
  std::uint64_t vram = 0;
  bool is_urgent = false;  ///< root has put the request first

  bool operator==(const Needs&) const = default;
};

/// Returns whether the needs are those of two jobs that one scheduler may put on the same GPU. The scheduler then
/// decides how many of its jobs share that GPU.
inline bool are_cotenants(const Needs& one, const Needs& other) {
  return !one.every_share && !other.every_share && one.allocation && other.allocation &&
         one.allocation->scheduler == other.allocation->scheduler && !one.allocation->sharing_job.empty() &&
         !other.allocation->sharing_job.empty() && one.allocation->sharing_job != other.allocation->sharing_job;
}

/// A job that has to pass before another joins the queue.
struct Predecessor {
  std::string id;  ///< the start of the job's id, which the job keeps when it is queued again
  uid_t uid = 0;   ///< the job's owner, since another user can choose the same id

  bool operator==(const Predecessor&) const = default;
};

struct LeaseRequest {
  /// The id of the waiter and of the lease that it becomes, or the id of the `starting` lease that it takes over.
  std::string id;
  Holder holder;
  Needs needs;
  ProcessId asker;           ///< the process that waits, which may be asking on behalf of another
  Strings jobs_around;       ///< the ids of the jobs that the request may join, the nearest first
  std::string job;           ///< the first of jobs_around that can still be joined; the request shares its GPUs
  Duration arrival{};        ///< uptime
  std::uint64_t ticket = 0;  ///< the request's place in the order of arrival
  std::optional<Duration> deadline;
  bool has_waited = false;
  std::optional<Duration> time_limit;
  std::optional<Duration> idle_limit;
  std::optional<Selectors> selectors;  ///< see Lease::selectors
  std::optional<int> fault_code;
  bool may_requeue = false;     ///< `run` asks again after a failure that is the host's
  std::string follows;          ///< the id of the previous attempt's lease, if `run` is asking again
  unsigned requeues = 0;        ///< how many attempts have failed through the host's fault
  bool exclusive = false;       ///< the request waits for GPUs of its own, inside a job or outside
  bool standby = false;         ///< see Lease::standby
  bool job_is_drained = false;  ///< the request may join its job only after `resume`, and competes meanwhile
  std::vector<GpuId> in_use;    ///< the GPUs that the process used before it asked; needs.requests names them
  bool only_watches = false;    ///< the client takes nothing, and is told when it would not have to wait
  bool wants_news = false;      ///< the client is told what it waits for
  bool paused = false;          ///< the client is stopped or frozen, or has not taken up an offer
  bool is_detached = false;
  std::vector<Predecessor> after;  ///< the predecessors that have yet to pass
  std::optional<uid_t> first_by;   ///< who has asked to put the request first; cleared once that is done
  std::optional<Duration> place;   ///< the arrival time that counts instead, if the user has reordered their waiters
  bool is_limit_changed = false;   ///< `change` has set the time limit
  bool outranks_slots = false;     ///< root has changed the time limit, so a slot's limit does not apply
};

/// Returns the key by which the queue is sorted. Owed probes come first, then the requests that root has put first (the
/// latest in front), then the jobs that are queued again. Requests that only watch come last.
inline auto rank_in_queue(const LeaseRequest& request) {
  const Needs& needs = request.needs;
  return std::tuple(!needs.is_owed, needs.is_urgent ? ~request.ticket : UINT64_MAX, !needs.is_requeued,
                    request.only_watches, request.ticket);
}

/// A request in the queue, as others see it.
struct Waiter {
  std::string id;
  Holder holder;  ///< its main process is the one that waits
  Needs needs;
  Duration since{};     ///< uptime
  bool paused = false;  ///< the waiter can reserve no GPUs just now
  // The next five fields are as in LeaseRequest.
  std::vector<Predecessor> after;
  std::optional<Duration> place;
  std::optional<Duration> deadline;
  std::optional<Duration> time_limit;
  bool outranks_slots = false;
  /// Set by the core for a job that has its place, and needs nothing done while a waiter with the same needs is ahead.
  /// Most of a long queue is like that, so the core can skip those waiters without looking up their whole requests.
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

/// Rebuilds enough of a waiter's request to ask what the waiter would get.
inline LeaseRequest as_request(const Waiter& waiter) {
  return {.id = waiter.id,
          .holder = waiter.holder,
          .needs = waiter.needs,
          .arrival = waiter.arrival(),
          .time_limit = waiter.time_limit,
          .outranks_slots = waiter.outranks_slots};
}

}  // namespace gpuslot
