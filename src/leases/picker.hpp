// Who gets which GPUs. Pure functions.
#pragma once

#include <span>

#include "inventory/request.hpp"

namespace gpuslot {

/// One GPU, as the picker sees it.
struct Room {
  unsigned shares = 0;
  unsigned holders = 0;
  bool usable = true;  ///< false while offline, unhealthy, foreign or missing

  [[nodiscard]] bool has_room() const { return usable && holders < shares; }
};
using Rooms = std::vector<Room>;

/// The host with every GPU healthy and nothing leased.
Rooms idle_rooms(const Inventory& inventory);

/// The best GPUs that meet the whole demand now, in slot order. The demands in `earlier` are served first, in order.
/// One of those that has to wait keeps what it could already have from all after it, so it cannot be starved; unless
/// it is waiting for a GPU that is not usable, which no holder's leaving would help.
std::optional<Selection> pick(const Inventory& inventory, Rooms rooms, const Demand& demand,
                              std::span<const Demand> earlier = {});

}  // namespace gpuslot
