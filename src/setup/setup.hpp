#pragma once

#include "inventory/inventory.hpp"

namespace gpuslot {

struct SetupResult {
  Inventory inventory;
  bool stored = true;  ///< false if the GPUs work now, but something could not be kept for the next boot
};

/// For root. If it throws, the host hands out what it did before; only with a broken configuration is it set up anew,
/// from the last good one.
SetupResult set_up_host();

}  // namespace gpuslot
