// The trespassers that have been seen during each lease, so that its holder learns of one that has gone again, and
// each is logged once. Only root adds one.
#pragma once

#include "leases/foreign_process.hpp"

namespace gpuslot {

/// With none, as is the rule, this is one system call. It never throws.
ForeignProcesses noted_trespassers(const Lease& lease);
/// Returns whether this call was the first to note that process.
bool note_trespasser(const Lease& lease, const ForeignProcess& trespasser);
/// For root: removes those of the leases that have gone.
void sweep_trespassers();

}  // namespace gpuslot
