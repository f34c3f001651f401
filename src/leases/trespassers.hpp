// Notes of the trespassers that have been seen during each lease. They let the holder learn of a trespasser that has
// gone again, and have each trespasser logged once. Only root adds a note.
#pragma once

#include "leases/foreign_process.hpp"

namespace gpuslot {

/// Returns the trespassers that have been noted for the lease. In the usual case, with no trespasser, this takes one
/// system call. Never throws.
ForeignProcesses noted_trespassers(const Lease& lease);
/// Notes a trespasser on the lease's GPUs. Returns whether this call was the first to note that process.
bool note_trespasser(const Lease& lease, const ForeignProcess& trespasser);
/// Removes the notes of the leases that have gone. Needs root.
void sweep_trespassers();

}  // namespace gpuslot
