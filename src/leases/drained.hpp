// The GPUs that `drain` has closed to new holders. Unlike offline marks, this ends with the boot.
#pragma once

#include "inventory/inventory.hpp"

namespace gpuslot {

Selection drained_gpus(const Inventory& inventory);

/// For root, under the operator's lock. With no GPUs it means the whole host, cards that come later included.
void set_drained(const Inventory& inventory, const std::optional<Selection>& gpus, bool drained);

}  // namespace gpuslot
