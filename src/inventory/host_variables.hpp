#pragma once

#include "inventory/inventory.hpp"

namespace gpuslot {

/// The variables of a process on the host that is in our device cgroup.
Environment host_variables(Inventory inventory, const Selection& gpus);

}  // namespace gpuslot
