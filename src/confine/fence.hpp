// Putting a fence round a holder's cgroup, and closing it at the end of the lease. All of this is for root.
#pragma once

#include "confine/cgroup.hpp"
#include "confine/filter.hpp"
#include "policy/core.hpp"

namespace gpuslot {

/// A fence that leaves only these of the host's GPU nodes.
Allowed allowing(const std::vector<Node>& nodes, const Inventory& inventory);

/// Denies a new container's or job's cgroup every GPU node but these.
void fence(const Cgroup& cgroup, const Allowed& allowed);

/// Has the guard admit the lease's cgroup no longer. A job's cgroup is removed if it is empty. Otherwise what is left
/// in the cgroup is denied every GPU.
FenceState close_fence(const Lease& lease, const Inventory& inventory, bool only_if_empty);

}  // namespace gpuslot
