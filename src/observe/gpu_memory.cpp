#include "observe/gpu_memory.hpp"

#include "observe/card_work.hpp"
#include "sys/lists.hpp"

namespace gpuslot {
namespace {

/// While a card sleeps, the memory that its driver will keep for itself is not known. The card's memory divided by this
/// number is an ample guess.
constexpr std::uint64_t parts_for_driver_of_sleeping_card = 16;

VendorUsage ask_libraries_for_memory(const Inventory& inventory, const Selection& gpus) {
  if (ask_linked_libraries == nullptr) return {};
  return ask_linked_libraries({.gpus = inventory.gpus, .wanted = gpus, .wants_memory = true});
}

std::optional<GpuMemory> memory_in(const Inventory& inventory, std::size_t index, const VendorUsage& usage) {
  const Gpu& gpu = inventory.gpus[index];
  const Vendor& vendor = vendor_of(gpu);
  if (gpu.missing || gpu.vfio || !shares_pids_with_drivers()) return std::nullopt;
  if (const auto told = usage.memory.find(index); told != usage.memory.end()) return told->second;
  if (vendor.use_needs_library && is_card_asleep(gpu))
    return GpuMemory{.idle = gpu.vram / parts_for_driver_of_sleeping_card};
  auto by_process = vendor.memory_by_process != nullptr ? vendor.memory_by_process(gpu) : std::nullopt;
  if (!by_process) return std::nullopt;
  return GpuMemory{std::move(*by_process), idle_memory_of(inventory, gpu)};
}

}  // namespace

std::optional<GpuMemory> read_gpu_memory(const Inventory& inventory, std::size_t gpu) {
  return memory_in(inventory, gpu, ask_libraries_for_memory(inventory, {gpu}));
}

void add_memory_facts(const Inventory& inventory, const Selection& gpus, const VendorUsage& usage,
                      Conditions& conditions) {
  // Where foreign use is not looked for, no library has been asked.
  const VendorUsage told = inventory.settings.health.foreign ? usage : ask_libraries_for_memory(inventory, gpus);
  for (const std::size_t gpu : gpus) {
    const auto memory = memory_in(inventory, gpu, told);
    conditions[gpu].hides_memory = !memory;
    conditions[gpu].idle_vram = memory ? memory->idle : 0;
  }
}

}  // namespace gpuslot
