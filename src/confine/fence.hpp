// Putting a fence round a holder's cgroup, and closing it at the end of the lease. Both need root.
#pragma once

#include "confine/cgroup.hpp"
#include "confine/filter.hpp"
#include "policy/core.hpp"

namespace gpuslot {

/// Describes a fence that allows only these of the host's GPU nodes.
Allowed allowing(const std::vector<Node>& nodes, const Inventory& inventory);

/// Denies a new container's or job's cgroup every GPU node but the allowed ones.
void fence(const Cgroup& cgroup, const Allowed& allowed);

/// Closes a lease's fence, and has the guard stop admitting the lease's cgroup. A job's cgroup is removed if it is
/// empty. Processes that are left in the cgroup are denied every GPU, unless `only_if_empty` is set: the fence then
/// stays open.
FenceState close_fence(const Lease& lease, const Inventory& inventory, bool only_if_empty);

}  // namespace gpuslot
