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

/// The newest version that podman 4.3 loads, and the oldest that allows a name to start with a digit.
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

/// Returns the vendors' edits that go at the top of the spec rather than into each device: those that every GPU has. On
/// a mixed host, containers on the GPUs with no edits are spared them, unless a copy in each device would make the spec
/// large enough to slow every start.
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

/// Adds a vendor's edit to `edits`. The engine applies a device's edits before any GPU is picked, so a hook that is for
/// only some of the candidates is wrapped in gpuslot's hook, which knows the lease. A startContainer hook cannot be
/// wrapped, since it runs inside the container, and nor can a poststop hook, since the lease has ended by then.
void add_edit(Json& edits, const Edit& edit, const Inventory& inventory, Selection candidates, const SpecFiles& files) {
  Json entry = parse_json(edit.json, "a vendor's edit");
  const std::string stage = text_member(entry, "hookName");
  if (edit.list == "hooks" && stage != "startContainer" && stage != "poststop") {
    std::erase_if(candidates, [&](std::size_t gpu) { return inventory.gpus[gpu].missing; });
    const std::size_t without_hook =
        std::erase_if(candidates, [&](std::size_t gpu) { return !contains(inventory.gpus[gpu].edits, edit); });
    if (without_hook > 0) {
      HookCall call{vendor_stage, mapped(candidates, [&](std::size_t gpu) { return inventory.gpus[gpu].id.str(); })};
      call.command = entry["args"].get<Strings>();
      call.command.insert(call.command.begin(), text_member(entry, "path"));
      entry["args"] = call.entry(files.hook)["args"];
      entry["path"] = files.hook;
    }
  }
  edits[edit.list].push_back(std::move(entry));
}

/// Returns a node's entry in the spec. An engine looks up a node that has no major and minor number, and fails if the
/// node has gone. So a node that the container can do without gets its numbers, but only if its name decides them,
/// because an engine trusts numbers even when they are stale.
Json node_json(const Node& node, bool needed) {
  if (needed || !contains(gpu_majors(), node.number.major)) return {{"path", node.path}};
  return {{"path", node.path}, {"type", "c"}, {"major", node.number.major}, {"minor", node.number.minor}};
}

/// What the top of the spec gives to a container, whichever of our names it asks for.
struct SharedPart {
  std::vector<Edit> edits;
  std::vector<Node> nodes;
  bool has_all_nodes = false;
  Environment lists;
};

/// Returns whether a container may be offered the nodes of GPUs that it cannot get. Where all GPUs are peers, a
/// container that lacks any of them is fenced or does not start. Elsewhere a container may do without a fence because
/// it was handed only its own nodes. With no precreate to take the extra nodes out, a rootless runtime would also mount
/// every one of them at each start.
bool may_offer_all_nodes(const Inventory& inventory, const Selection& present) {
  const auto is_peer = [&](std::size_t gpu) { return are_peers(inventory.gpus[present[0]], inventory.gpus[gpu]); };
  return inventory.settings.isolation == Isolation::fenced && inventory.settings.precreate &&
         std::ranges::all_of(present, is_peer);
}

/// Returns the nodes that all of these GPUs have in common.
std::vector<Node> common_nodes(const Inventory& inventory, const Selection& gpus) {
  std::vector<Node> nodes = container_nodes(inventory, gpus);
  for (const std::size_t gpu : gpus) {
    const std::vector<Node> its = container_nodes(inventory, {gpu});
    std::erase_if(nodes, [&](const Node& node) { return !contains(its, node); });
  }
  return nodes;
}

SharedPart shared_part(const Inventory& inventory, const Strings& requests) {
  const Selection present = without(inventory.offered(), [&](std::size_t gpu) { return inventory.gpus[gpu].missing; });
  const bool all = may_offer_all_nodes(inventory, present);
  return {shared_edits(inventory, requests),
          all ? container_nodes(inventory, present) : common_nodes(inventory, present), all, longest_lists(inventory)};
}

/// Returns the CDI device for one request. Together with the shared part, the device lists every node that the request
/// could end up with, so that the runtime itself writes the device rules, which then survive a reload of systemd.
Json device_json(const Inventory& inventory, const std::string& request, const SpecFiles& files,
                 const SharedPart& shared) {
  const Demand demand = resolve_widely(inventory, {request});
  const Selection candidates = demand.candidates(inventory);
  Json edits{{"env", Json::array()}};
  edits["hooks"] = hooks_json({"prestart", {request}}, files);
  for (const Edit& edit : edits_of(inventory, candidates)) {
    if (!contains(shared.edits, edit)) add_edit(edits, edit, inventory, candidates, files);
  }
  for (const auto& [name, value] : advance_variables(inventory, demand, shared.lists)) {
    edits["env"].push_back(fmt::format("{}={}", name, value));
  }
  if (!shared.has_all_nodes) {
    std::vector<Node> certain;
    if (demand.is_certain()) {
      for (const std::size_t gpu : candidates) {
        for (const Node& node : inventory.gpus[gpu].nodes()) certain.push_back(node);
      }
    }
    for (const Node& node : container_nodes(inventory, candidates)) {
      if (!contains(shared.nodes, node)) edits["deviceNodes"].push_back(node_json(node, contains(certain, node)));
    }
  }
  Json device{{"name", request}};
  device["containerEdits"] = std::move(edits);
  return device;
}

/// Moves the variables that every device has to the top of the spec. A list of indices has an entry for each of the
/// host's GPUs, so a copy in each device would make the spec grow with the square of their number.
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
  const Inventory inventory = as_in_spec(without_vfio(whole));
  if (inventory.slots.empty())
    throw Error("this host has no slots for containers, and a CDI spec needs at least one device. See: gpuslot list");
  const Json profile{
      {"hostPath", files.profile}, {"containerPath", paths::container_profile}, {"options", profile_mount_options()}};
  Json edits{{"mounts", Json::array({profile})}, {"hooks", hooks_json({"poststop"}, files)}};
  const Strings requests = offered_requests(inventory);
  const SharedPart shared = shared_part(inventory, requests);
  for (const Edit& edit : shared.edits) add_edit(edits, edit, inventory, inventory.offered(), files);
  for (const Node& node : shared.nodes) edits["deviceNodes"].push_back(node_json(node, false));
  Json devices;
  for (const auto& request : requests) devices.push_back(device_json(inventory, request, files, shared));
  move_common_variables(devices, edits);
  Json spec{{"cdiVersion", cdi_version}, {"kind", inventory.settings.kind}};
  spec["containerEdits"] = std::move(edits);
  spec["devices"] = std::move(devices);
  return spec;
}

std::string installed_spec(const Inventory& inventory, const SpecFiles& files) {
  // The spec has no indentation, since an engine parses all of it at each start.
  return without_vfio(inventory).slots.empty() ? "" : dump_json(cdi_spec(inventory, files));
}

}  // namespace gpuslot
