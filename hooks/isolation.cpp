#include "hooks/isolation.hpp"

#include <algorithm>

#include "hardware/vendor.hpp"
#include "inventory/access.hpp"
#include "policy/picker.hpp"
#include "sys/error.hpp"
#include "sys/lists.hpp"

namespace gpuslot {

bool needs_fence(const Inventory& inventory, const Selection& gpus, const ContainerConfig& config, bool rootful) {
  if (inventory.settings.deny_unleased) return true;  // the guard admits only a fenced container
  if (inventory.settings.isolation != Isolation::fenced) return false;
  // Partitions may have their card's node in common.
  const std::vector<Node> own = container_nodes(inventory, gpus);
  const auto is_handed = [&](const Node& node) { return config.is_handed(node) && !contains(own, node); };
  for (std::size_t index = 0; index < inventory.gpus.size(); ++index) {
    const Gpu& other = inventory.gpus[index];
    if (other.missing || contains(gpus, index)) continue;
    // Root in a container can make any node for itself.
    const auto opens_it = [&](std::size_t gpu) { return are_peers(inventory.gpus[gpu], other); };
    if (rootful || std::ranges::any_of(gpus, opens_it)) return true;
    if (std::ranges::any_of(other.nodes(), is_handed)) return true;
  }
  return false;
}

bool will_need_fence(const Inventory& inventory, const Strings& requests, const ContainerConfig& config, bool rootful) {
  // A request that fails here may still be met inside a job. Otherwise the service is about to refuse it, with a better
  // reason.
  const auto demand = if_possible([&] { return resolve(inventory, requests); });
  const auto gpus = demand ? pick(inventory, idle_capacities(inventory), *demand) : std::nullopt;
  return gpus && needs_fence(inventory, *gpus, config, rootful);
}

void require_selectors(const Inventory& inventory, const Selection& gpus, const ContainerConfig& config) {
  Strings needed;
  for (const std::size_t index : gpus) {
    const Gpu& gpu = inventory.gpus[index];
    if (!are_peers(gpu, gpu)) continue;  // a container with this GPU is not given the nodes of other GPUs
    for (const auto& name : vendor_of(gpu).reserved) add_once(needed, name);
  }
  for (const auto& [name, value] : selector_variables(inventory, gpus, Reach::cooperative)) {
    const auto given = config.env.find(name);
    if (!value || (given != config.env.end() && given->second == *value)) continue;
    if (!contains(needed, name)) continue;
    throw Error(fmt::format("cooperative isolation needs {}={} in the container's first process, which only the "
                            "precreate hook can set for this request",
                            name, *value),
                "ask for one slot by name, or see: gpuslot doctor");
  }
}

}  // namespace gpuslot
