#include "inventory/store.hpp"

#include "hardware/vendor.hpp"
#include "inventory/keys.hpp"
#include "sys/error.hpp"
#include "sys/json_fields.hpp"
#include "sys/lists.hpp"

namespace gpuslot {

GPUSLOT_JSON_FIELDS(DriverFiles, needed, version, version_file, fix, mismatch)

namespace {

constexpr int inventory_format = 2;
constexpr int numbers_format = 1;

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
  return {.id = json.at("id").get<GpuId>(),
          .vendor = std::string(vendor_named(text_member(json, "vendor")).name),
          .arch = text_member(json, "arch"),
          .uuid = text_member(json, "uuid"),
          .partition_uuid = text_member(json, "partition_uuid"),
          .model = text_member(json, "model"),
          .kind = named(gpu_kind_names, text_member(json, "kind"), GpuKind::unknown),
          .vram = json.value("vram", std::uint64_t{0}),
          .npu = json.contains("npu"),
          .vfio = json.contains("vfio"),
          .number = member(json, "number").get<std::optional<unsigned>>()};
}

Json gpu_json(const Gpu& gpu) {
  Json json = identity_json(gpu);
  if (gpu.missing) json["missing"] = true;
  if (gpu.problem) json["problem"] = gpu.problem->what;
  if (!gpu.layout.empty()) json["layout"] = gpu.layout;
  json["sysfs"] = gpu.sysfs;
  if (gpu.render) json["render"] = *gpu.render;
  if (gpu.card) json["card"] = *gpu.card;
  if (!gpu.presence_file.empty()) json["witness"] = gpu.presence_file;
  if (!gpu.compute.empty()) json["compute"] = gpu.compute;
  if (!gpu.companions.empty()) json["companions"] = gpu.companions;
  if (!gpu.vfio_devices.empty()) json["vfio_devices"] = gpu.vfio_devices;
  if (gpu.driver_files) json["driver_files"] = *gpu.driver_files;
  json["control"] = gpu.control;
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
  if (json.contains("render")) gpu.render = json["render"].get<Node>();
  if (json.contains("card")) gpu.card = json["card"].get<Node>();
  gpu.presence_file = text_member(json, "witness");
  gpu.compute = json.value("compute", gpu.compute);
  gpu.companions = json.value("companions", gpu.companions);
  gpu.vfio_devices = json.value("vfio_devices", gpu.vfio_devices);
  gpu.driver_files = member(json, "driver_files").get<std::optional<DriverFiles>>();
  json.at("control").get_to(gpu.control);
  gpu.host_index = member(json, "host_index").get<std::optional<unsigned>>();
  gpu.driver_id = json.at("kfd_id");
  gpu.hive = json.at("hive");
  gpu.numa_node = member(json, "numa_node").get<std::optional<unsigned>>();
  return gpu;
}

void read_keys(const Json& json, const Keys& keys) {
  for (const Key& key : keys) {
    if (json.contains(key.stored)) key.set(json[key.stored]);
  }
}

/// Returns a slot's stored form. Keys that have their defaults are left out, since the hook parses every slot at each
/// container's start.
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

GPUSLOT_JSON_FIELDS(NamedPool, name, slots)

std::string inventory_text(const Inventory& inventory) {
  Settings settings = inventory.settings;
  Json values;
  for (const Key& key : keys_of(settings)) values[key.stored] = key.get();
  return dump_json({{"format", inventory_format},
                    {"settings", values},
                    {"gpus", mapped(inventory.gpus, gpu_json)},
                    {"slots", mapped(inventory.slots, slot_json)},
                    {"pools", inventory.pools}});
}

Inventory parse_inventory(std::string_view text) {
  try {
    const Json json = parse_stored(text, paths::inventory, inventory_format);
    Inventory inventory;
    inventory.gpus = mapped(json.at("gpus"), read_gpu);
    read_keys(json.at("settings"), keys_of(inventory.settings));
    const auto slot = [&](const Json& each) { return read_slot(each, inventory.gpus.size()); };
    inventory.slots = mapped(json.at("slots"), slot);
    // Format 1 has the slots for virtual machines in a list of their own.
    for (const Json& each : member(json, "vfio_slots")) inventory.slots.push_back(slot(each));
    inventory.pools = json.value("pools", inventory.pools);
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

std::optional<Inventory> load_inventory_if_any() {
  return exists(paths::inventory) ? attempt("read the inventory", load_inventory) : std::nullopt;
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
