// Reading the signs that a holder is at work, and comparing two such readings.
#pragma once

#include "hardware/work.hpp"
#include "policy/actions.hpp"

namespace gpuslot {

/// What a holder's processes have done so far, whether or not on a GPU. Each counter is a sum over those processes.
struct Effort {
  std::uint64_t opens = 0;  ///< opens of the holder's GPU nodes, as its fences have counted them
  bool is_fenced = false;   ///< whether the holder has a fence, so that `opens` counts every open
  std::uint64_t page_faults_of_ended = 0;
  std::uint64_t ticks = 0;  ///< of CPU time
  std::uint64_t bytes = 0;  ///< read and written; only for a holder whose card has died
};

struct HolderWork {
  WorkSigns cards;  ///< the signs of all work on the holder's cards, whoever does it
  /// The signs that the holder's own processes may have used a GPU. This is set only where other holders share the
  /// cards. If it shows no activity, the work on the cards is somebody else's.
  std::optional<WorkSigns> own;
  std::optional<Effort> effort;  ///< set only where the cards' signs are not enough
};

void to_json(Json& json, const HolderWork& value);
void from_json(const Json& json, HolderWork& value);

/// Compares two readings of one holder, and returns a result with `kind` and `is_stalled` filled in. It does no I/O.
UseReading use_between(const HolderWork& before, const HolderWork& now);

/// Returns how long reading the signs of work on these GPUs may take.
Duration time_to_read_work(const Inventory& inventory, const Selection& gpus);

/// Reads the signs of work of the holder and of every lease inside it. The call may hang in a driver, so make it in a
/// child process. With `skips_cards`, which suits cards that have hung before, it reads only the processes.
HolderWork read_holder_work(const Inventory& inventory, const Lease& lease, const Leases& live, bool skips_cards);

/// Reads the signs of work of the cards alone, in a child process. If a card hangs, the call returns after
/// time_to_read_work, and reports the hang in `obstacle`.
WorkSigns read_work_of_cards(const Inventory& inventory, const Selection& gpus);

/// Returns whether reading the work on these GPUs needs a vendor's library, which is slow to start.
bool work_takes_a_library(const Inventory& inventory, const Selection& gpus);

}  // namespace gpuslot
