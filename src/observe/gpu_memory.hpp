// Who has how much of a GPU's memory, for those that share it.
#pragma once

#include "observe/use.hpp"
#include "policy/capacity.hpp"

namespace gpuslot {

/// It asks the vendor's library if it must. Returns nullopt if that of each process cannot be read.
std::optional<GpuMemory> read_gpu_memory(const Inventory& inventory, std::size_t gpu);

/// Fills in Condition::idle_vram and Condition::hides_memory. `usage` is what the libraries have just said.
void add_memory_facts(const Inventory& inventory, const Selection& gpus, const VendorUsage& usage,
                      Conditions& conditions);

}  // namespace gpuslot
