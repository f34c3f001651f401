// How a holder has ended, where no `run` says so.
#pragma once

#include "policy/lease.hpp"

namespace gpuslot {

struct HolderExit {
  std::optional<int> code;
  bool never_ran = false;  ///< a container whose start has failed
};

/// For a child of the service, just after the main process has ended.
HolderExit find_exit(const Lease& lease);

/// The conmon that is the parent or grandparent of a hook, or of a container's first process.
std::optional<ProcessId> conmon_above(pid_t process, uid_t owner);

}  // namespace gpuslot
