// The device policy of the systemd unit that this process is in.
#pragma once

#include "inventory/inventory.hpp"
#include "sys/finding.hpp"

namespace gpuslot {

/// Returns a finding that names the unit's option, if a device filter refuses the calling process a node of these GPUs.
/// Returns nullopt if the filter is a job's, a scheduler's or the guard.
std::optional<Finding> closed_by_unit(const Inventory& inventory, const Selection& gpus);

}  // namespace gpuslot
