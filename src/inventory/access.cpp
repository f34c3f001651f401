#include "inventory/access.hpp"

#include <unistd.h>

#include <algorithm>

#include "hardware/vfio.hpp"
#include "sys/file.hpp"
#include "sys/lists.hpp"

namespace gpuslot {
namespace {

GpuRefs gpus_of(const Inventory& inventory, const Selection& selection) {
  return mapped(selection, [&](std::size_t gpu) { return &inventory.gpus[gpu]; });
}

/// Merges the `env` of the slots of these GPUs. Where slots disagree, the first slot wins.
Environment slots_env(const Inventory& inventory, const Selection& selection) {
  Environment merged;
  for (const Slot* slot : inventory.slots_of(selection)) merged.insert(slot->env.begin(), slot->env.end());
  return merged;
}

/// Returns the GPU's place on its bus, as udev's ID_PATH has it.
std::string bus_path(const Gpu& gpu) { return gpu.id.pci ? "pci-" + gpu.id.pci->str() : "platform-" + gpu.id.platform; }

/// Returns DRI_PRIME and VGL_DISPLAY. Each takes only one GPU, so both name the first GPU that can draw. Partitions are
/// skipped, since these variables cannot tell a partition from the rest of its card.
Environment graphics_variables(const GpuRefs& chosen) {
  const auto found = std::ranges::find_if(chosen, [](const Gpu* gpu) { return gpu->render && !gpu->id.partition; });
  if (found == chosen.end()) return {{"DRI_PRIME", std::nullopt}, {"VGL_DISPLAY", std::nullopt}};
  const Gpu& gpu = **found;
  std::string tag = bus_path(gpu);
  std::ranges::replace_if(
      tag, [](char letter) { return letter == ':' || letter == '.'; }, '_');
  return {{"DRI_PRIME", tag}, {"VGL_DISPLAY", gpu.card ? std::optional(gpu.card->path) : std::nullopt}};
}

/// Adds one vendor's variables to `result`. A value that is there already stays, since in a container with GPUs of two
/// vendors, one vendor may unset a variable that the other sets.
void add_selectors(const Inventory& inventory, const Vendor& vendor, const Selection& selection,
                   const SelectorStyle& style, Environment& result) {
  const bool none = inventory.settings.selectors == Selectors::none && style.reach == Reach::fenced &&
                    container_reach(inventory) == Reach::fenced;
  for (const auto& [name, value] : vendor.select(gpus_of(inventory, selection), inventory.gpus, style)) {
    if (!result[name] && !(none && contains(vendor.list_variables, name))) result[name] = value;
  }
}

bool is_automatic(const Inventory& inventory) { return inventory.settings.selectors == Selectors::automatic; }

/// Returns the variables of the vendors that count a container's GPUs from 0, so that the values are the same whichever
/// GPUs the container gets. Pass `gets_several` if the container is sure to get more than one GPU.
Environment counted_from_zero(const Inventory& inventory, const Selection& selection, bool gets_several) {
  Environment result;
  for (const Vendor& vendor : vendors()) {
    if (container_reach(inventory) == Reach::cooperative && vendor.opens_every_gpu) continue;
    add_selectors(inventory, vendor, selection, {.leaves_workers_a_choice = gets_several && is_automatic(inventory)},
                  result);
  }
  return result;
}

}  // namespace

Reach container_reach(const Inventory& inventory) {
  return inventory.settings.isolation == Isolation::fenced ? Reach::fenced : Reach::cooperative;
}

std::vector<Node> container_nodes(const Inventory& inventory, const Selection& selection) {
  const GpuRefs chosen = gpus_of(inventory, selection);
  std::vector<Node> nodes;
  for (const Gpu* gpu : chosen) {
    for (const Node& node : gpu->control) add_once(nodes, node);
  }
  for (const Gpu* gpu : chosen) {
    for (const Node& node : gpu->nodes()) add_once(nodes, node);
  }
  if (container_reach(inventory) == Reach::fenced) return nodes;
  for (const Gpu& peer : inventory.gpus) {
    const auto needs_it = [&](const Gpu* gpu) { return are_peers(*gpu, peer); };
    if (peer.render && std::ranges::any_of(chosen, needs_it)) add_once(nodes, *peer.render);
  }
  return nodes;
}

std::vector<Node> own_and_control_nodes(const Gpu& gpu) {
  std::vector<Node> nodes = gpu.nodes();
  nodes.insert(nodes.end(), gpu.control.begin(), gpu.control.end());
  return nodes;
}

std::vector<Node> nodes_of_excluded_gpus(const Inventory& inventory) {
  std::vector<Node> nodes;
  for (const Gpu& gpu : inventory.gpus) {
    for (const Node& node : own_and_control_nodes(gpu)) add_once(nodes, node);
  }
  for (const std::size_t gpu : inventory.offered()) {
    for (const Node& node : inventory.gpus[gpu].nodes()) std::erase(nodes, node);
  }
  return nodes;
}

std::vector<Link> container_links(const Inventory& inventory, const Selection& selection) {
  const GpuRefs chosen = gpus_of(inventory, selection);
  std::vector<Link> links;
  if (std::ranges::none_of(chosen, [](const Gpu* gpu) { return vendor_of(*gpu).uses_links; })) return links;
  // Some runtimes look nowhere else once they find one link, so either every GPU gets links or none does.
  for (const Gpu* gpu : chosen) {
    if (gpu->id.partition.value_or(0) > 0) continue;
    if (gpu->card) links.push_back({bus_path(*gpu) + "-card", "../" + basename(gpu->card->path)});
    if (gpu->render) links.push_back({bus_path(*gpu) + "-render", "../" + basename(gpu->render->path)});
  }
  return links;
}

Environment selector_variables(const Inventory& inventory, const Selection& selection, Reach reach) {
  Strings dropped;
  for (const auto& [name, value] : slots_env(inventory, selection)) {
    if (!value) dropped.push_back(name);
  }
  Environment result;
  const bool indices = inventory.settings.selectors == Selectors::index;
  const SelectorStyle style{reach == Reach::fenced_job ? Reach::fenced : reach, indices, dropped,
                            reach == Reach::fenced_job && !indices, is_automatic(inventory)};
  for (const Vendor& vendor : vendors()) add_selectors(inventory, vendor, selection, style, result);
  for (auto& [name, value] : result) {
    if (contains(dropped, name)) value.reset();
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
  // A slot's `env` gives way to a variable that selects the GPU, and otherwise has the last word.
  Environment selectors = selector_variables(inventory, selection, reach);
  Environment result = slots_env(inventory, selection);
  for (const auto& [name, value] : selectors) {
    if (value) result[name] = value;
  }
  result.merge(selectors);
  result.merge(graphics_variables(gpus_of(inventory, selection)));
  const Strings slots = mapped(inventory.slots_of(selection), [](const Slot* slot) { return slot->name; });
  if (const std::string options = qemu_arguments(gpus_of(inventory, selection)); !options.empty())
    result["GPUSLOT_QEMU_ARGS"] = options;
  result.insert({{"GPUSLOT_SLOT", join(slots, ",")},
                 {"GPUSLOT_PCI", join(addresses, ",")},
                 {"GPUSLOT_RENDER", join(renders, ",")},
                 {"GPUSLOT_CARD", join(cards, ",")}});
  return result;
}

Inventory as_in_spec(Inventory inventory) {
  constexpr std::size_t most_gpus = 16;
  if (is_automatic(inventory) && inventory.offered().size() > most_gpus) inventory.settings.selectors = Selectors::all;
  return inventory;
}

Environment longest_lists(const Inventory& inventory) {
  Environment lists = counted_from_zero(inventory, inventory.offered(), false);
  for (const auto& [name, value] : counted_from_zero(inventory, inventory.offered(), true)) {
    if (value) lists[name] = value;
  }
  return lists;
}

Variables advance_variables(const Inventory& inventory, const Demand& demand, const Environment& lists) {
  const Selection candidates = demand.candidates(inventory);
  const bool certain = demand.is_certain();
  const Reach reach = container_reach(inventory);
  Environment known = certain ? variables(inventory, candidates, reach) : slots_env(inventory, candidates);
  if (!certain) {
    for (const Slot* slot : inventory.slots_of(candidates)) {
      std::erase_if(known, [&](const auto& variable) { return !contains(slot->env, variable); });
    }
    for (const auto& [name, value] : counted_from_zero(inventory, candidates, demand.size(inventory) > 1)) {
      const auto own = known.find(name);
      if (value && (own == known.end() || own->second)) known[name] = value;
    }
  }
  Variables result;
  for (const auto& [name, value] : known) {
    if (value) result[name] = *value;
  }

  for (const auto& [name, value] : lists) {
    if (value && result.contains(name)) result[name] = *value;
  }
  return result;
}

std::string shell_script(const Environment& environment) {
  std::string script;
  for (const auto& [name, value] : environment) {
    script += value ? fmt::format("export {}={}\n", name, shell_word(*value)) : fmt::format("unset {}\n", name);
  }
  return script;
}

Inventory as_fenced(Inventory inventory) {
  inventory.settings.isolation = Isolation::fenced;
  return inventory;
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

MachineSize machine_size(const Inventory& inventory, const Selection& gpus) {
  const Limits given = limits(inventory, gpus);
  const std::size_t held = inventory.slots_of(gpus).size();
  const std::size_t all =
      std::max({inventory.slots.size() - without_vfio(inventory).slots.size(), held, std::size_t{1}});
  const auto share = [&](std::uint64_t total) { return total * 3 / 4 * held / all; };
  const auto of_host = [](int name) { return static_cast<std::uint64_t>(sysconf(name)); };
  return {given.cpus.empty() ? std::max<std::size_t>(share(of_host(_SC_NPROCESSORS_ONLN)), 1) : given.cpus.size(),
          given.memory == 0 ? share(of_host(_SC_PHYS_PAGES) * of_host(_SC_PAGESIZE)) : given.memory};
}

}  // namespace gpuslot
