#include "policy/time_limits.hpp"

#include "policy/subset.hpp"

namespace gpuslot {

std::optional<Duration> limit_of_slots(const Inventory& inventory, const Selection& gpus) {
  std::optional<Duration> limit;
  for (const Slot* slot : inventory.slots_of(gpus)) limit = shorter_of(limit, slot->time_limit);
  return limit;
}

std::optional<Duration> longest_limit_of_slots(const Inventory& inventory, const Needs& needs, uid_t user) {
  const Demand demand = demand_of(inventory, needs, user);
  std::optional<Duration> limit = limit_of_slots(inventory, demand.gpus);
  for (const Pool& pool : demand.pools) {
    std::vector<Duration> limits;
    for (const std::size_t slot : pool.slots)
      limits.push_back(inventory.slots[slot].time_limit.value_or(Duration::max()));
    if (limits.size() < pool.count) continue;  // the service will say that the request can never be met
    std::ranges::sort(limits, std::greater());
    if (const Duration needed = limits.at(pool.count - 1); needed != Duration::max()) limit = shorter_of(limit, needed);
  }
  return limit;
}

std::optional<Duration> limit_for(const Inventory& inventory, const LeaseRequest& request, const Selection& gpus) {
  // A probe has a timeout of its own. A standby lease has no limit, since each of the worker's jobs gets the limit.
  if (request.holder.kind == HolderKind::probe || request.standby) return std::nullopt;
  return request.outranks_slots ? request.time_limit : shorter_of(request.time_limit, limit_of_slots(inventory, gpus));
}

}  // namespace gpuslot
