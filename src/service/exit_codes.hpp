// Finds out how a holder has ended when no `run` reports it.
#pragma once

#include "policy/lease.hpp"

namespace gpuslot {

struct HolderExit {
  std::optional<int> code;
  bool never_ran = false;  ///< the holder is a container that failed to start
};

/// Returns how a lease's main process ended. Runs in a worker, just after that process has ended.
HolderExit find_exit(const Lease& lease);

/// Returns the owner's conmon that is the parent or grandparent of `process`, which is a hook or a container's first
/// process. Returns nullopt if there is no such conmon.
std::optional<ProcessId> conmon_above(pid_t process, uid_t owner);

}  // namespace gpuslot
