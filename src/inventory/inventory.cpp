#include "inventory/inventory.hpp"

#include "sys/lists.hpp"

namespace gpuslot {

std::vector<const Slot*> Inventory::slots_of(const Selection& selection) const {
  std::vector<bool> selected(gpus.size());
  for (const std::size_t gpu : selection) selected[gpu] = true;
  std::vector<const Slot*> found;
  for (const Slot& slot : slots) {
    if (std::ranges::any_of(slot.gpus, [&](std::size_t gpu) { return selected[gpu]; })) found.push_back(&slot);
  }
  return found;
}

Selection Inventory::offered() const {
  Selection all;
  for (const Slot& slot : slots) all.insert(all.end(), slot.gpus.begin(), slot.gpus.end());
  return all;
}

Selection Inventory::find(const std::vector<GpuId>& ids) const {
  Selection found;
  for (std::size_t gpu = 0; gpu < gpus.size(); ++gpu) {
    if (std::ranges::any_of(ids, [&](const GpuId& id) { return id.overlaps(gpus[gpu].id); })) found.push_back(gpu);
  }
  return found;
}

std::string Inventory::describe(const Selection& selection) const {
  Strings parts;
  for (const Slot* slot : slots_of(selection)) {
    Strings ids;
    for (const std::size_t gpu : slot->gpus) {
      if (contains(selection, gpu)) ids.push_back(gpus[gpu].id.str());
    }
    parts.push_back(fmt::format("{} ({})", slot->name, join(ids, ", ")));
  }
  return join(parts, ", ");
}

Inventory without_vfio(Inventory inventory) {
  for (const Slot& slot : inventory.slots) {
    if (inventory.is_vfio(slot))
      std::erase_if(inventory.pools, [&](const NamedPool& pool) { return contains(pool.slots, slot.name); });
  }
  std::erase_if(inventory.slots, [&](const Slot& slot) { return inventory.is_vfio(slot); });
  return inventory;
}

unsigned partitions_of(const Inventory& inventory, const GpuId& card) {
  return static_cast<unsigned>(std::ranges::count_if(
      inventory.gpus, [&](const Gpu& gpu) { return gpu.id.partition && !gpu.missing && gpu.id.same_card(card); }));
}

Selection with_groups(const std::vector<Gpu>& gpus, Selection selection) {
  for (const std::size_t given : Selection(selection)) {
    if (!gpus[given].vfio) continue;
    for (std::size_t other = 0; other < gpus.size(); ++other) {
      if (share_a_group(gpus[given], gpus[other])) add_once(selection, other);
    }
  }
  return selection;
}

Selection gpus_named(const std::vector<Gpu>& gpus, std::string_view name) {
  const auto id = GpuId::parse(name);
  const std::string uuid = lower(name);
  Selection found;
  for (std::size_t index = 0; index < gpus.size(); ++index) {
    const Gpu& gpu = gpus[index];
    const bool matches = id ? id->same_card(gpu.id) && (!id->partition || id->partition == gpu.id.partition)
                            : !uuid.empty() && (lower(gpu.uuid) == uuid || lower(gpu.partition_uuid) == uuid);
    if (matches) found.push_back(index);
  }
  return found;
}

}  // namespace gpuslot
