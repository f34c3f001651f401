// Which GPUs one request gets, with nobody else waiting.
#pragma once

#include "inventory/request.hpp"
#include "policy/capacity.hpp"

namespace gpuslot {

/// Returns the best GPUs that meet the whole demand now, in slot order, or nullopt if too few are free.
std::optional<Selection> pick(const Inventory& inventory, const Capacities& capacities, const Demand& demand);

/// Returns whether the demand could be met once the present holders have left.
bool only_holders_stand_in_the_way(const Inventory& inventory, Capacities capacities, const Demand& demand);

/// Returns the free GPUs that a demand would take, whether or not they are enough.
Selection partial_pick(const Inventory& inventory, const Capacities& capacities, const Demand& demand);

/// Returns the best `count` of the free slots. The criteria, the weightiest first, are: the least shared; in one hive;
/// on one NUMA node; leaving whole hives, then whole partitioned cards, for larger requests; on the fewest cards; the
/// tightest fit; the slots whose last holders passed, or else failed longest ago; the first in slot order.
std::vector<std::size_t> best_slots(const Inventory& inventory, const Capacities& capacities,
                                    const std::vector<std::size_t>& free, unsigned count);

}  // namespace gpuslot
