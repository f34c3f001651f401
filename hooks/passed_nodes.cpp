#include "hooks/passed_nodes.hpp"

#include <sys/sysmacros.h>

#include "inventory/access.hpp"
#include "inventory/request.hpp"
#include "leases/table.hpp"
#include "sys/file.hpp"
#include "sys/json_fields.hpp"
#include "sys/lists.hpp"
#include "sys/paths.hpp"

namespace gpuslot {
namespace {

/// Returns whether the test holds for a number or a string that follows this key anywhere in a JSON text.
template <typename Test>
bool has_value_where(std::string_view text, std::string_view key, const Test& test) {
  for (std::size_t at = text.find(key); at != std::string_view::npos; at = text.find(key, at + 1)) {
    const std::string_view rest =
        text.substr(std::min(text.find_first_not_of(": \t\n\"", at + key.size()), text.size()));
    if (test(rest.substr(0, rest.find_first_of("\",} \t\n")))) return true;
  }
  return false;
}

bool is_gpu_source(std::string_view source) {
  if (!source.starts_with("/dev/")) return false;
  if (std::ranges::any_of(gpu_directories(), [&](const std::string& path) { return is_within(source, path); }))
    return true;
  struct stat status {};
  return stat(std::string(source).c_str(), &status) == 0 && S_ISCHR(status.st_mode) &&
         contains(gpu_majors(), major(status.st_rdev));
}

void add_number(const Json& entry, std::vector<DeviceNumber>& numbers) {
  const Json& major_part = member(entry, "major");
  const Json& minor_part = member(entry, "minor");
  if (member(entry, "type") != "b" && major_part.is_number_unsigned() && minor_part.is_number_unsigned())
    numbers.push_back({major_part.get<unsigned>(), minor_part.get<unsigned>()});
}

/// Returns the GPUs whose nodes were passed. Partitions share their card's nodes, so such a node stands for all of the
/// card's partitions, unless one partition's own node was passed too.
Selection gpus_with_nodes(const Inventory& inventory, const PassedNodes& passed) {
  Selection named;
  std::vector<Node> explained;
  for (std::size_t index = 0; index < inventory.gpus.size(); ++index) {
    const Gpu& gpu = inventory.gpus[index];
    const std::vector<Node> nodes = gpu.nodes();
    const auto is_its_own = [&](const Node& node) {
      return passed.has(node) && contains(gpu.work_nodes(), node.number);
    };
    if (std::ranges::none_of(nodes, is_its_own)) continue;
    named.push_back(index);
    explained.insert(explained.end(), nodes.begin(), nodes.end());
  }
  const auto is_unexplained = [&](const Node& node) { return passed.has(node) && !contains(explained, node); };
  for (std::size_t index = 0; index < inventory.gpus.size(); ++index) {
    if (std::ranges::any_of(inventory.gpus[index].nodes(), is_unexplained)) named.push_back(index);
  }
  return named;
}

}  // namespace

bool may_pass_gpu_nodes(std::string_view config) {
  const auto is_gpu_major = [](std::string_view value) {
    return contains(gpu_majors(), parse_number<unsigned>(value).value_or(0));
  };
  return has_value_where(config, "\"major\"", is_gpu_major) || has_value_where(config, "\"source\"", is_gpu_source);
}

PassedNodes PassedNodes::parse(std::string_view config) {
  const auto keep_nodes = [](int depth, Json::parse_event_t event, const Json& value) {
    if (event != Json::parse_event_t::key) return true;
    return depth == 1 ? value == "mounts" || value == "linux" || value == "annotations" : value != "seccomp";
  };
  const Json json = Json::parse(config, keep_nodes, false);
  // --privileged lists or mounts each of the host's nodes, but unlike CDI it writes no device rule for a single node.
  const bool privileged = text_member(member(json, "annotations"), "io.podman.annotations.privileged") == "TRUE";
  PassedNodes passed;
  const Json& section = member(json, "linux");
  for (const Json& entry : privileged ? member(member(section, "resources"), "devices") : member(section, "devices")) {
    if (!privileged || member(entry, "allow") == true) add_number(entry, passed.numbers);
  }
  for (const Json& mount : member(json, "mounts")) {
    const std::string source = text_member(mount, "source");
    if (!is_gpu_source(source)) continue;
    const std::string path = real_path(source).value_or(source);
    if (!privileged || contains(gpu_directories(), path)) passed.paths.push_back(path);
  }
  return passed;
}

bool PassedNodes::may_have_a_gpu() const {
  return !paths.empty() ||
         std::ranges::any_of(numbers, [](const DeviceNumber& number) { return contains(gpu_majors(), number.major); });
}

bool PassedNodes::has(const Node& node) const {
  return contains(numbers, node.number) ||
         std::ranges::any_of(paths, [&](const std::string& path) { return is_within(node.path, path); });
}

HookCall call_for_nodes(const Inventory& inventory, const PassedNodes& passed) {
  const Selection named = gpus_with_nodes(inventory, passed);
  const Selection offered = without_vfio(inventory).offered();
  const Selection asked = without(offered, [&](std::size_t gpu) { return !contains(named, gpu); });
  // Inside a job, `all` means the job's own GPUs, which are all that /dev/dri gave it there before.
  const bool is_all = asked == offered && inventory.slots_of(asked).size() > 1;
  HookCall call{"prestart", is_all ? Strings{"all"} : requests_for(inventory, asked)};
  for (const std::size_t index : named) {
    if (contains(offered, index)) continue;
    const Gpu& gpu = inventory.gpus[index];
    for (const Node& node : own_and_control_nodes(gpu)) {
      if (passed.has(node) || contains(gpu.control, node)) add_once(call.kept, node.path);
    }
  }
  return call;
}

void add_request(Json& config, const HookCall& call, const std::string& hook_path, const std::string& profile) {
  config["hooks"]["prestart"].push_back(call.entry(hook_path));
  config["mounts"].push_back({{"destination", paths::container_profile},
                              {"type", "bind"},
                              {"source", profile},
                              {"options", profile_mount_options()}});
}

std::vector<Node> kept_nodes(const Inventory& inventory, const ContainerConfig& config) {
  if (config.kept.empty()) return {};
  return without(nodes_of_excluded_gpus(inventory),
                 [&](const Node& node) { return !contains(config.kept, node.path) || !config.is_handed(node); });
}

Selection visible_gpus(const Inventory& inventory, Selection leased, const ContainerConfig& config) {
  const auto kept = mapped(kept_nodes(inventory, config), [](const Node& node) { return node.number; });
  for (std::size_t gpu = 0; !kept.empty() && gpu < inventory.gpus.size(); ++gpu) {
    if (overlap(inventory.gpus[gpu].work_nodes(), kept)) leased.push_back(gpu);
  }
  return leased;
}

Environment container_variables(const Inventory& inventory, const Selection& leased, const ContainerConfig& config,
                                std::uint64_t vram) {
  Environment result = variables(inventory, leased, container_reach(inventory));
  if (vram != 0) result[vram_variable] = std::to_string(vram);
  const Selection visible = visible_gpus(inventory, leased, config);
  if (visible == leased) return result;
  for (const auto& [name, value] : selector_variables(inventory, leased, container_reach(inventory))) {
    if (value) result[name].reset();
  }
  for (const auto& [name, value] : selector_variables(inventory, visible, container_reach(inventory))) {
    if (value) result[name] = value;
  }
  return result;
}

}  // namespace gpuslot
