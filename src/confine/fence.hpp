#pragma once

#include "confine/cgroup.hpp"
#include "confine/protocol.hpp"
#include "inventory/inventory.hpp"

namespace gpuslot {

/// A fence that leaves only these of the host's GPU nodes.
Allowed allowing(const std::vector<Node>& nodes, const Inventory& inventory);

/// Denies a new container's or job's cgroup every GPU node but these: directly for root, and else through the fence
/// service.
void fence(const Cgroup& cgroup, const Allowed& allowed);

/// At the end of a job's lease: removes its cgroup, or else denies every GPU to what is left in it. Returns false if
/// that could not be done, as while the fence service is down.
bool close_fence(const std::string& cgroup, const Inventory& inventory);

/// Throws the refusal.
void ask_fence_service(const FenceRequest& request);
/// Throws, with the fix, if the service is not listening.
Fd connect_to_fence_service();

}  // namespace gpuslot
