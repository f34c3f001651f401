// What else is at work on a slot. A probe beside that could fail on a sound card.
#pragma once

#include "observe/foreign.hpp"

namespace gpuslot {

/// Without those of the leases inside it that are no descendants.
std::vector<pid_t> processes_of_holder(const Lease& lease);

struct LiveWork {
  bool of_others = false;  ///< another holder shares the slot, or the job around this one uses it
  std::vector<pid_t> own;  ///< the processes of this lease, or of one inside it, that have a GPU of the slot open
};

/// For root.
LiveWork find_live_work(const Inventory& inventory, const Slot& slot, const Lease& lease);

/// For root: the work of processes with no lease, which is looked for again and again while a probe runs.
class ForeignWork {
 public:
  /// It searches these GPUs at once.
  ForeignWork(const Inventory& inventory, const Selection& gpus);

  [[nodiscard]] const ForeignUse& at_first() const { return at_first_; }
  /// Whether there is compute work on the slot now, beside that of this probe.
  bool has_begun(const Slot& slot, const Lease& probe);

 private:
  ForeignUse search(const Selection& gpus);

  const Inventory& inventory_;
  UseSearch search_ = full_search();
  ForeignUse at_first_;
};

}  // namespace gpuslot
