// What the hooks read of the OCI state and configuration.
#pragma once

#include <sys/types.h>

#include "inventory/hook_call.hpp"
#include "sys/device.hpp"
#include "sys/text.hpp"

namespace gpuslot {

constexpr const char* hook_input = "the hook's input";

/// Reads the whole of standard input. A hook that leaves its input unread can make crun fail with a broken pipe.
std::string read_hook_input();

struct ContainerState {
  std::string id;
  pid_t pid = 0;
  std::string bundle;

  static ContainerState parse(std::string_view text);
};

struct DeviceRule {
  bool allow = false;
  std::optional<unsigned> major;
  std::optional<unsigned> minor;
};

/// Parses JSON of at most 100,000 values. The limit is there because a parsed value takes up to thirty times the memory
/// of its text.
Json parse_hook_json(std::string_view text, std::string_view source);
/// Returns whether an OCI configuration asks gpuslot for GPUs. It reads only the prestart hooks, so nothing else in the
/// configuration can make it fail.
bool asks_for_gpus(std::string_view config);

struct ContainerConfig {
  Strings requests;       ///< the requests of all gpuslot's prestart entries together
  unsigned entries = 0;   ///< the number of gpuslot's prestart entries
  std::string hook_path;  ///< the hook's path, as those entries spell it
  Strings kept;           ///< as in HookCall
  std::string job;
  std::string program;  ///< the first word of the container's command, without the directory
  bool from_podman = false;
  bool has_terminal = false;
  std::string root;
  bool own_dev = false;  ///< /dev is a tmpfs that the runtime makes
  bool user_namespace = false;
  Variables env;
  /// The variables of `env` as a list, in which a name comes twice if CDI has added a value for it.
  std::vector<std::pair<std::string, std::string>> env_entries;
  std::vector<DeviceNumber> devices;
  Strings mount_sources;
  std::vector<DeviceRule> rules;

  static ContainerConfig parse(const Json& config);
  static ContainerConfig load(const ContainerState& state);

  /// Returns whether the container is given this node, as a device or within a mount.
  [[nodiscard]] bool is_handed(const Node& node) const;
  /// Returns whether the runtime's own device rules let the container open this device.
  [[nodiscard]] bool may_open(const DeviceNumber& device) const;
};

bool is_our_hook(const Json& entry);
/// Returns whether `path` is `directory` or lies below it.
bool is_within(std::string_view path, std::string_view directory);

}  // namespace gpuslot
