// A holder's processes, found by descent and by cgroup, and held by pidfds.
#pragma once

#include <set>

#include "policy/lease.hpp"
#include "sys/process.hpp"

namespace gpuslot {

/// podman's helpers are always spared, since other containers may depend on them.
enum class Scope {
  everything,
  leftovers,   ///< without containers, which have leases of their own
  unattached,  ///< also without the engine's commands, which pass signals on to their containers
};

/// Lists the processes that tie_between ties to a lease. That function starts from a process, and this from the lease.
class ProcessSet {
 public:
  explicit ProcessSet(Scope scope) : scope_(scope) {}

  void add(const Lease& lease);
  /// For a job with no cgroup: those that only their environment ties to it. This reads that of every process.
  void add_orphans(const Lease& lease);
  /// All that this process has started, if it is a subreaper.
  void add_own_descendants() { add_children({getpid(), open_pidfd(getpid())}); }
  /// The members of the cgroup v2 with this path, and all that they have started.
  void add_cgroup(const std::string& cgroup);

  /// Parents come first, so that a script does not see its command die and go on to the next.
  std::vector<Process> processes;
  std::vector<Process> spared;
  bool is_unsettled = false;  ///< one ended while we looked, and may have forked first; or could not be looked at

 private:
  void add(Process process);
  void add_children(const Process& parent);

  Scope scope_;
  std::string cgroup_;  ///< of the lease that is being added
  std::set<pid_t> seen_;
  std::set<pid_t> mains_;  ///< never taken for helpers, whatever their names
};

/// Those that keep a lease whose main process has ended or been killed.
std::vector<Process> remaining_processes(const Lease& lease);

/// "4711 (make)".
std::string describe_process(const Process& process);

}  // namespace gpuslot
