// A container with no driver library starts and skips its tests, so it is refused instead.
#pragma once

#include "inventory/inventory.hpp"
#include "sys/json.hpp"

namespace gpuslot {

/// Throws unless the libraries for each of these GPUs fit its driver.
void require_libraries(const Inventory& inventory, const Selection& gpus);

/// Makes the check of require_libraries before the wait. Throws only if every GPU that the requests could get lacks its
/// libraries.
void foresee_libraries(const Inventory& inventory, const Strings& requests);

/// Removes the mounts of files that an upgrade of another GPU's driver has deleted, since the runtime would fail on
/// them. They are there because a request such as `any` brings the files of every candidate GPU.
void drop_lost_libraries(Json& config, const Inventory& inventory);

}  // namespace gpuslot
