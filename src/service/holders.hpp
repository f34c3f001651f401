// Looking at a holder's processes, signalling them and writing to them. Each of these runs in a child of the service.
#pragma once

#include "policy/actions.hpp"

namespace gpuslot {

/// Returns what a lease's main process has left behind.
Remains inspect_leftovers(const Inventory& inventory, const Lease& lease);

/// Sends the order's signal to a holder's processes, and returns what it found of them. A process is signalled only if
/// it is in the lease's own cgroup, or the lease's owner could signal it, or root has cancelled the lease.
Remains signal_holder(const Inventory& inventory, const action::Signal& order);

/// Writes a line to the standard error of a holder's main process, or else of its first leftover. The line is lost if
/// that file is out of reach or full. Waits for half a second at most.
void tell_holder(const Lease& lease, const std::string& message);

}  // namespace gpuslot
