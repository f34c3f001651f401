// How much of its GPU's memory a holder uses.
#pragma once

#include "policy/lease.hpp"

namespace gpuslot {

/// Returns the bytes that each of these holders uses, by lease id, including the use of the leases inside it. The
/// holders must share one GPU. The result is empty if their use cannot be read. The call may hang in a driver, so make
/// it in a child process.
std::map<std::string, std::uint64_t> memory_of_holders(const Inventory& inventory, const Leases& holders,
                                                       const Leases& live);

/// Calls memory_of_holders for all the holders that still run on a share of this lease's GPU.
std::map<std::string, std::uint64_t> memory_of_sharers(const Inventory& inventory, const Lease& lease,
                                                       const Leases& live);

}  // namespace gpuslot
