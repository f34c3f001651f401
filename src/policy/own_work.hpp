// A request for a process that is computing already. It cannot be moved, so the lease must come to it.
#pragma once

#include "policy/lease.hpp"

namespace gpuslot {

/// The same requests, with the slots of the GPUs in use named in the place of a choice from their pools. It gets all of
/// those slots, even if that is more than it asked for. Throws Exit::never if no request could lead to one of them.
Strings requests_around(const Inventory& inventory, const Needs& needs, pid_t process, const Selection& in_use);

/// Throws Exit::never if others hold a GPU that the process uses. To wait would be to go on trespassing.
void require_room_for_own_work(const Inventory& inventory, const Leases& leases, const LeaseRequest& request);

}  // namespace gpuslot
