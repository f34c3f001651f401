// A request for GPUs, before it is granted.
#pragma once

#include <sys/types.h>

#include "inventory/inventory.hpp"
#include "sys/process_id.hpp"
#include "sys/units.hpp"

namespace gpuslot {

enum class HolderKind {
  container,
  starting,  ///< a container that precreate has found GPUs for, and whose lease prestart will take over
  job,
  probe,
};
inline constexpr std::array holder_kind_names{"container", "starting", "job", "probe"};
inline const char* kind_name(HolderKind kind) { return holder_kind_names.at(static_cast<std::size_t>(kind)); }

struct Processes {
  /// A job's command or acquired process, a container's first process or its engine, a probe, or the one that waits.
  ProcessId main;
  std::optional<ProcessId> monitor;
  std::optional<ProcessId> caller;  ///< `gpuslot run`, or what runs a probe

  /// The monitor and the caller, where there are such.
  [[nodiscard]] std::vector<ProcessId> supervisors() const;
  [[nodiscard]] std::vector<ProcessId> all() const;
};

/// Who asks for GPUs, waits for them or has them.
struct Holder {
  HolderKind kind = HolderKind::job;
  uid_t uid = 0;          ///< for a lease or a waiter, the owner of its file
  std::string name;       ///< the container's name, or the job's command
  std::string container;  ///< the container's id
  Processes processes;
  std::string program;  ///< what it runs, without the directory
  /// How many words at the end of the command line of `gpuslot run` are that command. Every member can read what is
  /// stored, so the words are not.
  unsigned words = 0;

  /// "container 3f2a91c07d11 (web)", "job 4711 (make)".
  [[nodiscard]] std::string describe() const;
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
  std::uint64_t min_vram = 0;
  bool every_share = false;  ///< it shares its GPUs with no other holder
  std::string exclusive_in;  ///< the job among whose GPUs it wants some that nothing else in that job has
  /// The foreign use that is the request's own. It is not stored, so to other requests those GPUs stay foreign, and no
  /// earlier waiter seems to have reserved them.
  std::vector<pid_t> own_processes;

  bool operator==(const Needs&) const = default;
};

/// Whether they are two jobs of one scheduler, which decides itself how many of its jobs share a GPU.
inline bool are_cotenants(const Needs& one, const Needs& other) {
  return !one.every_share && !other.every_share && one.allocation && other.allocation &&
         one.allocation->scheduler == other.allocation->scheduler && !one.allocation->sharing_job.empty() &&
         !other.allocation->sharing_job.empty() && one.allocation->sharing_job != other.allocation->sharing_job;
}

struct LeaseRequest {
  std::string id;  ///< of the waiter and of the lease that it becomes
  Holder holder;
  Needs needs;
  std::string job;             ///< the file of the job that it is inside, whose GPUs it then shares
  std::string starting_lease;  ///< the id of one to take over; the requests must be that lease's GPUs
  Duration arrival{};          ///< uptime
  std::optional<Duration> deadline;
  bool has_waited = false;
  std::optional<Duration> time_limit;
  std::optional<Duration> idle_limit;
  bool exclusive = false;                 ///< it waits for GPUs of its own, inside a job or outside
  Isolation isolation = Isolation::none;  ///< for a job
  std::string cgroup;                     ///< see Lease::cgroup
  bool standby = false;                   ///< see Lease::standby
  bool job_is_drained = false;            ///< it may join its job only after `resume`, so it competes meanwhile
  bool goes_first = false;                ///< it has had its turn, but was given a faulty card
  std::vector<GpuId> in_use;              ///< by its process, from before it asked; the requests name these
};

/// What the name of a waiter's file tells. In the ordinary line, the ticket is the time when it joined.
struct QueueEntry {
  enum class Line { front, ordinary } line = Line::ordinary;
  std::uint64_t ticket = 0;
  std::string file;

  auto operator<=>(const QueueEntry&) const = default;
};

/// A request in the queue, as others see it.
struct Waiter {
  std::string id;
  Holder holder;  ///< with the process that waits, which may not be the one that it waits for
  Needs needs;
  Duration since{};  ///< uptime
  std::optional<Duration> deadline;
  QueueEntry entry;

  bool paused = false;  ///< stopped or frozen
};

}  // namespace gpuslot
