#pragma once

#include "confine/cgroup.hpp"
#include "confine/filter.hpp"
#include "inventory/inventory.hpp"

namespace gpuslot {

/// A fence that leaves only these of the host's GPU nodes.
Allowed allowing(const std::vector<Node>& nodes, const Inventory& inventory);

/// Denies a container's cgroup every GPU node but these: directly for root, and else through the fence service.
void fence(const Cgroup& cgroup, const Allowed& allowed);

/// Throws, with the fix, if the service is not listening.
Fd connect_to_fence_service();

}  // namespace gpuslot
