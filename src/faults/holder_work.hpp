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

void to_json(Json& json, const HolderWork& value);
void from_json(const Json& json, HolderWork& value);

constexpr Duration time_to_read_work = std::chrono::seconds(10);

/// Of the holder and all that is inside it. It may hang, so it belongs in a child.
HolderWork read_holder_work(const Inventory& inventory, const Lease& lease, const Leases& live);

/// The same for the cards alone. A card that hangs costs ten seconds, and is then an obstacle.
WorkSigns read_work_of_cards(const Inventory& inventory, const Selection& gpus);

/// Whether it takes a vendor's library, which is slow to start.
bool work_takes_a_library(const Inventory& inventory, const Selection& gpus);

}  // namespace gpuslot
