#pragma once

#include "confine/cgroup.hpp"
#include "confine/filter.hpp"

namespace gpuslot {

/// Denies a container's cgroup every GPU node but these: directly for root, and else through the fence service.
void fence(const Cgroup& cgroup, const Allowed& allowed);

/// Throws, with the fix, if the service is not listening.
Fd connect_to_fence_service();

}  // namespace gpuslot
