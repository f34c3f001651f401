#pragma once

#include "hardware/host_files.hpp"
#include "inventory/config.hpp"

namespace gpuslot {

struct Compiled {
  Inventory inventory;
  std::vector<Gpu> remembered;  ///< to be stored for the next time
  Strings warnings;
};

/// What to do with an entry of the configuration that does not fit the hardware.
enum class OnMismatch { fail, skip };

/// Discovers the host's GPUs and makes slots of them. Changes nothing.
Compiled compile(const Config& config, const HostFiles& host, const std::vector<Gpu>& remembered,
                 OnMismatch on_mismatch = OnMismatch::fail);

}  // namespace gpuslot
