// Behind a fence, drivers hide the other GPUs from discovery too, and a probe would fail on them.
#pragma once

#include "inventory/inventory.hpp"

namespace gpuslot {

/// The stored inventory, if a device cgroup or the guard keeps this process from a GPU that it has.
std::optional<Inventory> inventory_behind_fence();
/// For a command that has to see every GPU itself.
void require_no_fence(const std::string& command);
/// The same for root, which first moves this process up and out of the cgroup that hides them.
void leave_fence(const std::string& command);

}  // namespace gpuslot
