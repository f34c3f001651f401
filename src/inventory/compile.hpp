#pragma once

#include "discovery/nvidia_spec.hpp"
#include "inventory/config.hpp"

namespace gpuslot {

struct Compiled {
  Inventory inventory;
  std::vector<Gpu> remembered;  ///< to be stored for the next time
  Strings warnings;
  nvidia::SpecState nvidia_spec;
};

/// What to do with an entry of the configuration that does not fit the hardware.
enum class Misfit { fail, skip };

/// Discovers the host's GPUs and makes slots of them. Changes nothing.
Compiled compile(const Config& config, const HostFiles& host, const std::vector<Gpu>& remembered,
                 Misfit misfit = Misfit::fail);

}  // namespace gpuslot
