// The operator's command that mends a faulty card.
#pragma once

#include "inventory/inventory.hpp"

namespace gpuslot {

struct Recovery {
  Selection gpus;  ///< all of those cards
  bool succeeded = false;
  std::string text;
};

/// For root: runs health.recover on each of the slot's cards that is unhealthy, if nothing holds or uses any part
/// of that card and its pause since the last attempt is over. Nothing if there is no such command or card.
std::optional<Recovery> recover(const Inventory& inventory, const Slot& slot, bool at_once);

/// Under the operator's lock: these GPUs' next fault gets its attempt with no pause.
void forget_recoveries(const Inventory& inventory, const Selection& gpus);

}  // namespace gpuslot
