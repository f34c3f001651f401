// Who gets which GPUs. Pure functions.
#pragma once

#include <functional>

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

/// Gives the demands that arrived earlier, one at each call and in order, then nothing.
using Earlier = std::function<std::optional<Demand>()>;

/// The best GPUs that meet the whole demand now, in slot order. Earlier demands are served first. One of those that
/// has to wait keeps what it could already have from all after it, so it cannot be starved; unless it is waiting for
/// a GPU that is not usable, which no holder's leaving would help. No more of them are asked for than it takes to know.
std::optional<Selection> pick(const Inventory& inventory, Rooms rooms, const Demand& demand,
                              const Earlier& earlier = {});

}  // namespace gpuslot
