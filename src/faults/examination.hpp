#pragma once

#include "faults/probe.hpp"
#include "faults/protocol.hpp"

namespace gpuslot {

/// For root: examines the cards of a live lease, and marks the faulty ones.
/// Any member can write a lease, so it refuses one that claims a GPU which its owner cannot have got.
Verdict examine_holder(const Lease& lease, Examination examination, Probe::Role role);

/// For any member: the lease's slots that fail the quick checks or are marked unhealthy, as lines. Each is logged once.
Strings report_faults(const Inventory& inventory, const Lease& lease, Examination examination);

}  // namespace gpuslot
