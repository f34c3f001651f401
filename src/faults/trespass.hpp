// Foreign use of a GPU that someone holds. It makes that holder's failure the host's fault, and never the card's.
#pragma once

#include "observe/foreign.hpp"

namespace gpuslot {

struct Trespass {
  Lease lease;
  ForeignProcess trespasser;  ///< with those of the lease's GPUs that it uses
  bool is_logged = true;      ///< a job and all that is inside it are one holder, and get one event
};

/// One for each lease and process. It leaves out a process that may be a holder's, or that has its GPU from the
/// holder's scheduler: a failure must not be excused on a guess.
std::vector<Trespass> trespasses_in(const Inventory& inventory, const ForeignUse& use);

/// For root: notes it for its holder, and logs it unless that has been done. For any other user it does nothing.
void note_trespass(const Inventory& inventory, const Trespass& trespass);

/// Searches these GPUs, and returns the trespasses. For root it notes those, and logs the use of the GPUs that are
/// free.
std::vector<Trespass> look_for_foreign_use(const Inventory& inventory, const Selection& gpus,
                                           const UseSearch& search = full_search());

/// Notes these, and returns all that have been seen during the lease.
ForeignProcesses trespassers_of(const Inventory& inventory, const Lease& lease, const std::vector<Trespass>& found);

}  // namespace gpuslot
