#pragma once

#include "policy/condition.hpp"
#include "policy/lease.hpp"

namespace gpuslot {

/// One GPU, as the picker sees it.
struct Capacity {
  unsigned shares = 0;
  unsigned holders = 0;
  bool usable = true;  ///< false while offline, unhealthy, foreign or missing

  [[nodiscard]] bool has_room() const { return usable && holders < shares; }
};
using Capacities = std::vector<Capacity>;

/// The host with every GPU healthy and nothing leased.
Capacities idle_capacities(const Inventory& inventory);
/// The same with the leases counted in.
Capacities leased_capacities(const Inventory& inventory, const Leases& leases);
/// The same with the conditions counted in, as they are for a request with these needs.
Capacities capacities_for(const Needs& needs, Capacities capacities, const Conditions& conditions);

}  // namespace gpuslot
