// A holder's processes, found by descent and by cgroup, and held by pidfds.
#pragma once

#include <set>

#include "policy/lease.hpp"
#include "sys/process.hpp"

namespace gpuslot {

/// The name of a monitor's process.
constexpr const char* monitor_name = "gpuslot-monitor";

/// Monitors, podman's helpers and this process are always spared. Other containers may depend on those helpers.
enum class Scope {
  everything,
  leftovers,   ///< without containers, which have leases of their own
  unattached,  ///< also without the engine's commands, which pass signals on to their containers
};

class ProcessSet {
 public:
  explicit ProcessSet(Scope scope) : scope_(scope) {}

  /// Those that its owner had the right to name, and all that they have started.
  void add(const Lease& lease);
  /// All that this process has started, if it is a subreaper.
  void add_own_descendants() { add_children({getpid(), open_pidfd(getpid())}); }
  /// The members of the cgroup v2 with this path, and all that they have started.
  void add_cgroup(const std::string& cgroup);
  /// Drops those that have ended, and adds what the others have started since. A process that was found once is kept,
  /// as descent no longer leads to it when its parent has ended.
  void refresh();

  /// Parents come first, so that a script does not see its command die and go on to the next.
  std::vector<Process> processes;
  bool has_spared = false;
  bool is_unsettled = false;  ///< one ended while we looked, and may have forked first

 private:
  void add(Process process);
  void add_children(const Process& parent);

  Scope scope_;
  std::set<pid_t> seen_;
  std::set<pid_t> mains_;  ///< never taken for helpers, whatever their names
};

}  // namespace gpuslot
