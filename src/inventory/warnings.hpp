#pragma once

#include "inventory/inventory.hpp"

namespace gpuslot {

/// What will not work as the operator may expect: GPUs that cannot be used or classified, and `env` with no effect.
Strings inventory_warnings(const Inventory& inventory);

/// The problems of the GPUs that are in a slot, or would be if gpuslot served them.
Findings gpu_problems(const Inventory& inventory);

}  // namespace gpuslot
