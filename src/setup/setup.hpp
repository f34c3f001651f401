#pragma once

#include <string>

#include "inventory/inventory.hpp"

namespace gpuslot {

struct SetupResult {
  Inventory inventory;
  bool stored = true;  ///< false if the GPUs work now, but something could not be kept for the next boot
};

/// For root. If it throws, the host hands out what it did before; only with a broken configuration is it set up anew,
/// from the last good one.
SetupResult set_up_host();

struct Preview {
  Strings changes;
  Strings warnings;
  Strings left_out;  ///< the GPUs that would be in no slot
};

/// What `setup` would change, with this configuration file or with "" the host's. It changes nothing, and works for any
/// user. Throws if the configuration is broken.
Preview preview_setup(const std::string& config_file);

/// For root: whether cards have been split another way or bound to vfio-pci, a file that the CDI spec mounts has gone,
/// a vendor's spec does not fit its driver, or a slot's `users` stand for others by now.
bool host_has_changed();

}  // namespace gpuslot
