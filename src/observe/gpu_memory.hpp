// How much of a GPU's memory each process has, for the holders that share a GPU.
#pragma once

#include "observe/use.hpp"
#include "policy/capacity.hpp"

namespace gpuslot {

/// Reads how much of the GPU's memory each process has, asking the vendor's library if need be. Returns nullopt if the
/// memory cannot be read by process.
std::optional<GpuMemory> read_gpu_memory(const Inventory& inventory, std::size_t gpu);

/// Fills in Condition::idle_vram and Condition::hides_memory. `usage` is what the libraries have just said.
void add_memory_facts(const Inventory& inventory, const Selection& gpus, const VendorUsage& usage,
                      Conditions& conditions);

}  // namespace gpuslot
