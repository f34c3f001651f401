// Cgroups that systemd makes for us.
#pragma once

#include "inventory/inventory.hpp"

namespace gpuslot {

/// Returns whether this user may make cgroups below `cgroup`.
bool is_our_cgroup(const std::string& cgroup);
/// Returns the bus address of the systemd that would make a scope for this user, or "" if there is none.
std::string systemd_bus();
/// Asks the systemd of systemd_bus() for a new, delegated scope, and returns once the process `command` is in it.
void start_scope(const std::string& scope, pid_t command, const Limits& limits);

}  // namespace gpuslot
