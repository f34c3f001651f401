#include "hooks/isolation.hpp"

#include <algorithm>

#include "discovery/amd.hpp"
#include "inventory/grant.hpp"
#include "leases/picker.hpp"
#include "sys/error.hpp"
#include "sys/lists.hpp"

namespace gpuslot {

bool needs_fence(const Inventory& inventory, const Selection& gpus, const ContainerConfig& config, bool rootful) {
  if (inventory.settings.isolation != Isolation::fenced) return false;
  const bool uses_rocm =
      std::ranges::any_of(gpus, [&](std::size_t gpu) { return amd::is_compute_gpu(inventory.gpus[gpu]); });
  for (std::size_t index = 0; index < inventory.gpus.size(); ++index) {
    const Gpu& other = inventory.gpus[index];
    if (other.missing || contains(gpus, index)) continue;
    // Root in a container can make any node for itself.
    if (rootful || (uses_rocm && amd::is_compute_gpu(other))) return true;
    if (std::ranges::any_of(other.nodes(), [&](const Node& node) { return config.is_handed(node); })) return true;
  }
  return false;
}

bool will_need_fence(const Inventory& inventory, const Strings& requests, const ContainerConfig& config, bool rootful) {
  const auto gpus = pick(inventory, idle_rooms(inventory), resolve(inventory, requests));
  return gpus && needs_fence(inventory, *gpus, config, rootful);
}

void require_selectors(const Inventory& inventory, const Selection& gpus, const ContainerConfig& config) {
  for (const auto& [name, value] : selector_variables(inventory, gpus, Reach::all_gpus)) {
    const auto given = config.env.find(name);
    if (!value || (given != config.env.end() && given->second == *value)) continue;
    const bool has_vendor =
        std::ranges::any_of(gpus, [&](std::size_t gpu) { return !inventory.gpus[gpu].control.empty(); });
    if (!has_vendor) continue;  // without a control node, the runtime that reads it cannot start
    throw Error(
        "cooperative isolation needs " + name + "=" + *value + " in the container's first process, which " +
        "only the precreate hook can set for this request. Fix: ask for one slot by name, or see: gpuslot doctor");
  }
}

}  // namespace gpuslot
