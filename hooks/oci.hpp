// What the hooks read of the OCI state and configuration.
#pragma once

#include <sys/types.h>

#include "inventory/hook_call.hpp"
#include "sys/device.hpp"
#include "sys/text.hpp"

namespace gpuslot {

constexpr const char* hook_input = "the hook's input";

/// All of it: a hook that leaves its input unread can fail crun with a broken pipe.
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

/// A parsed value takes up to thirty times the memory of its text, so there may be only 100,000.
Json parse_hook_json(std::string_view text, std::string_view source);
/// It reads the prestart hooks alone, so nothing else in a configuration can make it fail.
bool asks_for_gpus(std::string_view config);

struct ContainerConfig {
  Strings requests;       ///< of all our prestart entries together
  unsigned entries = 0;   ///< how many of those there are
  std::string hook_path;  ///< as they spell it
  Strings kept;           ///< as in HookCall
  std::string job;
  std::string program;  ///< the first word of its command, without the directory
  bool from_podman = false;
  bool has_terminal = false;
  std::string root;
  bool own_dev = false;  ///< /dev is a tmpfs that the runtime makes
  bool user_namespace = false;
  Variables env;
  std::vector<std::pair<std::string, std::string>> env_entries;  ///< a name comes twice where CDI has added to it
  std::vector<DeviceNumber> devices;
  Strings mount_sources;
  std::vector<DeviceRule> rules;

  static ContainerConfig parse(const Json& config);
  static ContainerConfig load(const ContainerState& state);

  /// As a device, or within a mount.
  [[nodiscard]] bool is_handed(const Node& node) const;
  /// By the runtime's own device rules.
  [[nodiscard]] bool may_open(const DeviceNumber& device) const;
};

bool is_our_hook(const Json& entry);
/// Whether `path` is `directory` or lies below it.
bool is_within(std::string_view path, std::string_view directory);

}  // namespace gpuslot
