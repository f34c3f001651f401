#include "inventory/grant.hpp"

#include <algorithm>

#include "discovery/amd.hpp"
#include "sys/lists.hpp"

namespace gpuslot {
namespace {

GpuRefs gpus_of(const Inventory& inventory, const Selection& selection) {
  return mapped(selection, [&](std::size_t gpu) { return &inventory.gpus[gpu]; });
}

/// Where slots disagree, the first has its way.
Environment slots_env(const Inventory& inventory, const Selection& selection) {
  Environment merged;
  for (const Slot* slot : inventory.slots_of(selection)) merged.insert(slot->env.begin(), slot->env.end());
  return merged;
}

}  // namespace

Reach container_reach(const Inventory& inventory) {
  return inventory.settings.isolation == Isolation::fenced ? Reach::own_gpus : Reach::all_gpus;
}

std::vector<Node> container_nodes(const Inventory& inventory, const Selection& selection) {
  const GpuRefs chosen = gpus_of(inventory, selection);
  std::vector<Node> nodes;
  for (const Gpu* gpu : chosen) {
    for (const Node& node : gpu->control) add_once(nodes, node);
  }
  for (const Gpu* gpu : chosen) {
    for (const Node& node : gpu->nodes()) nodes.push_back(node);
  }
  const bool uses_rocm = std::ranges::any_of(chosen, [](const Gpu* gpu) { return amd::is_compute_gpu(*gpu); });
  if (uses_rocm && container_reach(inventory) == Reach::all_gpus) {
    for (const Gpu& gpu : inventory.gpus) {
      if (amd::is_compute_gpu(gpu) && gpu.render) add_once(nodes, *gpu.render);
    }
  }
  return nodes;
}

Environment selector_variables(const Inventory& inventory, const Selection& selection, Reach reach) {
  Strings dropped;
  for (const auto& [name, value] : slots_env(inventory, selection)) {
    if (!value) dropped.push_back(name);
  }
  Environment result;
  for (const VendorTraits& vendor : vendors()) {
    if (vendor.select == nullptr) continue;
    const Variables selectors = vendor.select(gpus_of(inventory, selection), inventory.gpus, reach, dropped);
    if (selectors.empty()) continue;
    for (const auto& name : vendor.selectors) result[name];  // one left over from elsewhere could hide the GPU
    for (const auto& [name, value] : selectors) {
      if (!contains(dropped, name)) result[name] = value;
    }
  }
  return result;
}

Environment variables(const Inventory& inventory, const Selection& selection, Reach reach) {
  Strings addresses;
  Strings renders;
  Strings cards;
  for (const Gpu* gpu : gpus_of(inventory, selection)) {
    if (gpu->id.pci) add_once(addresses, gpu->id.pci->str());
    if (gpu->render) renders.push_back(gpu->render->path);
    if (gpu->card) cards.push_back(gpu->card->path);
  }
  Environment result = slots_env(inventory, selection);
  result.merge(selector_variables(inventory, selection, reach));
  const Strings slots = mapped(inventory.slots_of(selection), [](const Slot* slot) { return slot->name; });
  result.insert({{"GPUSLOT_SLOT", join(slots, ",")},
                 {"GPUSLOT_PCI", join(addresses, ",")},
                 {"GPUSLOT_RENDER", join(renders, ",")},
                 {"GPUSLOT_CARD", join(cards, ",")}});
  return result;
}

Variables advance_variables(const Inventory& inventory, const Selection& candidates, bool certain) {
  const Reach reach = container_reach(inventory);
  Environment known = certain ? variables(inventory, candidates, reach) : slots_env(inventory, candidates);
  if (!certain) {
    for (const Slot* slot : inventory.slots_of(candidates)) {
      std::erase_if(known, [&](const auto& variable) { return !contains(slot->env, variable); });
    }
    if (reach == Reach::own_gpus) known.merge(selector_variables(inventory, candidates, reach));
  }
  Variables result;
  for (const auto& [name, value] : known) {
    if (value) result[name] = *value;
  }
  // Of several devices in one container the last one's value wins, so each lists as many GPUs as there could be.
  // The runtimes stop at the first index that they do not have.
  for (const VendorTraits& vendor : vendors()) {
    if (vendor.select == nullptr || reach != Reach::own_gpus) continue;
    for (const auto& [name, value] :
         vendor.select(gpus_of(inventory, inventory.offered()), inventory.gpus, reach, {})) {
      if (result.contains(name)) result[name] = value;
    }
  }
  return result;
}

std::string shell_script(const Environment& environment) {
  std::string script;
  for (const auto& [name, value] : environment) {
    script += value ? "export " + name + "=" + shell_word(*value) + "\n" : "unset " + name + "\n";
  }
  return script;
}

Limits limits(const Inventory& inventory, const Selection& selection) {
  Limits total;
  bool all_have_cpus = true;
  bool all_have_memory = true;
  for (const Slot* slot : inventory.slots_of(selection)) {
    total.cpus.insert(slot->limits.cpus.begin(), slot->limits.cpus.end());
    total.memory += slot->limits.memory;
    all_have_cpus = all_have_cpus && !slot->limits.cpus.empty();
    all_have_memory = all_have_memory && slot->limits.memory != 0;
  }
  return {all_have_cpus ? total.cpus : CpuSet{}, all_have_memory ? total.memory : 0};
}

}  // namespace gpuslot
