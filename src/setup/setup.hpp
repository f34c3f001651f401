#pragma once

#include <string>

#include "inventory/inventory.hpp"

namespace gpuslot {

struct SetupResult {
  Inventory inventory;
  bool stored = true;  ///< false if the GPUs work now, but something could not be kept for the next boot
};

/// Sets the host up, which needs root. If this function throws, the host hands out what it did before. The exception is
/// a broken configuration: the host is then set up anew from the last good one before the error is thrown.
SetupResult set_up_host();

struct Preview {
  Strings changes;
  Strings warnings;
  Strings left_out;  ///< the GPUs that would be in no slot
};

/// Returns what `setup` would change with `config_file`, or with the host's configuration if `config_file` is empty.
/// Changes nothing, and works for any user. Throws if the configuration is broken.
Preview preview_setup(const std::string& config_file);

/// Returns whether `setup` should run again: cards have been split another way or bound to vfio-pci, a file that the
/// CDI spec mounts has gone, a vendor's spec does not fit its driver, or a slot's `users` now stand for other user ids.
/// Needs root.
bool host_has_changed();

}  // namespace gpuslot
