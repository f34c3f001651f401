// A container with no driver library starts and skips its tests, so it is refused instead.
#pragma once

#include "inventory/inventory.hpp"
#include "sys/json.hpp"

namespace gpuslot {

/// Throws unless the libraries for each of these GPUs fit its driver.
void require_libraries(const Inventory& inventory, const Selection& gpus);

/// The same before the wait, for requests that cannot be met without such a GPU.
void foresee_libraries(const Inventory& inventory, const Strings& requests);

/// A request such as `any` has brought every candidate's files. Takes out those that an upgrade of another GPU's driver
/// has removed, on which the runtime would fail.
void drop_lost_libraries(Json& config, const Inventory& inventory);

}  // namespace gpuslot
