// The signs that a holder's GPUs are at work.
#pragma once

#include "hardware/work.hpp"
#include "policy/lease.hpp"

namespace gpuslot {

struct HolderWork {
  WorkSigns cards;  ///< of all work on them, whoever's it is
  /// Where others have the same cards: the signs that its processes may have been at one. With none, that work is
  /// not theirs.
  std::optional<WorkSigns> own;
};

/// Of the holder and all that is inside it. A card that hangs costs ten seconds, and is then an obstacle.
HolderWork read_holder_work(const Inventory& inventory, const Lease& lease, const Leases& live);

/// The same for the cards alone, and by this process's own rights.
WorkSigns read_work_of_cards(const Inventory& inventory, const Selection& gpus);

/// Whether it takes a vendor's library, which is slow to start.
bool work_takes_a_library(const Inventory& inventory, const Selection& gpus);
/// Whether this process has to leave that to the health service: the hook loads none, and the guard keeps it from the
/// cards.
bool work_takes_the_service(const Inventory& inventory, const Selection& gpus);

}  // namespace gpuslot
