// For commands that must see every GPU. Behind a fence, drivers hide the other GPUs from discovery too, and a probe
// would fail on those GPUs.
#pragma once

#include "inventory/inventory.hpp"

namespace gpuslot {

/// Returns the stored inventory if a device cgroup or the guard keeps this process from one of its GPUs, and otherwise
/// nullopt.
std::optional<Inventory> inventory_behind_fence();
/// Throws, with the fix, if a fence or the guard hides a GPU from this process. `command` is named in the fix.
void require_no_fence(const std::string& command);
/// Moves this process up and out of any cgroup that hides GPUs, and then calls require_no_fence. Only root may call
/// this.
void leave_fence(const std::string& command);

}  // namespace gpuslot
