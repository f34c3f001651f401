// `unleased: deny`: which nodes the guard refuses, and whom it admits without a lease.
#pragma once

#include "inventory/inventory.hpp"

namespace gpuslot {

/// Whether a display is connected to its card. It wakes no card.
bool drives_a_display(const Gpu& gpu);

/// The nodes of the slots' GPUs, but for those that an excluded GPU or one with a display needs too.
std::vector<Node> guarded_nodes(const Inventory& inventory);

/// The cgroups of the vendors' daemons, of the schedulers, and of `unleased_except`, with no slash at either end.
Strings excepted_cgroups(const Inventory& inventory);

/// For root, under the operator's lock: raises, renews or lifts the guard, as the inventory says.
void apply_unleased(const Inventory& inventory);

/// For root, under the operator's lock. A cgroup that is made anew has a new id, so systemd has this run whenever one
/// of those services starts.
void admit_exceptions(const Inventory& inventory);

/// A scheduler's daemon asks for the scope of its jobs only when it runs. After the start of such a daemon's unit, this
/// waits for that scope, so that it can be admitted.
void await_schedulers_scope();

}  // namespace gpuslot
