// Requests for a process that is computing already. The process cannot be moved, so the lease must cover its GPUs.
#pragma once

#include "policy/lease.hpp"

namespace gpuslot {

/// Returns the requests of `needs`, rewritten to name the slots of the GPUs in use instead of a choice from their
/// pools. The process gets all of those slots, even if it asked for fewer. Throws Exit::never if no request could lead
/// to one of those slots.
Strings requests_around(const Inventory& inventory, const Needs& needs, pid_t process, const Selection& in_use);

/// Throws Exit::never if others hold a GPU that the process uses, since the process would go on trespassing while it
/// waited.
void require_room_for_own_work(const Inventory& inventory, const Leases& leases, const LeaseRequest& request);

}  // namespace gpuslot
