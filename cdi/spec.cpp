#include "cdi/spec.hpp"

#include <nlohmann/json.hpp>

#include "inventory/grant.hpp"
#include "inventory/hook_call.hpp"
#include "inventory/request.hpp"
#include "sys/error.hpp"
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

/// It lists every node that the request could end up with, so that the runtime itself writes the device rules, which
/// then survive a reload of systemd. The numbers are left out: engines would trust them even when stale.
Json device_json(const Inventory& inventory, const std::string& request, const SpecFiles& files) {
  const Demand demand = resolve(inventory, {request});
  const Selection candidates = demand.candidates(inventory);
  Json edits;
  for (const auto& [name, value] : advance_variables(inventory, candidates, demand.is_certain())) {
    edits["env"].push_back(std::string(name).append("=").append(value));
  }
  for (const Node& node : container_nodes(inventory, candidates)) edits["deviceNodes"].push_back({{"path", node.path}});
  edits["hooks"] = hooks_json({"prestart", {request}}, files);
  return {{"name", request}, {"containerEdits", edits}};
}

}  // namespace

Json cdi_spec(const Inventory& inventory, const SpecFiles& files) {
  if (inventory.slots.empty()) throw Error("this host has no slots, and a CDI spec needs at least one device");
  // Rootless runc refuses a read-only bind unless it repeats the flags of the file system that it comes from.
  const Json profile{{"hostPath", files.profile},
                     {"containerPath", paths::container_profile},
                     {"options", Strings{"bind", "ro", "nosuid", "nodev", "noexec"}}};
  return {{"cdiVersion", cdi_version},
          {"kind", inventory.settings.kind},
          {"containerEdits", {{"mounts", Json::array({profile})}, {"hooks", hooks_json({"poststop"}, files)}}},
          {"devices", mapped(offered_requests(inventory),
                             [&](const std::string& request) { return device_json(inventory, request, files); })}};
}

std::string installed_spec(const Inventory& inventory, const SpecFiles& files) {
  // Without indentation, as an engine parses all of it at each start.
  return inventory.slots.empty() ? "" : dump_json(cdi_spec(inventory, files));
}

}  // namespace gpuslot
