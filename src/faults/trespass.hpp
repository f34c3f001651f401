// Foreign use of a GPU that someone holds. After a trespass, the holder's failure counts as the host's fault, and never
// as the card's.
#pragma once

#include "observe/foreign.hpp"

namespace gpuslot {

struct Trespass {
  Lease lease;
  ForeignProcess trespasser;  ///< lists only those of the lease's GPUs that the process uses
  /// Whether this trespass gets an event. A job and all that is inside it are one holder, and get only one.
  bool is_logged = true;
};

/// Returns a trespass for each pair of a lease and a foreign process on its GPUs. A process is left out if it may be a
/// holder's, or has its GPU from the holder's scheduler, since a failure must not be excused on a guess.
std::vector<Trespass> trespasses_in(const Inventory& inventory, const ForeignUse& use);

/// Notes the trespass for its holder, and logs the trespass if it is new. Does nothing unless the caller is root.
void note_trespass(const Inventory& inventory, const Trespass& trespass);

/// Searches these GPUs, and returns the trespasses. If the caller is root, it also notes the trespasses, and logs the
/// foreign use of the free GPUs.
std::vector<Trespass> look_for_foreign_use(const Inventory& inventory, const Selection& gpus,
                                           const UseSearch& search = full_search());

/// Notes the trespasses in `found`, and returns all the trespassers that have been seen during the lease.
ForeignProcesses trespassers_of(const Inventory& inventory, const Lease& lease, const std::vector<Trespass>& found);

}  // namespace gpuslot
