#pragma once

#include "inventory/config.hpp"
#include "inventory/config_entry.hpp"

namespace gpuslot {

/// The value of the key `pools`.
std::vector<PoolConfig> read_pools(const Entry& map);

}  // namespace gpuslot
