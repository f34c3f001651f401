// Finding the other work on a slot. A probe that runs beside such work could fail on a sound card.
#pragma once

#include "observe/foreign.hpp"

namespace gpuslot {

/// Returns the holder's processes. Those of a lease inside it are left out, unless they descend from the holder or are
/// in its cgroup.
std::vector<pid_t> processes_of_holder(const Lease& lease);

struct LiveWork {
  bool of_others = false;  ///< another holder shares the slot, or the job around this one uses it
  std::vector<pid_t> own;  ///< the processes of this lease, or of one inside it, that have a GPU of the slot open
};

/// Finds the leased work on the slot, both of `lease` and of other holders. Only root may call this.
LiveWork find_live_work(const Inventory& inventory, const Slot& slot, const Lease& lease);

/// Root's search for foreign use, which is repeated again and again while a probe runs.
class ForeignWork {
 public:
  /// Searches these GPUs at once. at_first() returns the result.
  ForeignWork(const Inventory& inventory, const Selection& gpus);

  [[nodiscard]] const ForeignUse& at_first() const { return at_first_; }
  /// Returns whether a foreign process, other than those of this probe, is computing on the slot now.
  bool has_begun(const Slot& slot, const Lease& probe);

 private:
  ForeignUse search(const Selection& gpus);

  const Inventory& inventory_;
  UseSearch search_ = full_search();
  ForeignUse at_first_;
};

}  // namespace gpuslot
