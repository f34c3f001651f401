#include "hooks/oci.hpp"

#include "leases/table.hpp"
#include "sys/error.hpp"
#include "sys/file.hpp"
#include "sys/json_fields.hpp"
#include "sys/lists.hpp"
#include "sys/process.hpp"

namespace gpuslot {
namespace {

constexpr std::size_t largest_input = 16 * mebibyte;

/// Returns the path of the container's bundle. With --userns keep-id, crun reports "/" as the bundle, so the path is
/// then taken from crun's own arguments.
std::string bundle_of(const ContainerState& state) {
  if (state.bundle != "/") return state.bundle;
  std::string bundle = option_value(command_line(getppid()), {"--bundle", "-b"});
  if (!bundle.starts_with('/')) throw Error("the runtime does not say where the container's bundle is");
  return bundle;
}

std::optional<unsigned> device_part(const Json& entry, const char* key) {
  const Json& value = member(entry, key);
  return value.is_number_unsigned() ? std::optional(value.get<unsigned>()) : std::nullopt;
}

void read_requests(const Json& hooks, ContainerConfig& config) {
  for (const Json& entry : member(hooks, "prestart")) {
    if (!is_our_hook(entry)) continue;
    const HookCall call = HookCall::parse(member(entry, "args").get<Strings>());
    if (call.stage == vendor_stage) continue;
    config.requests.insert(config.requests.end(), call.requests.begin(), call.requests.end());
    config.kept.insert(config.kept.end(), call.kept.begin(), call.kept.end());
    config.hook_path = text_member(entry, "path");
    ++config.entries;
  }
}

void read_devices(const Json& section, ContainerConfig& config) {
  for (const Json& device : member(section, "devices")) {
    config.devices.push_back({device_part(device, "major").value_or(0), device_part(device, "minor").value_or(0)});
  }
  for (const Json& rule : member(member(section, "resources"), "devices")) {
    if (text_member(rule, "type") == "b" || text_member(rule, "access") == "m") continue;
    config.rules.push_back({member(rule, "allow") == true, device_part(rule, "major"), device_part(rule, "minor")});
  }
}

}  // namespace

std::string read_hook_input() { return read_all(STDIN_FILENO, hook_input, largest_input); }

ContainerState ContainerState::parse(std::string_view text) {
  const Json json = parse_hook_json(text, hook_input);
  ContainerState state{.id = text_member(json, "id"), .bundle = text_member(json, "bundle")};
  if (state.id.empty() || state.id.size() > 1024 || !is_made_of(state.id, "_+-.")) {
    throw Error("the hook's input has no valid container 'id'");
  }
  const Json& pid = member(json, "pid");
  if (pid.is_number_unsigned() && std::in_range<pid_t>(pid.get<std::uint64_t>())) state.pid = pid;
  return state;
}

Json parse_hook_json(std::string_view text, std::string_view source) { return parse_json(text, source, 100000); }

bool asks_for_gpus(std::string_view config) {
  const auto keep_hooks = [](int depth, Json::parse_event_t event, const Json& value) {
    return depth != 1 || event != Json::parse_event_t::key || value == "hooks";
  };
  return config.find(hook_program) != std::string_view::npos &&
         !ContainerConfig::parse(Json::parse(config, keep_hooks)).requests.empty();
}

ContainerConfig ContainerConfig::parse(const Json& config) {
  ContainerConfig read;
  try {
    read_requests(member(config, "hooks"), read);
    read_devices(member(config, "linux"), read);
    if (const Json& words = member(member(config, "process"), "args"); words.is_array() && !words.empty())
      read.program = basename(words[0].get<std::string>()).substr(0, 256);
    for (const Json& entry : member(member(config, "process"), "env")) {
      const std::string& text = entry.get_ref<const std::string&>();
      const std::size_t equals = text.find('=');
      if (equals == std::string::npos) continue;
      const auto& [name, value] = read.env_entries.emplace_back(text.substr(0, equals), text.substr(equals + 1));
      read.env[name] = value;
    }
  } catch (const Json::exception& error) {
    throw Error(fmt::format("the container's configuration is malformed: {}", error.what()));
  }
  for (const Json& mount : member(config, "mounts")) {
    const std::string source = text_member(mount, "source");
    if (source.starts_with('/')) read.mount_sources.push_back(source);
    const std::string destination = text_member(mount, "destination");
    if (destination == "/dev" || destination == "/dev/") read.own_dev = text_member(mount, "type") == "tmpfs";
  }
  for (const Json& space : member(member(config, "linux"), "namespaces")) {
    read.user_namespace = read.user_namespace || text_member(space, "type") == "user";
  }
  read.job = text_member(member(config, "annotations"), job_annotation);
  read.from_podman = text_member(member(config, "annotations"), "io.container.manager") == "libpod";
  read.has_terminal = member(member(config, "process"), "terminal") == true;
  read.root = text_member(member(config, "root"), "path");
  return read;
}

ContainerConfig ContainerConfig::load(const ContainerState& state) {
  if (!state.bundle.starts_with('/')) throw Error("the hook's input has no valid 'bundle'");
  const std::string bundle = bundle_of(state);
  const std::string path = bundle + "/config.json";
  const std::string text = read_all(open_path(path, O_RDONLY).get(), path, largest_input);
  // The seccomp profile is most of the text, so it is cut out before parsing.
  ContainerConfig config = parse(parse_hook_json(without_nested_object(text, "seccomp"), quote(path)));
  if (!config.root.starts_with('/')) config.root = fmt::format("{}/{}", bundle, config.root);
  return config;
}

bool ContainerConfig::is_handed(const Node& node) const {
  return contains(devices, node.number) ||
         std::ranges::any_of(mount_sources, [&](const std::string& source) { return is_within(node.path, source); });
}

bool ContainerConfig::may_open(const DeviceNumber& device) const {
  bool allowed = rules.empty();
  for (const DeviceRule& rule : rules) {
    if (rule.major.value_or(device.major) == device.major && rule.minor.value_or(device.minor) == device.minor) {
      allowed = rule.allow;
    }
  }
  return allowed;
}

bool is_our_hook(const Json& entry) { return basename(text_member(entry, "path")) == hook_program; }

bool is_within(std::string_view path, std::string_view directory) {
  if (directory.ends_with('/')) directory.remove_suffix(1);
  return path.starts_with(directory) && (path.size() == directory.size() || path[directory.size()] == '/');
}

}  // namespace gpuslot
