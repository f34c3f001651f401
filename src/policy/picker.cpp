#include "policy/picker.hpp"

#include <algorithm>

#include "policy/placement.hpp"
#include "sys/lists.hpp"

namespace gpuslot {
namespace {

struct Share {
  std::vector<bool> taken;  ///< by GPU
  bool complete = true;
};

/// What the demand can have of the free GPUs, though it may not be enough.
Share share_for(const Inventory& inventory, Capacities capacities, const Demand& demand) {
  Share share{std::vector<bool>(capacities.size())};
  const auto take = [&](std::size_t gpu) {
    if (capacities[gpu].has_room()) {
      share.taken[gpu] = true;
    } else {
      share.complete = false;
    }
    capacities[gpu].usable = false;  // one request never gets a GPU twice
  };
  for (const std::size_t gpu : demand.gpus) take(gpu);
  for (const Pool& pool : demand.pools) {
    std::vector<std::size_t> slots = pool.slots;
    std::erase_if(slots, [&](std::size_t slot) {
      return !std::ranges::all_of(inventory.slots[slot].gpus,
                                  [&](std::size_t gpu) { return capacities[gpu].has_room(); });
    });
    // A pool that falls short takes even the free part of a slot, or requests by address could starve it.
    const bool enough = slots.size() >= pool.count;
    for (const std::size_t slot : enough ? best_slots(inventory, capacities, slots, pool.count) : pool.slots) {
      for (const std::size_t gpu : inventory.slots[slot].gpus) take(gpu);
    }
    share.complete = share.complete && enough;
  }
  return share;
}

Selection in_slot_order(const Inventory& inventory, const Share& share) {
  Selection selection = inventory.offered();
  std::erase_if(selection, [&](std::size_t gpu) { return !share.taken[gpu]; });
  return selection;
}

}  // namespace

std::optional<Selection> pick(const Inventory& inventory, const Capacities& capacities, const Demand& demand) {
  const Share share = share_for(inventory, capacities, demand);
  return share.complete ? std::optional(in_slot_order(inventory, share)) : std::nullopt;
}

bool only_holders_stand_in_the_way(const Inventory& inventory, Capacities capacities, const Demand& demand) {
  for (Capacity& capacity : capacities) capacity.holders = 0;
  return share_for(inventory, std::move(capacities), demand).complete;
}

Selection partial_pick(const Inventory& inventory, const Capacities& capacities, const Demand& demand) {
  return in_slot_order(inventory, share_for(inventory, capacities, demand));
}

}  // namespace gpuslot
