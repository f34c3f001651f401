#include "cdi/spec.hpp"

#include "hardware/vendor.hpp"
#include "inventory/access.hpp"
#include "inventory/hook_call.hpp"
#include "inventory/request.hpp"
#include "sys/error.hpp"
#include "sys/json_fields.hpp"
#include "sys/lists.hpp"
#include "sys/paths.hpp"

namespace gpuslot {
namespace {

/// The newest that podman 4.3 loads, and the oldest that allows a name to start with a digit.
constexpr const char* cdi_version = "0.5.0";

Json hooks_json(const HookCall& call, const SpecFiles& files) {
  Json hook{{"hookName", call.stage}};
  hook.update(call.entry(files.hook));
  return Json::array({hook});
}

std::vector<Edit> edits_of(const Inventory& inventory, const Selection& gpus) {
  std::vector<Edit> edits;
  for (const std::size_t gpu : gpus) {
    for (const Edit& edit : inventory.gpus[gpu].edits) add_once(edits, edit);
  }
  return edits;
}

/// The vendors' edits that go to every container rather than into each device: those that every GPU has. On a mixed
/// host the others' containers are spared them, unless the copies would slow every start.
std::vector<Edit> shared_edits(const Inventory& inventory, const Strings& requests) {
  constexpr std::size_t most_copied = std::size_t{256} << 10;
  std::vector<Edit> edits = edits_of(inventory, inventory.offered());
  std::size_t size = 0;
  for (const Edit& edit : edits) size += edit.json.size();
  const bool large = size * requests.size() > most_copied;
  for (const std::size_t index : inventory.offered()) {
    const Gpu& gpu = inventory.gpus[index];
    if (gpu.missing || (large && gpu.edits.empty())) continue;
    std::erase_if(edits, [&](const Edit& edit) { return !contains(gpu.edits, edit); });
  }
  return edits;
}

/// The engine applies a device's edits before any GPU is picked. So a hook that is for only some of the candidates runs
/// through ours, which knows the lease. That cannot be done from inside the container, or once the lease has ended.
void add_edit(Json& edits, const Edit& edit, const Inventory& inventory, Selection candidates, const SpecFiles& files) {
  Json entry = parse_json(edit.json, "a vendor's edit");
  const std::string stage = text_member(entry, "hookName");
  if (edit.list == "hooks" && stage != "startContainer" && stage != "poststop") {
    std::erase_if(candidates, [&](std::size_t gpu) { return inventory.gpus[gpu].missing; });
    if (std::erase_if(candidates, [&](std::size_t gpu) { return !contains(inventory.gpus[gpu].edits, edit); }) > 0) {
      HookCall call{vendor_stage, mapped(candidates, [&](std::size_t gpu) { return inventory.gpus[gpu].id.str(); })};
      call.command = entry["args"].get<Strings>();
      call.command.insert(call.command.begin(), text_member(entry, "path"));
      entry["args"] = call.entry(files.hook)["args"];
      entry["path"] = files.hook;
    }
  }
  edits[edit.list].push_back(std::move(entry));
}

/// An engine looks up a node that has no numbers, and fails if it has gone. So one that the container can do without
/// has them, but only if its name decides them: an engine trusts numbers even when they are stale.
Json node_json(const Node& node, bool needed) {
  if (needed || !contains(gpu_majors(), node.number.major)) return {{"path", node.path}};
  return {{"path", node.path}, {"type", "c"}, {"major", node.number.major}, {"minor", node.number.minor}};
}

/// It lists every node that the request could end up with, so that the runtime itself writes the device rules, which
/// then survive a reload of systemd.
Json device_json(const Inventory& inventory, const std::string& request, const SpecFiles& files,
                 const std::vector<Edit>& shared, const Environment& lists) {
  const Demand demand = resolve_widely(inventory, {request});
  const Selection candidates = demand.candidates(inventory);
  Json edits{
      {"env", Json::array()}, {"deviceNodes", Json::array()}, {"hooks", hooks_json({"prestart", {request}}, files)}};
  for (const Edit& edit : edits_of(inventory, candidates)) {
    if (!contains(shared, edit)) add_edit(edits, edit, inventory, candidates, files);
  }
  for (const auto& [name, value] : advance_variables(inventory, candidates, demand.is_certain(), lists)) {
    edits["env"].push_back(fmt::format("{}={}", name, value));
  }
  std::vector<Node> certain;
  for (const std::size_t gpu : demand.is_certain() ? candidates : Selection{}) {
    for (const Node& node : inventory.gpus[gpu].nodes()) certain.push_back(node);
  }
  for (const Node& node : container_nodes(inventory, candidates)) {
    edits["deviceNodes"].push_back(node_json(node, contains(certain, node)));
  }
  if (edits["deviceNodes"].empty()) edits.erase("deviceNodes");
  return {{"name", request}, {"containerEdits", edits}};
}

/// The lists of indices are as long as the host has GPUs, so a copy in each device would grow by the square.
void move_common_variables(Json& devices, Json& shared) {
  const auto env_of = [](Json& device) -> Json::array_t& {
    return device["containerEdits"]["env"].get_ref<Json::array_t&>();
  };
  for (const Json& entry : Json::array_t(env_of(devices.front()))) {
    if (!std::ranges::all_of(devices, [&](Json& device) { return contains(env_of(device), entry); })) continue;
    shared["env"].push_back(entry);
    for (Json& device : devices) std::erase(env_of(device), entry);
  }
  for (Json& device : devices) {
    if (env_of(device).empty()) device["containerEdits"].erase("env");
  }
}

}  // namespace

Json cdi_spec(const Inventory& whole, const SpecFiles& files) {
  const Inventory inventory = without_vfio(whole);
  if (inventory.slots.empty())
    throw Error("this host has no slots for containers, and a CDI spec needs at least one device. See: gpuslot list");
  const Json profile{
      {"hostPath", files.profile}, {"containerPath", paths::container_profile}, {"options", profile_mount_options()}};
  Json edits{{"mounts", Json::array({profile})}, {"hooks", hooks_json({"poststop"}, files)}};
  const Strings requests = offered_requests(inventory);
  const std::vector<Edit> shared = shared_edits(inventory, requests);
  const Environment lists = longest_lists(inventory);
  for (const Edit& edit : shared) add_edit(edits, edit, inventory, inventory.offered(), files);
  Json devices =
      mapped(requests, [&](const std::string& name) { return device_json(inventory, name, files, shared, lists); });
  move_common_variables(devices, edits);
  return {{"cdiVersion", cdi_version},
          {"kind", inventory.settings.kind},
          {"containerEdits", edits},
          {"devices", std::move(devices)}};
}

std::string installed_spec(const Inventory& inventory, const SpecFiles& files) {
  // Without indentation, as an engine parses all of it at each start.
  return without_vfio(inventory).slots.empty() ? "" : dump_json(cdi_spec(inventory, files));
}

}  // namespace gpuslot
