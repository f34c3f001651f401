#include "leases/picker.hpp"

#include <algorithm>

#include "leases/placement.hpp"
#include "sys/lists.hpp"

namespace gpuslot {
namespace {

struct Share {
  std::vector<bool> taken;  ///< by GPU
  bool complete = true;
};

/// What the demand can have of the free GPUs, though it may not be enough.
Share share_for(const Inventory& inventory, Rooms rooms, const Demand& demand) {
  Share share{std::vector<bool>(rooms.size())};
  const auto take = [&](std::size_t gpu) {
    if (rooms[gpu].has_room()) {
      share.taken[gpu] = true;
    } else {
      share.complete = false;
    }
    rooms[gpu].usable = false;  // one request never gets a GPU twice
  };
  for (const std::size_t gpu : demand.gpus) take(gpu);
  for (const Pool& pool : demand.pools) {
    std::vector<std::size_t> slots = pool.slots;
    std::erase_if(slots, [&](std::size_t slot) {
      return !std::ranges::all_of(inventory.slots[slot].gpus, [&](std::size_t gpu) { return rooms[gpu].has_room(); });
    });
    // A pool that falls short takes even the free part of a slot, or requests by address could starve it.
    const bool enough = slots.size() >= pool.count;
    for (const std::size_t slot : enough ? best_slots(inventory, rooms, slots, pool.count) : pool.slots) {
      for (const std::size_t gpu : inventory.slots[slot].gpus) take(gpu);
    }
    share.complete = share.complete && enough;
  }
  return share;
}

}  // namespace

Rooms idle_rooms(const Inventory& inventory) {
  Rooms rooms(inventory.gpus.size());
  for (const Slot& slot : inventory.slots) {
    for (const std::size_t gpu : slot.gpus) rooms[gpu].shares = slot.shares;
  }
  return rooms;
}

std::optional<Selection> pick(const Inventory& inventory, Rooms rooms, const Demand& demand, const Earlier& earlier) {
  Rooms emptied = rooms;
  for (Room& room : emptied) room.holders = 0;
  Share share = share_for(inventory, rooms, demand);
  while (share.complete && earlier) {
    const auto waiter = earlier();
    if (!waiter) break;
    const Share theirs = share_for(inventory, rooms, *waiter);
    if (!contains(theirs.taken, true) || (!theirs.complete && !share_for(inventory, emptied, *waiter).complete))
      continue;
    for (std::size_t gpu = 0; gpu < rooms.size(); ++gpu) rooms[gpu].holders += theirs.taken[gpu] ? 1 : 0;
    share = share_for(inventory, rooms, demand);
  }
  if (!share.complete) return std::nullopt;
  Selection selection = inventory.offered();
  std::erase_if(selection, [&](std::size_t gpu) { return !share.taken[gpu]; });
  return selection;
}

}  // namespace gpuslot
