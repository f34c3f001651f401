// How much of its GPU's memory a holder uses.
#pragma once

#include "policy/lease.hpp"

namespace gpuslot {

/// By the ids of these holders, which share one GPU, and each with all that is inside it. It is empty if their use
/// cannot be read. It may hang, so it belongs in a child.
std::map<std::string, std::uint64_t> memory_of_holders(const Inventory& inventory, const Leases& holders,
                                                       const Leases& live);

/// The same for all that still run on this lease's GPU.
std::map<std::string, std::uint64_t> memory_of_sharers(const Inventory& inventory, const Lease& lease,
                                                       const Leases& live);

}  // namespace gpuslot
