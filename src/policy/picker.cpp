#include "policy/picker.hpp"

#include <algorithm>

#include "sys/lists.hpp"

namespace gpuslot {
namespace {

struct Share {
  std::vector<bool> taken;  ///< by GPU
  bool complete = true;
};

bool is_free(const Inventory& inventory, const Capacities& capacities, std::size_t slot) {
  return std::ranges::all_of(inventory.slots[slot].gpus, [&](std::size_t gpu) { return capacities[gpu].has_room(); });
}

/// Returns whether two of the pools have only some of their slots in common. Otherwise it is right simply to serve the
/// smallest pool first.
bool pools_cross(const std::vector<Pool>& pools) {
  for (auto small = pools.begin(); small != pools.end(); ++small) {
    for (auto large = small + 1; large != pools.end(); ++large) {
      const bool meet = overlap(small->slots, large->slots);
      if (meet && !std::ranges::includes(large->slots, small->slots)) return true;
    }
  }
  return false;
}

/// Gives as many free slots as can be to pools that cross, by moving slots from pool to pool: a bipartite matching.
class Matching {
 public:
  Matching(const Inventory& inventory, const Capacities& capacities, const std::vector<Pool>& pools)
      : pools_(pools), owners_(inventory.slots.size(), nullptr) {
    for (const Pool& pool : pools) {
      for (unsigned wanted = 0; wanted < pool.count; ++wanted) {
        open_.clear();
        for (std::size_t slot = 0; slot < owners_.size(); ++slot) open_.push_back(is_free(inventory, capacities, slot));
        if (!find_slot(pool)) break;
      }
    }
  }

  /// Returns the pools, each cut down to the slots that it was given. A pool that was given too few also keeps its
  /// slots that no other pool was given.
  [[nodiscard]] std::vector<Pool> pools() const {
    return mapped(pools_, [&](const Pool& pool) {
      const bool enough = std::ranges::count(owners_, &pool) == pool.count;
      Pool own = pool;
      std::erase_if(own.slots,
                    [&](std::size_t slot) { return owners_[slot] != &pool && (enough || owners_[slot] != nullptr); });
      return own;
    });
  }

 private:
  /// Gives the pool one more slot, if need be from another pool that can have a different one. Returns whether it
  /// could.
  bool find_slot(const Pool& pool) {
    for (const std::size_t slot : pool.slots) {
      if (!open_[slot] || owners_[slot] == &pool) continue;
      open_[slot] = false;
      if (owners_[slot] != nullptr && !find_slot(*owners_[slot])) continue;
      owners_[slot] = &pool;
      return true;
    }
    return false;
  }

  const std::vector<Pool>& pools_;
  std::vector<const Pool*> owners_;  ///< by slot
  std::vector<bool> open_;           ///< by slot: free, and not yet tried in this search
};

/// Returns the best `count` of the free slots, with as few slices as possible.
std::vector<std::size_t> whole_cards_first(const Inventory& inventory, const Capacities& capacities,
                                           const std::vector<std::size_t>& free, unsigned count) {
  std::vector<std::size_t> whole;
  std::vector<std::size_t> slices;
  for (const std::size_t slot : free) {
    if (inventory.is_slice(inventory.slots[slot])) {
      slices.push_back(slot);
    } else {
      whole.push_back(slot);
    }
  }
  if (whole.size() >= count) return best_slots(inventory, capacities, whole, count);
  std::ranges::copy(best_slots(inventory, capacities, slices, count - static_cast<unsigned>(whole.size())),
                    std::back_inserter(whole));
  return whole;
}

/// Picks a GPU to share by memory: the fullest that has room, or else the smallest. Holders are packed like this so
/// that whole cards stay free.
Share share_by_memory(const Inventory& inventory, const Capacities& capacities, const Demand& demand) {
  const Selection open = without(demand.candidates(inventory),
                                 [&](std::size_t gpu) { return !capacities[gpu].has_room_for(demand.vram); });
  const auto cost = [&](std::size_t gpu) {
    const Sharing& sharing = capacities[gpu].sharing;
    return std::tuple(sharing.holders == 0, sharing.most_holders == 1, sharing.room - sharing.promised,
                      capacities[gpu].last_failure);
  };
  Share share{std::vector<bool>(capacities.size()), !open.empty()};
  if (share.complete) share.taken[*std::ranges::min_element(open, {}, cost)] = true;
  return share;
}

/// Returns the free GPUs that the demand can have, which may not be enough.
Share share_for(const Inventory& inventory, Capacities capacities, const Demand& demand) {
  if (demand.vram != 0) return share_by_memory(inventory, capacities, demand);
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
  std::vector<Pool> matched;
  if (pools_cross(demand.pools)) matched = Matching(inventory, capacities, demand.pools).pools();
  const std::vector<Pool>& pools = matched.empty() ? demand.pools : matched;
  for (const Pool& pool : pools) {
    std::vector<std::size_t> slots =
        without(pool.slots, [&](std::size_t slot) { return !is_free(inventory, capacities, slot); });
    // A pool that falls short takes even the free part of a slot. Otherwise requests by address could starve the pool.
    const bool enough = slots.size() >= pool.count;
    const auto chosen = enough ? whole_cards_first(inventory, capacities, slots, pool.count) : pool.slots;
    for (const std::size_t slot : chosen) {
      for (const std::size_t gpu : inventory.slots[slot].gpus) take(gpu);
    }
    share.complete = share.complete && enough;
  }
  return share;
}

Selection in_slot_order(const Inventory& inventory, const Share& share) {
  return without(inventory.offered(), [&](std::size_t gpu) { return !share.taken[gpu]; });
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
