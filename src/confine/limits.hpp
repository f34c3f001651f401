// A slot's `cpus` and `memory`, set on a container's cgroup.
#pragma once

#include "inventory/inventory.hpp"

namespace gpuslot {

/// Returns the slot's limits narrowed to a container's own, so that the container's only ever get tighter. Throws
/// Exit::never if the two have no CPU in common.
Limits tighten(const Limits& slot, const Limits& own);

/// Sets the limits on a container's cgroup. Throws, with the fix, if a controller is not delegated.
void apply_limits(pid_t container, const Limits& limits);

Strings controllers_needed(const Inventory& inventory);
/// Returns the shell command that delegates the controllers to a user, for messages.
std::string controllers_fix(uid_t user);

}  // namespace gpuslot
