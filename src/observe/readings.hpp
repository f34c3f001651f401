// What reports say about a card. No pick reads any of it.
#pragma once

#include <map>

#include "hardware/vendor_tools.hpp"
#include "inventory/inventory.hpp"

namespace gpuslot {

using Readings = std::map<GpuId, Reading>;

/// Of each card that is in a slot and passes the quick checks. One that sleeps is not woken, and counts as not busy.
Readings take_readings(const Inventory& inventory);

/// "0000:09:00.0: MODEL; driver NAME; kernel VERSION; firmware VERSIONS".
std::string describe_versions(const Gpu& gpu);

}  // namespace gpuslot
