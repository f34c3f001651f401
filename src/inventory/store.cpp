#include "inventory/store.hpp"

#include <functional>
#include <nlohmann/json.hpp>

#include "hardware/vendor.hpp"
#include "inventory/keys.hpp"
#include "sys/error.hpp"
#include "sys/file.hpp"
#include "sys/json.hpp"
#include "sys/lists.hpp"
#include "sys/paths.hpp"

namespace gpuslot {
namespace {

constexpr int inventory_format = 2;
constexpr int numbers_format = 1;

template <typename Value>
Value required(const std::optional<Value>& value) {
  if (!value) throw Error("a value is malformed");
  return *value;
}

std::optional<unsigned> optional_number(const Json& value) {
  return value.is_null() ? std::nullopt : std::optional(value.get<unsigned>());
}

/// The hook parses this file at each start, and one string is quicker than an object.
std::string node_text(const Node& node) { return node.str(); }

Node read_node(const Json& value) { return required(Node::parse(value.get<std::string>())); }

Json identity_json(const Gpu& gpu) {
  Json json{{"id", gpu.id.str()}, {"vendor", gpu.vendor}, {"arch", gpu.arch}, {"uuid", gpu.uuid}, {"model", gpu.model}};
  if (!gpu.partition_uuid.empty()) json["partition_uuid"] = gpu.partition_uuid;
  if (gpu.kind != GpuKind::unknown) json["kind"] = kind_name(gpu.kind);
  if (gpu.vram != 0) json["vram"] = gpu.vram;
  if (gpu.npu) json["npu"] = true;
  if (gpu.vfio) json["vfio"] = true;
  if (gpu.number) json["number"] = *gpu.number;
  return json;
}

Gpu read_identity(const Json& json) {
  return {.id = required(GpuId::parse(text_member(json, "id"))),
          .vendor = std::string(vendor_named(text_member(json, "vendor")).name),
          .arch = text_member(json, "arch"),
          .uuid = text_member(json, "uuid"),
          .partition_uuid = text_member(json, "partition_uuid"),
          .model = text_member(json, "model"),
          .kind = named(gpu_kind_names, text_member(json, "kind"), GpuKind::unknown),
          .vram = json.value("vram", std::uint64_t{0}),
          .npu = json.contains("npu"),
          .vfio = json.contains("vfio"),
          .number = optional_number(member(json, "number"))};
}

Json gpu_json(const Gpu& gpu) {
  Json json = identity_json(gpu);
  if (gpu.missing) json["missing"] = true;
  if (gpu.problem) json["problem"] = gpu.problem->what;
  if (!gpu.layout.empty()) json["layout"] = gpu.layout;
  json["sysfs"] = gpu.sysfs;
  if (gpu.render) json["render"] = node_text(*gpu.render);
  if (gpu.card) json["card"] = node_text(*gpu.card);
  if (!gpu.presence_file.empty()) json["witness"] = gpu.presence_file;
  if (!gpu.compute.empty()) json["compute"] = mapped(gpu.compute, node_text);
  if (!gpu.companions.empty()) json["companions"] = mapped(gpu.companions, std::mem_fn(&PciAddress::str));
  json["control"] = mapped(gpu.control, node_text);
  if (gpu.host_index) json["host_index"] = *gpu.host_index;
  json["kfd_id"] = gpu.driver_id;
  json["hive"] = gpu.hive;
  if (gpu.numa_node) json["numa_node"] = *gpu.numa_node;
  return json;
}

Gpu read_gpu(const Json& json) {
  Gpu gpu = read_identity(json);
  gpu.missing = json.contains("missing");
  if (json.contains("problem")) gpu.problem = Finding{json["problem"]};
  gpu.layout = text_member(json, "layout");
  gpu.sysfs = json.at("sysfs");
  if (json.contains("render")) gpu.render = read_node(json["render"]);
  if (json.contains("card")) gpu.card = read_node(json["card"]);
  gpu.presence_file = text_member(json, "witness");
  gpu.compute = mapped(member(json, "compute"), read_node);
  gpu.companions = mapped(member(json, "companions"),
                          [](const Json& text) { return required(PciAddress::parse(text.get<std::string>())); });
  gpu.control = mapped(json.at("control"), read_node);
  gpu.host_index = optional_number(member(json, "host_index"));
  gpu.driver_id = json.at("kfd_id");
  gpu.hive = json.at("hive");
  gpu.numa_node = optional_number(member(json, "numa_node"));
  return gpu;
}

void read_keys(const Json& json, const Keys& keys) {
  for (const Key& key : keys) {
    if (json.contains(key.stored)) key.set(json[key.stored]);
  }
}

/// Without the keys that have their defaults, as the hook parses every slot at each start.
Json slot_json(Slot slot) {
  Json json{{"name", slot.name}, {"gpus", slot.gpus}};
  for (const Key& key : changed_keys_of(slot)) json[key.stored] = key.get();
  if (!slot.users.empty()) json["uids"] = slot.uids;
  return json;
}

Slot read_slot(const Json& json, std::size_t gpu_count) {
  Slot slot{.name = json.at("name"), .gpus = json.at("gpus").get<Selection>()};
  if (slot.gpus.empty() || *std::ranges::max_element(slot.gpus) >= gpu_count) throw Error("a slot's GPU is unknown");
  if (json.size() > 2) read_keys(json, keys_of(slot));
  slot.uids = json.value("uids", std::vector<unsigned>{});
  return slot;
}

}  // namespace

std::string inventory_text(const Inventory& inventory) {
  Settings settings = inventory.settings;
  Json values;
  for (const Key& key : keys_of(settings)) values[key.stored] = key.get();
  return dump_json({{"format", inventory_format},
                    {"settings", values},
                    {"gpus", mapped(inventory.gpus, gpu_json)},
                    {"slots", mapped(inventory.slots, slot_json)},
                    {"pools", mapped(inventory.pools, [](const NamedPool& pool) {
                       return Json{{"name", pool.name}, {"slots", pool.slots}};
                     })}});
}

Inventory parse_inventory(std::string_view text) {
  try {
    const Json json = parse_stored(text, paths::inventory, inventory_format);
    Inventory inventory{.gpus = mapped(json.at("gpus"), read_gpu)};
    read_keys(json.at("settings"), keys_of(inventory.settings));
    const auto slot = [&](const Json& each) { return read_slot(each, inventory.gpus.size()); };
    inventory.slots = mapped(json.at("slots"), slot);
    for (const Json& each : member(json, "vfio_slots")) inventory.slots.push_back(slot(each));  // of format 1
    inventory.pools = mapped(member(json, "pools"), [](const Json& pool) {
      return NamedPool{pool.at("name"), pool.at("slots").get<Strings>()};
    });
    return inventory;
  } catch (const std::exception& error) {
    throw Error(fmt::format("the inventory is damaged: {}", error.what()), "sudo gpuslot setup");
  }
}

Inventory load_inventory() {
  const auto text = read_file(paths::inventory, 16 * mebibyte);
  if (!text) throw Error("this host is not set up", "sudo gpuslot setup");
  return parse_inventory(*text);
}

std::string remembered_text(const std::vector<Gpu>& gpus) {
  return dump_json({{"format", numbers_format}, {"gpus", mapped(gpus, identity_json)}}, 2);
}

std::vector<Gpu> parse_remembered(std::string_view text) {
  try {
    return mapped(parse_stored(text, paths::numbers, numbers_format).at("gpus"), read_identity);
  } catch (const std::exception& error) {
    throw Error(fmt::format("the slot numbers cannot be read: {}. Restore {}, or remove it to number the cards afresh",
                            error.what(), paths::numbers));
  }
}

}  // namespace gpuslot
