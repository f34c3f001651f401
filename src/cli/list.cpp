#include "cli/commands.hpp"
#include "cli/table.hpp"
#include "hardware/drm.hpp"
#include "hardware/pci_names.hpp"
#include "setup/host.hpp"
#include "setup/snapshot.hpp"
#include "sys/file.hpp"
#include "sys/json_fields.hpp"
#include "sys/lists.hpp"
#include "sys/warn.hpp"

namespace gpuslot::cli {
namespace {

std::string path_of(const std::optional<Node>& node) { return node ? node->path : ""; }
std::string text_of(const std::optional<unsigned>& number) { return number ? std::to_string(*number) : ""; }
std::string vram_text(std::uint64_t bytes) {
  return bytes == 0 ? "" : fmt::format("{:.1f}G", static_cast<double>(bytes) / (1 << 30));
}

std::string kind_text(const Gpu& gpu) {
  if (gpu.npu) return "npu";
  if (gpu.vfio) return "vfio";
  return gpu.is_instance() ? "slice" : kind_name(gpu.kind);
}

Json gpu_json(const Gpu& gpu) {
  return {{"pci", gpu.id.pci},
          {"partition", gpu.id.partition},
          {"vendor", gpu.vendor},
          {"arch", text_or_null(gpu.arch)},
          {"uuid", text_or_null(gpu.own_uuid())},
          {"render", text_or_null(path_of(gpu.render))},
          {"card", text_or_null(path_of(gpu.card))},
          {"nodes", mapped(gpu.nodes(), std::mem_fn(&Node::path))},
          {"npu", gpu.npu},
          {"vfio", gpu.vfio},
          {"slice", gpu.is_instance()},
          {"host_index", gpu.host_index},
          {"model", text_or_null(model_name(gpu))},
          {"pci_id", text_or_null(gpu.pci_id == 0 ? "" : pci_id_text(gpu.pci_id))},
          {"integrated", gpu.kind == GpuKind::unknown ? Json() : Json(gpu.kind == GpuKind::integrated)},
          {"vram", gpu.vram == 0 ? Json() : Json(gpu.vram)},
          {"numa_node", gpu.numa_node},
          {"missing", gpu.missing}};
}

Selection unused_gpus(const Inventory& inventory) {
  const Selection offered = inventory.offered();
  Selection unused;
  for (std::size_t gpu = 0; gpu < inventory.gpus.size(); ++gpu) {
    if (!contains(offered, gpu) && !inventory.gpus[gpu].missing) unused.push_back(gpu);
  }
  return unused;
}

std::string as_json(const Inventory& inventory) {
  const auto gpus_json = [&](const Selection& gpus) {
    return mapped(gpus, [&](std::size_t gpu) { return gpu_json(inventory.gpus[gpu]); });
  };
  const auto slot_json = [&](const Slot& slot) {
    return Json{{"name", slot.name},
                {"gpus", gpus_json(slot.gpus)},
                {"shares", slot.shares},
                {"cpus", text_or_null(format_cpus(slot.limits.cpus))},
                {"memory", slot.limits.memory == 0 ? Json() : Json(slot.limits.memory)}};
  };
  Json pools = Json::object();
  for (const NamedPool& pool : inventory.pools) pools[pool.name] = pool.slots;
  return dump_json(
      {{"slots", mapped(inventory.slots, slot_json)}, {"unused", gpus_json(unused_gpus(inventory))}, {"pools", pools}},
      2);
}

std::string as_table(const Inventory& inventory) {
  std::vector<Row> rows{
      {"SLOT", "PCI", "MODEL", "KIND", "VRAM", "ARCH", "COMPUTE", "RENDER", "CARD", "INDEX", "UUID", "NUMA"}};
  const auto add = [&](const std::string& name, const Selection& gpus) {
    for (const std::size_t index : gpus) {
      const Gpu& gpu = inventory.gpus[index];
      std::string compute_node;
      if (!gpu.compute.empty()) {
        const std::string& path = gpu.compute.back().path;
        compute_node = gpu.vfio ? path.substr(5) : basename(path);  // a vfio node loses only its "/dev/"
      }
      rows.push_back({name, gpu.id.str(), model_name(gpu), kind_text(gpu), vram_text(gpu.vram), gpu.arch, compute_node,
                      gpu.missing ? Cell("missing", Colour::red) : basename(path_of(gpu.render)),
                      basename(path_of(gpu.card)), text_of(gpu.host_index), gpu.own_uuid(), text_of(gpu.numa_node)});
    }
  };
  for (const Slot& slot : inventory.slots) add(slot.name, slot.gpus);
  add("(unused)", unused_gpus(inventory));
  if (std::ranges::all_of(inventory.gpus, [](const Gpu& gpu) { return gpu.compute.empty(); })) {
    for (Row& row : rows) row.erase(row.begin() + 6);  // the COMPUTE column
  }
  std::string pools;
  for (const NamedPool& pool : inventory.pools) {
    pools += (pools.empty() ? "\n" : "") +
             paragraph(fmt::format("pool {}: {}", pool.name, pool.slots.empty() ? "no slot" : join(pool.slots, ", ")));
  }
  return rows.size() == 1 ? "No GPU found.\n"
                          : table(rows, {{"MODEL"}, {"NUMA", "INDEX", "CARD", "UUID", "COMPUTE", "KIND"}}) + pools;
}

}  // namespace

void list(bool json, const std::string& snapshot) {
  const HostPlan plan = snapshot.empty() ? seen_past_fence(plan_host(LiveFiles())) : plan_host(read_snapshot(snapshot));
  for (const auto& warning : plan.compiled.warnings) warn("warning: " + warning);
  // The GPUs are listed even if the configuration is broken, as the operator looks here for what to write in it.
  print(json ? as_json(plan.compiled.inventory) : as_table(plan.compiled.inventory));
  if (!plan.config_error.empty()) throw Error(plan.config_error);
}

}  // namespace gpuslot::cli
