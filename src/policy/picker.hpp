// Which GPUs one request gets, with nobody else waiting.
#pragma once

#include "inventory/request.hpp"
#include "policy/capacity.hpp"

namespace gpuslot {

/// The best GPUs that meet the whole demand now, in slot order.
std::optional<Selection> pick(const Inventory& inventory, const Capacities& capacities, const Demand& demand);

/// Whether the demand could be met once the present holders have left.
bool only_holders_stand_in_the_way(const Inventory& inventory, Capacities capacities, const Demand& demand);

/// The free GPUs that a demand would take, whether or not they are enough.
Selection partial_pick(const Inventory& inventory, const Capacities& capacities, const Demand& demand);

/// The best `count` of the free slots. In order of weight: the least shared; in one hive; on one NUMA node; leaving
/// whole hives, then whole partitioned cards, for larger requests; on the fewest cards; the tightest fit; those whose
/// last holders passed, or else failed longest ago; the first.
std::vector<std::size_t> best_slots(const Inventory& inventory, const Capacities& capacities,
                                    const std::vector<std::size_t>& free, unsigned count);

}  // namespace gpuslot
