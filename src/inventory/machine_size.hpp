#pragma once

#include "inventory/inventory.hpp"

namespace gpuslot {

struct MachineSize {
  std::size_t cpus = 1;
  std::uint64_t memory = 0;
};

/// For a virtual machine with these GPUs: its slots' `cpus` and `memory`. Where they have none, the slots for virtual
/// machines divide three quarters of the host among them.
MachineSize machine_size(const Inventory& inventory, const Selection& gpus);

}  // namespace gpuslot
