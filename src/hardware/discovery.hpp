#pragma once

#include <vector>

#include "hardware/gpu.hpp"
#include "hardware/host_files.hpp"

namespace gpuslot {

struct Discovered {
  std::vector<Gpu> gpus;  ///< in PCI order
  Strings warnings;       ///< about odd files, each of which loses one GPU and never the others
};

/// Finds every GPU without opening a device or waking a card.
Discovered discover(const HostFiles& host);

}  // namespace gpuslot
