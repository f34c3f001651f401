#pragma once

#include "sys/text.hpp"

namespace gpuslot {

struct Preview {
  Strings changes;
  Strings warnings;
};

/// What `setup` would change, with this configuration file or with "" the host's. It changes nothing, and works for any
/// user. Throws if the configuration is broken.
Preview preview_setup(const std::string& config_file);

}  // namespace gpuslot
