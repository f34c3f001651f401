#include "policy/lease.hpp"

#include "sys/lists.hpp"

namespace gpuslot {

std::string Holder::describe() const {
  const std::string pid = processes.empty() ? "" : fmt::format(" {}", processes.front().pid);
  const std::string who = !container.empty()             ? "container " + container.substr(0, 12)
                          : kind == HolderKind::starting ? "a container of engine" + pid
                                                         : kind_name(kind) + pid;
  return name.empty() ? who : fmt::format("{} ({})", who, name);
}

Selection held_gpus(const Inventory& inventory, const Lease& lease) {
  if (lease.damaged) return inventory.offered();
  Selection held = inventory.find(lease.gpus);
  for (std::size_t gpu = 0; gpu < inventory.gpus.size() && !lease.nodes.empty(); ++gpu) {
    for (const DeviceNumber& node : inventory.gpus[gpu].work_nodes()) {
      if (contains(lease.nodes, node)) add_once(held, gpu);
    }
  }
  return held;
}

}  // namespace gpuslot
