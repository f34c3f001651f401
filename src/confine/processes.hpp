// A holder's processes, found by descent and by cgroup, and held by pidfds.
#pragma once

#include <set>

#include "policy/lease.hpp"
#include "sys/process.hpp"

namespace gpuslot {

/// Which processes a ProcessSet takes. podman's helpers are always spared, since other containers may depend on them.
enum class Scope {
  everything,
  leftovers,   ///< without containers, which have leases of their own
  unattached,  ///< also without the engine's commands, which pass signals on to their containers
};

/// Lists the processes that tie_between ties to a lease. tie_between starts from a process, and this class from the
/// lease.
class ProcessSet {
 public:
  explicit ProcessSet(Scope scope) : scope_(scope) {}

  void add(const Lease& lease);
  /// Adds the processes that only their environment ties to a job with no cgroup. This reads the environment of every
  /// process that may be the job's.
  void add_orphans(const Lease& lease);
  /// Adds the calling process's descendants. If that process is a subreaper, those are all that it has started.
  void add_own_descendants() { add_children({getpid(), open_pidfd(getpid())}); }
  /// Adds the processes in the cgroup v2 with this path, and all that they have started.
  void add_cgroup(const std::string& cgroup);

  /// Parents come first, so that a script does not see its command die and go on to the next.
  std::vector<Process> processes;
  std::vector<Process> spared;
  /// The list may be incomplete: a process ended during the search and may have forked first, or could not be looked
  /// at.
  bool is_unsettled = false;

 private:
  void add(Process process);
  void add_children(const Process& parent);

  Scope scope_;
  std::string cgroup_;  ///< the cgroup of the lease that is being added
  std::set<pid_t> seen_;
  std::set<pid_t> mains_;  ///< the leases' main processes, which are never taken for helpers, whatever their names
};

/// Returns the processes that keep a lease after its main process has ended or been killed. The list is empty while the
/// main process runs.
std::vector<Process> remaining_processes(const Lease& lease);

/// Returns text such as "4711 (make)".
std::string describe_process(const Process& process);

}  // namespace gpuslot
