// The device policy of the systemd unit that this process is in.
#pragma once

#include "inventory/inventory.hpp"
#include "sys/finding.hpp"

namespace gpuslot {

/// Names the option if a device filter refuses this process a node of these GPUs, and that is not the filter of a job,
/// of a scheduler or of the guard.
std::optional<Finding> closed_by_unit(const Inventory& inventory, const Selection& gpus);

}  // namespace gpuslot
