// What else is at work on a slot. A probe beside that could fail on a sound card.
#pragma once

#include "policy/lease.hpp"

namespace gpuslot {

struct LiveWork {
  bool of_others = false;  ///< another holder shares the slot, or the job around this one uses it
  std::vector<pid_t> own;  ///< the processes of this lease, or of one inside it, that have a GPU of the slot open

  [[nodiscard]] bool is_there() const { return of_others || !own.empty(); }
};

/// For root.
LiveWork find_live_work(const Inventory& inventory, const Slot& slot, const Lease& lease);

}  // namespace gpuslot
