// What the vendors' own tools say of the GPUs.
#pragma once

#include "hardware/vendor_tools.hpp"

namespace gpuslot::suite {

/// What a tool does not tell is empty.
struct TheirGpu {
  PciAddress address;
  std::string arch;
  std::string uuid;
  Reading reading;
};

struct TheirTool {
  std::string name;
  std::string vendor;
  /// Throws if the tool fails.
  std::vector<TheirGpu> (*ask)();
  bool opens_gpus = false;  ///< so it lists only those that this process can use
  bool knows_domains = true;
};

std::vector<TheirTool> their_tools();

}  // namespace gpuslot::suite
