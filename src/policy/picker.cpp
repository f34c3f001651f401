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

/// Serving the smallest pool first is right unless two have only some of their slots in common.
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

  /// The same pools, each cut down to the slots that it has got. One that has too few keeps those that no other has.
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

/// The best `count` of the free slots, with no more slices than it takes.
std::vector<std::size_t> whole_cards_first(const Inventory& inventory, const Capacities& capacities,
                                           const std::vector<std::size_t>& free, unsigned count) {
  std::vector<std::size_t> whole;
  std::vector<std::size_t> slices;
  for (const std::size_t slot : free) (inventory.is_slice(inventory.slots[slot]) ? slices : whole).push_back(slot);
  if (whole.size() >= count) return best_slots(inventory, capacities, whole, count);
  std::ranges::copy(best_slots(inventory, capacities, slices, count - static_cast<unsigned>(whole.size())),
                    std::back_inserter(whole));
  return whole;
}

/// Holders are packed, so that whole cards stay free: the fullest GPU that has room, or else the smallest.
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

/// What the demand can have of the free GPUs, though it may not be enough.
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
  const auto matched =
      pools_cross(demand.pools) ? Matching(inventory, capacities, demand.pools).pools() : std::vector<Pool>{};
  for (const Pool& pool : matched.empty() ? demand.pools : matched) {
    std::vector<std::size_t> slots =
        without(pool.slots, [&](std::size_t slot) { return !is_free(inventory, capacities, slot); });
    // A pool that falls short takes even the free part of a slot, or requests by address could starve it.
    const bool enough = slots.size() >= pool.count;
    for (const std::size_t slot : enough ? whole_cards_first(inventory, capacities, slots, pool.count) : pool.slots) {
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
