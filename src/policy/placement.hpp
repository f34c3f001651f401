#pragma once

#include "policy/capacity.hpp"

namespace gpuslot {

/// The best `count` of the free slots. In order of weight: the least shared; in one hive; on one NUMA node; leaving
/// whole hives, then whole partitioned cards, for larger requests; on the fewest cards; the tightest fit; the first.
std::vector<std::size_t> best_slots(const Inventory& inventory, const Capacities& capacities,
                                    const std::vector<std::size_t>& free, unsigned count);

}  // namespace gpuslot
