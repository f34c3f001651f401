#include "inventory/store.hpp"

#include <functional>
#include <nlohmann/json.hpp>

#include "hardware/vendor.hpp"
#include "sys/error.hpp"
#include "sys/file.hpp"
#include "sys/json.hpp"
#include "sys/lists.hpp"
#include "sys/paths.hpp"

namespace gpuslot {
namespace {

constexpr int inventory_format = 1;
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

Json slot_json(const Slot& slot) {
  Json json{{"name", slot.name}, {"gpus", slot.gpus}};
  if (slot.shares != 1) json["shares"] = slot.shares;
  if (!slot.limits.cpus.empty()) json["cpus"] = format_cpus(slot.limits.cpus);
  if (slot.limits.memory != 0) json["memory"] = slot.limits.memory;
  if (slot.time_limit) json["time_limit_ms"] = slot.time_limit->count();
  if (!slot.users.empty()) json.update({{"users", slot.users}, {"uids", slot.uids}});
  for (const auto& [name, value] : slot.env) json["env"][name] = value ? Json(*value) : Json();
  return json;
}

Slot read_slot(const Json& json, std::size_t gpu_count) {
  Slot slot{.name = json.at("name"),
            .gpus = json.at("gpus").get<Selection>(),
            .shares = json.value("shares", 1U),
            .limits = {required(parse_cpus(text_member(json, "cpus"))), json.value("memory", std::uint64_t{0})}};
  if (slot.gpus.empty() || *std::ranges::max_element(slot.gpus) >= gpu_count) throw Error("a slot's GPU is unknown");
  if (json.contains("time_limit_ms")) slot.time_limit = Duration(json["time_limit_ms"].get<std::int64_t>());
  slot.users = json.value("users", Strings{});
  slot.uids = json.value("uids", std::vector<unsigned>{});
  for (const auto& entry : member(json, "env").items()) {
    slot.env[entry.key()] = entry.value().is_null() ? std::nullopt : std::optional(entry.value().get<std::string>());
  }
  return slot;
}

Json settings_json(const Settings& settings) {
  const HealthSettings& health = settings.health;
  return {{"kind", settings.kind},
          {"isolation", isolation_name(settings.isolation)},
          {"wait_ms", settings.wait.count()},
          {"counted", settings.counted},
          {"precreate", settings.precreate},
          {"probe", health.probe},
          {"timeout_ms", health.timeout.count()},
          {"give_way_ms", health.give_way.count()},
          {"foreign", health.foreign},
          {"foreign_memory", health.foreign_memory},
          {"after_job", after_job_names.at(static_cast<std::size_t>(health.after_job))},
          {"recover", health.recover},
          {"vfio_probe", health.vfio_probe},
          {"selectors", selectors_names.at(static_cast<std::size_t>(settings.selectors))},
          {"order", queue_order_names.at(static_cast<std::size_t>(settings.queue.order))},
          {"per_user", settings.queue.per_user},
          {"fenced_jobs", settings.jobs.fenced},
          {"end_leftovers", settings.jobs.end_leftovers},
          {"history", settings.jobs.history}};
}

Settings read_settings(const Json& json) {
  const auto duration = [&](const char* key) { return Duration(json.at(key).get<std::int64_t>()); };
  return {
      .kind = json.at("kind"),
      .isolation = json.at("isolation") == "cooperative" ? Isolation::cooperative : Isolation::fenced,
      .wait = duration("wait_ms"),
      .counted = json.at("counted").get<Strings>(),
      .precreate = json.at("precreate"),
      .health = {json.at("probe").get<Strings>(), duration("timeout_ms"), duration("give_way_ms"), json.at("foreign"),
                 json.at("foreign_memory"), named(after_job_names, text_member(json, "after_job"), AfterJob::failure),
                 json.value("recover", Strings{}), json.value("vfio_probe", Strings{})},
      .selectors = named(selectors_names, text_member(json, "selectors"), Selectors::all),
      .queue = {named(queue_order_names, text_member(json, "order"), QueueOrder::arrival), json.value("per_user", 0U)},
      .jobs = {json.value("fenced_jobs", false), json.value("end_leftovers", false),
               json.value("history", JobSettings{}.history)}};
}

}  // namespace

std::string inventory_text(const Inventory& inventory) {
  // The slots for virtual machines are apart, or a waiter of release 0.2 would take one for `any`.
  Json slots = Json::array();
  Json vfio_slots = Json::array();
  for (const Slot& slot : inventory.slots) {
    Json json = slot_json(slot);
    if (inventory.is_vfio(slot)) json["place"] = slots.size() + vfio_slots.size();
    (inventory.is_vfio(slot) ? vfio_slots : slots).push_back(std::move(json));
  }
  return dump_json({{"format", inventory_format},
                    {"settings", settings_json(inventory.settings)},
                    {"gpus", mapped(inventory.gpus, gpu_json)},
                    {"slots", slots},
                    {"vfio_slots", vfio_slots},
                    {"pools", mapped(inventory.pools, [](const NamedPool& pool) {
                       return Json{{"name", pool.name}, {"slots", pool.slots}};
                     })}});
}

Inventory parse_inventory(std::string_view text) {
  try {
    const Json json = parse_stored(text, paths::inventory, inventory_format);
    Inventory inventory{read_settings(json.at("settings")), mapped(json.at("gpus"), read_gpu)};
    inventory.slots =
        mapped(json.at("slots"), [&](const Json& slot) { return read_slot(slot, inventory.gpus.size()); });
    for (const Json& slot : member(json, "vfio_slots")) {
      const auto place =
          static_cast<std::ptrdiff_t>(std::min(slot.at("place").get<std::size_t>(), inventory.slots.size()));
      inventory.slots.insert(inventory.slots.begin() + place, read_slot(slot, inventory.gpus.size()));
    }
    inventory.pools = mapped(member(json, "pools"), [](const Json& pool) {
      return NamedPool{pool.at("name"), pool.at("slots").get<Strings>()};
    });
    return inventory;
  } catch (const std::exception& error) {
    throw Error(fmt::format("the inventory is damaged: {}. Fix: sudo gpuslot setup", error.what()));
  }
}

Inventory load_inventory() {
  const auto text = read_file(paths::inventory, 16 * mebibyte);
  if (!text) throw Error("this host is not set up. Fix: sudo gpuslot setup");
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
