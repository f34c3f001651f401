// The arguments of our hooks. They are the only way to ask for a GPU: nothing in an image can add to them.
#pragma once

#include "sys/json.hpp"
#include "sys/text.hpp"

namespace gpuslot {

constexpr const char* hook_program = "gpuslot-hook";

/// In the place of a stage: runs a vendor's hook, if the container has one of the GPUs that it is for.
constexpr const char* vendor_stage = "vendor";

/// gpuslot-hook precreate [--unleased deny --profile FILE]
/// gpuslot-hook prestart|poststop [--lease ID] [--gpu REQUEST]... [--keep NODE]...
/// gpuslot-hook vendor [--gpu ADDRESS]... -- PATH [ARG0 ARG...]
struct HookCall {
  std::string stage;
  Strings requests;
  std::string lease;  ///< the one that precreate took
  Strings kept;       ///< nodes of excluded GPUs, which the container has beside its lease
  bool deny_unleased = false;
  std::string profile;  ///< for a container that no CDI device of ours has given it to
  Strings command;      ///< the vendor's hook: its path, and then its whole argument list

  /// From a whole argument list, the program's name first. Throws Exit::usage.
  static HookCall parse(const Strings& arguments);
  /// As an OCI hook: path, args and env.
  [[nodiscard]] Json entry(const std::string& path) const;
};

/// Rootless runc refuses a read-only bind unless it repeats the flags of the file system that it comes from.
Strings profile_mount_options();

}  // namespace gpuslot
