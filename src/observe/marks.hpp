// Offline and unhealthy marks. They name a GPU by its number, and so follow the card as its slot does.
#pragma once

#include "inventory/inventory.hpp"
#include "policy/condition.hpp"
#include "sys/clock.hpp"

namespace gpuslot {

struct Mark {
  unsigned number = 0;
  bool whole_card = false;  ///< set on a card that was not split, so it covers any partitions that come later
  State state = State::offline;
  std::string reason;
  Duration since = unix_time();
};

using Marks = std::vector<Mark>;

Selection marked_gpus(const Inventory& inventory, const Mark& mark);

/// The copy under /run, which a full disk cannot touch.
Marks load_marks();

/// Sets the mark of this state on each GPU, or with no reason clears it. Returns whether any GPU changed state.
/// For root, under the operator's lock.
bool change_marks(const Inventory& inventory, const Selection& gpus, State state,
                  const std::optional<std::string>& reason);

/// As change_marks. A full disk gives only a warning, as the mark holds until the boot all the same.
void mark_unhealthy(const Inventory& inventory, const Selection& gpus, const std::string& reason);
/// The reason of the first unhealthy mark on any of these GPUs.
std::optional<std::string> unhealthy_mark(const Inventory& inventory, const Selection& gpus);

/// For `setup`: after a boot, or damage to the published marks, publishes the stored marks.
void publish_marks();
/// For `setup`: stores the published marks, and sets space aside for the next change.
void store_marks();

}  // namespace gpuslot
