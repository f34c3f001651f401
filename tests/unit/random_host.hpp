#pragma once

#include "hosts.hpp"
#include "policy/picker.hpp"
#include "property.hpp"

namespace gpuslot::testing {

/// Up to four cards of two architectures, some split or linked, in slots of one or two GPUs, some shared.
inline Inventory random_inventory() {
  Inventory inventory = inventory_of(cards(1 + below(4), [](Card& card, unsigned) {
    card.partitions = 1 + below(3);
    card.hive = below(3);
    card.numa = static_cast<int>(below(2));
    card.gfx = below(2) == 0 ? 90010 : 90402;
  }));
  if (inventory.slots.size() > 1 && below(3) == 0) {
    inventory.slots.front().gpus.push_back(inventory.slots.back().gpus[0]);
    inventory.slots.pop_back();
  }
  for (Slot& slot : inventory.slots) slot.shares = below(4) == 0 ? 2 : 1;
  return inventory;
}

/// One or two requests that an idle host can meet.
inline Strings random_requests(const Inventory& inventory) {
  const Strings names = offered_requests(inventory);
  const auto one = [&] { return below(2) == 0 ? "any" : names[below(names.size())]; };
  Strings requests{one(), one()};
  if (below(3) != 0 || !pick(inventory, idle_capacities(inventory), resolve(inventory, requests))) requests.pop_back();
  return requests;
}

}  // namespace gpuslot::testing
