#pragma once

#include "inventory/inventory.hpp"

namespace gpuslot {

/// Returns the paths with which to test access to a GPU: its first node, and that node's twin. The twin shows what a
/// device filter says even where the node's own mode would refuse first.
Strings nodes_to_try(const Gpu& gpu);
/// Returns the paths by which a process can have these GPUs open.
Strings files_of_gpus(const Inventory& inventory, const Selection& gpus);
/// Returns whether the guard of `unleased: deny` refuses this process the slots' GPUs.
bool is_guarded();
/// Returns whether this process's device cgroup, such as a job's or a scheduler's, denies it the GPU. The guard does
/// not count, since a lease lifts the guard.
bool is_hidden(const Gpu& gpu);

/// Returns the variables for a process on the host that is in this process's device cgroup. With `others_hidden`, they
/// are for a process whose cgroup also hides all the other GPUs.
Environment host_variables(Inventory inventory, const Selection& gpus, bool others_hidden = false);

}  // namespace gpuslot
