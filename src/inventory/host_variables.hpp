#pragma once

#include "inventory/inventory.hpp"

namespace gpuslot {

/// Whether our device cgroup, such as a scheduler's, denies it.
bool is_hidden(const Gpu& gpu);

/// The variables of a process on the host that is in our device cgroup, or in one that hides all the other GPUs.
Environment host_variables(Inventory inventory, const Selection& gpus, bool others_hidden = false);

}  // namespace gpuslot
