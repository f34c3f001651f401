#include "policy/lease.hpp"

#include "sys/lists.hpp"

namespace gpuslot {

namespace {

/// Whether the card has been split another way under this lease. Any of the new partitions may then have a part of the
/// old.
bool is_replaced(const Inventory& inventory, const Lease& lease, const GpuId& id) {
  if (!id.partition) return false;
  const auto before = lease.partitions.find(id.card());
  if (before != lease.partitions.end()) return before->second != partitions_of(inventory, id);
  // An instance is known by its node. A lease of release 0.2 has no count.
  return std::ranges::none_of(inventory.gpus, [&](const Gpu& gpu) {
    return gpu.id.same_card(id) &&
           (gpu.is_instance() ? contains(lease.nodes, gpu.compute.back().number) : gpu.id == id);
  });
}

}  // namespace

std::string Holder::describe() const {
  const std::string pid = processes.empty() ? "" : fmt::format(" {}", processes.front().pid);
  const std::string who = !container.empty()             ? "container " + container.substr(0, 12)
                          : kind == HolderKind::starting ? "a container of engine" + pid
                                                         : kind_name(kind) + pid;
  return name.empty() ? who : fmt::format("{} ({})", who, name);
}

bool is_idle_standby(const Lease& lease, const Leases& leases) {
  return lease.standby && std::ranges::none_of(leases, [&](const Lease& other) {
           return other.parent == lease.id || other.root == lease.id;
         });
}

Selection held_gpus(const Inventory& inventory, const Lease& lease) {
  if (lease.damaged) return inventory.offered();
  Selection held = inventory.find(
      mapped(lease.gpus, [&](const GpuId& id) { return is_replaced(inventory, lease, id) ? id.card() : id; }));
  for (std::size_t gpu = 0; gpu < inventory.gpus.size() && !lease.nodes.empty(); ++gpu) {
    for (const DeviceNumber& node : inventory.gpus[gpu].work_nodes()) {
      if (contains(lease.nodes, node)) add_once(held, gpu);
    }
  }
  return held;
}

}  // namespace gpuslot
