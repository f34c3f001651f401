// Discovery and readings, against the vendors' own tools.
#pragma once

#include "inventory/inventory.hpp"
#include "report.hpp"

namespace gpuslot::suite {

/// Only of the `idle` GPUs does it compare the load and the memory in use, which change too fast on the others.
void compare_with_their_tools(const Inventory& inventory, const Selection& idle, Report& report);

}  // namespace gpuslot::suite
