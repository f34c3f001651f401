// `unleased: deny`: which nodes the guard refuses, and whom it admits without a lease.
#pragma once

#include "inventory/inventory.hpp"

namespace gpuslot {

/// Returns whether a display is connected to the GPU's card. It wakes no card.
bool drives_a_display(const Gpu& gpu);

/// Returns the nodes of the slots' GPUs, except those that an excluded GPU or a GPU with a display needs too.
std::vector<Node> guarded_nodes(const Inventory& inventory);

/// Returns the cgroups of the vendors' daemons, of the schedulers, and of `unleased_except`, with no slash at either
/// end.
Strings excepted_cgroups(const Inventory& inventory);

/// Raises, renews or lifts the guard, as the inventory says. The caller must be root, and hold the operator's lock.
void apply_unleased(const Inventory& inventory);

/// Has the guard admit the excepted cgroups. A cgroup that is made anew has a new id, so systemd runs this whenever the
/// service of such a cgroup starts. The caller must be root, and hold the operator's lock.
void admit_exceptions(const Inventory& inventory);

/// Waits, after the start of the unit of a scheduler's daemon, for the scope of that scheduler's jobs, so that the
/// scope can be admitted. The daemon asks systemd for the scope only once it runs.
void await_schedulers_scope();

}  // namespace gpuslot
