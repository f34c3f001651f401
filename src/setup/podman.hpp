// The precreate hook cannot be named in a CDI spec; podman finds it in its hook folders.
#pragma once

#include <optional>

#include "sys/text.hpp"

namespace gpuslot {

constexpr const char* precreate_file = "gpuslot.json";

/// The hook folders that podman's containers.conf files add up to: the system's, and this user's if asked.
Strings podman_hook_folders(bool with_users_own);

/// Puts our file in the first of those folders that can take it; no containers.conf is changed.
/// With no hook, takes the file out again.
void register_precreate(const std::optional<std::string>& hook);

}  // namespace gpuslot
