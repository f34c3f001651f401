#include "policy/lease.hpp"

#include "sys/lists.hpp"

namespace gpuslot {

namespace {

/// Returns whether the card of partition `id` has been split another way since the lease began. Any of the new
/// partitions may then overlap the old one.
bool is_replaced(const Inventory& inventory, const Lease& lease, const GpuId& id) {
  if (!id.partition) return false;
  const auto before = lease.held.partitions.find(id.card());
  if (before != lease.held.partitions.end()) return before->second != partitions_of(inventory, id);
  // The lease has no count of partitions for an instance, which is known by its node, or if release 0.2 stored the
  // lease.
  return std::ranges::none_of(inventory.gpus, [&](const Gpu& gpu) {
    return gpu.id.same_card(id) &&
           (gpu.is_instance() ? contains(lease.held.nodes, gpu.compute.back().number) : gpu.id == id);
  });
}

}  // namespace

std::string Holder::describe(const std::string& id) const {
  const std::string pid = processes.main.pid == 0 ? "" : fmt::format(" {}", processes.main.pid);
  std::string who = kind_name(kind) + pid;
  if (kind == HolderKind::job) who = trim("job " + id.substr(0, short_id_length));
  if (kind == HolderKind::starting) who = "a container of engine" + pid;
  if (!container.empty()) who = "container " + container.substr(0, 12);
  return name.empty() ? who : fmt::format("{} ({})", who, name);
}

Holding holding_of(const Inventory& inventory, const Selection& gpus, bool for_good) {
  Holding held;
  for (const Slot* slot : inventory.slots_of(gpus)) {
    held.slots.push_back(slot->name);
  }
  for (const std::size_t index : gpus) {
    const Gpu& gpu = inventory.gpus[index];
    held.gpus.push_back(gpu.id);
    if (gpu.number) held.numbers.push_back(*gpu.number);
    if (gpu.id.partition && !gpu.is_instance()) held.partitions[gpu.id.card()] = partitions_of(inventory, gpu.id);
    if (for_good || gpu.is_instance()) std::ranges::copy(gpu.work_nodes(), std::back_inserter(held.nodes));
  }
  return held;
}

Selection held_gpus(const Inventory& inventory, const Lease& lease) {
  Selection held = inventory.find(
      mapped(lease.held.gpus, [&](const GpuId& id) { return is_replaced(inventory, lease, id) ? id.card() : id; }));
  if (lease.held.nodes.empty()) return held;
  for (std::size_t gpu = 0; gpu < inventory.gpus.size(); ++gpu) {
    for (const DeviceNumber& node : inventory.gpus[gpu].work_nodes()) {
      if (contains(lease.held.nodes, node)) add_once(held, gpu);
    }
  }
  return held;
}

}  // namespace gpuslot
