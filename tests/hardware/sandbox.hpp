// A view of the host in which all is read-only, and gpuslot's own directories are new and private.
#pragma once

#include "confine/cgroup.hpp"

namespace gpuslot::suite {

/// The suite's files, as they are named there.
constexpr const char* sandbox_prefix = "/run/gpuslot-suite";

struct Sandbox {
  std::string no_files;  ///< why this process still has the host's view, or ""
  std::string no_fence;  ///< why it cannot fence a job, or ""
};

/// Takes this process as far in as the host allows. The cgroup, if there is one, becomes the root of all that it sees.
Sandbox enter_sandbox(const ScratchCgroup* cgroup);

}  // namespace gpuslot::suite
