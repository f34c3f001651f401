// The arguments of gpuslot's hooks. They are a container's only way to ask for a GPU, and nothing in an image can add
// to them.
#pragma once

#include "sys/json.hpp"
#include "sys/text.hpp"

namespace gpuslot {

constexpr const char* hook_program = "gpuslot-hook";

/// The word that stands in the place of a stage to run a vendor's hook. That hook runs only if the container has one of
/// the GPUs that it is for.
constexpr const char* vendor_stage = "vendor";

/// gpuslot-hook precreate [--unleased deny --profile FILE]
/// gpuslot-hook prestart|poststop [--lease ID] [--gpu REQUEST]... [--keep NODE]...
/// gpuslot-hook vendor [--gpu ADDRESS]... -- PATH [ARG0 ARG...]
struct HookCall {
  std::string stage;
  Strings requests;
  std::string lease;  ///< the id of the lease that precreate took
  Strings kept;       ///< nodes of excluded GPUs, which the container has beside its lease
  bool deny_unleased = false;
  std::string profile;  ///< the profile to mount in a container that gets it from none of gpuslot's CDI devices
  Strings command;      ///< the vendor's hook: its path, and then its whole argument list

  /// Parses a whole argument list, the program's name first. Throws Exit::usage.
  static HookCall parse(const Strings& arguments);
  /// Returns the call as an OCI hook, with path, args and env.
  [[nodiscard]] Json entry(const std::string& path) const;
};

/// Returns the options for the profile's bind mount. Rootless runc refuses a read-only bind mount unless the options
/// repeat the flags of the source's file system.
Strings profile_mount_options();

}  // namespace gpuslot
