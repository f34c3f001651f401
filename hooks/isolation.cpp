#include "hooks/isolation.hpp"

#include <algorithm>

#include "discovery/amd.hpp"
#include "inventory/grant.hpp"
#include "leases/picker.hpp"
#include "sys/error.hpp"
#include "sys/lists.hpp"

namespace gpuslot {
namespace {

bool uses_rocm(const Inventory& inventory, const Selection& gpus) {
  return std::ranges::any_of(gpus, [&](std::size_t gpu) { return amd::is_compute_gpu(inventory.gpus[gpu]); });
}

}  // namespace

bool needs_fence(const Inventory& inventory, const Selection& gpus, const ContainerConfig& config, bool rootful) {
  if (inventory.settings.isolation != Isolation::fenced) return false;
  // MIG devices have their card's node in common.
  const std::vector<Node> own = container_nodes(inventory, gpus);
  const auto is_handed = [&](const Node& node) { return config.is_handed(node) && !contains(own, node); };
  for (std::size_t index = 0; index < inventory.gpus.size(); ++index) {
    const Gpu& other = inventory.gpus[index];
    if (other.missing || contains(gpus, index)) continue;
    // Root in a container can make any node for itself.
    if (rootful || (uses_rocm(inventory, gpus) && amd::is_compute_gpu(other))) return true;
    if (std::ranges::any_of(other.nodes(), is_handed)) return true;
  }
  return false;
}

bool will_need_fence(const Inventory& inventory, const Strings& requests, const ContainerConfig& config, bool rootful) {
  const auto gpus = pick(inventory, idle_rooms(inventory), resolve(inventory, requests));
  return gpus && needs_fence(inventory, *gpus, config, rootful);
}

void require_selectors(const Inventory& inventory, const Selection& gpus, const ContainerConfig& config) {
  if (!uses_rocm(inventory, gpus)) return;  // no other runtime is given the nodes of other GPUs
  for (const auto& [name, value] : selector_variables(inventory, gpus, Reach::cooperative)) {
    const auto given = config.env.find(name);
    if (!value || (given != config.env.end() && given->second == *value)) continue;
    if (!contains(traits_of(Vendor::amd).reserved, name)) continue;
    throw Error(
        "cooperative isolation needs " + name + "=" + *value + " in the container's first process, which " +
        "only the precreate hook can set for this request. Fix: ask for one slot by name, or see: gpuslot doctor");
  }
}

}  // namespace gpuslot
