// The signs that a holder is at work, and what two looks at them say.
#pragma once

#include "hardware/work.hpp"
#include "policy/actions.hpp"

namespace gpuslot {

/// What a holder's processes have done so far, whether or not on a GPU. Each is a sum over those processes.
struct Effort {
  std::uint64_t opens = 0;  ///< of its GPUs' nodes, as its fences have counted them
  bool is_fenced = false;   ///< so that they count every open
  std::uint64_t page_faults_of_ended = 0;
  std::uint64_t ticks = 0;  ///< of CPU time
  std::uint64_t bytes = 0;  ///< read and written; only for a holder whose card has died
};

struct HolderWork {
  WorkSigns cards;  ///< of all work on them, whoever's it is
  /// Where others have the same cards: the signs that its processes may have been at one. With none, that work is
  /// not theirs.
  std::optional<WorkSigns> own;
  std::optional<Effort> effort;  ///< where the cards' signs are not enough
};

void to_json(Json& json, const HolderWork& value);
void from_json(const Json& json, HolderWork& value);

/// Fills in `kind` and `is_stalled`. It does no I/O.
UseReading use_between(const HolderWork& before, const HolderWork& now);

/// How long a look at the work on these GPUs may take.
Duration time_to_read_work(const Inventory& inventory, const Selection& gpus);

/// Of the holder and all that is inside it. It may hang, so it belongs in a child. With `skips_cards`, as for cards
/// that have hung before, it looks only at the processes.
HolderWork read_holder_work(const Inventory& inventory, const Lease& lease, const Leases& live, bool skips_cards);

/// The same for the cards alone. A card that hangs costs time_to_read_work, and is then an obstacle.
WorkSigns read_work_of_cards(const Inventory& inventory, const Selection& gpus);

/// Whether it takes a vendor's library, which is slow to start.
bool work_takes_a_library(const Inventory& inventory, const Selection& gpus);

}  // namespace gpuslot
