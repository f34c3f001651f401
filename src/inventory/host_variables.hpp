#pragma once

#include "inventory/inventory.hpp"

namespace gpuslot {

/// The GPU's first node, and that node's twin, which answers where the node's own mode would refuse first.
Strings nodes_to_try(const Gpu& gpu);
/// The paths by which a process can have these GPUs open.
Strings files_of_gpus(const Inventory& inventory, const Selection& gpus);
/// Whether the guard of `unleased: deny` refuses this process the slots' GPUs.
bool is_guarded();
/// Whether our device cgroup, such as a job's or a scheduler's, denies it. The guard does not count, as a lease lifts
/// it.
bool is_hidden(const Gpu& gpu);

/// The variables of a process on the host that is in our device cgroup, or in one that hides all the other GPUs.
Environment host_variables(Inventory inventory, const Selection& gpus, bool others_hidden = false);

}  // namespace gpuslot
