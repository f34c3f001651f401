// A slot's `cpus` and `memory`, set on a container's cgroup.
#pragma once

#include "inventory/inventory.hpp"

namespace gpuslot {

/// Within a container's own limits, which only ever get tighter. Throws Exit::never if they have no CPU in common.
Limits tighten(const Limits& slot, const Limits& own);

/// Throws, with the fix, if a controller is not delegated.
void apply_limits(pid_t container, const Limits& limits);

Strings controllers_needed(const Inventory& inventory);
/// How to delegate the controllers, for messages.
std::string controllers_fix(uid_t user);

}  // namespace gpuslot
