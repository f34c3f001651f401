// Cgroups that systemd makes for us.
#pragma once

#include "inventory/inventory.hpp"

namespace gpuslot {

/// Whether we may make cgroups below it.
bool is_our_cgroup(const std::string& cgroup);
/// The address of the bus of the systemd that would make a scope for this user; "" if there is none.
std::string systemd_bus();
/// Returns once the process is in a new, delegated scope of that systemd.
void start_scope(const std::string& scope, pid_t command, const Limits& limits);

}  // namespace gpuslot
