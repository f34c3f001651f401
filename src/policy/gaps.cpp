#include "policy/gaps.hpp"

#include <set>

#include "policy/picker.hpp"
#include "policy/time_limits.hpp"
#include "sys/lists.hpp"

namespace gpuslot {
namespace {

/// Returns the uptime at which the holders' time limits alone would let the waiter start. Other waiters could only make
/// that later. If a holder in the way has no limit, the waiter may start at any moment, so the result is the present.
Duration earliest_start(const Situation& situation, const Reservation& reservation) {
  std::vector<Duration> moments{situation.now};
  for (const Lease& lease : situation.leases) {
    if (lease.ends && *lease.ends > situation.now) moments.push_back(*lease.ends);
  }
  std::ranges::sort(moments);
  const auto must_wait = [&](Duration moment) {
    const Capacities left = leased_capacities(situation.inventory, situation.leases, moment);
    return !pick(situation.inventory, capacities_for(reservation.waiter->needs, left, situation.conditions),
                 reservation.demand);
  };
  const auto start = std::ranges::partition_point(moments, must_wait);
  return start == moments.end() ? situation.now : *start;
}

}  // namespace

bool may_have_gaps(const Situation& situation) {
  return situation.inventory.settings.queue.backfill &&
         std::ranges::any_of(situation.leases, [&](const Lease& each) { return each.ends > situation.now; });
}

void fill_gap(const Situation& situation, const LeaseRequest& request, const Demand& demand,
              const std::vector<Reservation>& reservations, const Capacities& taken, Turn& turn) {
  const Inventory& inventory = situation.inventory;
  std::map<std::size_t, Duration> gaps;  // for how long each reserved GPU is not needed
  for (const Reservation& reservation : reservations) {
    const Duration length = earliest_start(situation, reservation) - situation.now;
    for (const std::size_t gpu : reservation.gpus)
      gaps[gpu] = gaps.contains(gpu) ? std::min(gaps[gpu], length) : length;
  }
  const Capacities unreserved = leased_capacities(inventory, situation.leases);
  const auto pick_for = [&](const LeaseRequest& asking) {
    Capacities capacities = taken;
    for (const auto& [gpu, length] : gaps) {
      const auto limit = limit_for(inventory, asking, {gpu});
      if (limit && *limit <= length && length > Duration(0)) capacities[gpu] = unreserved[gpu];
    }
    return pick(inventory, capacities_for(request.needs, capacities, situation.conditions), demand);
  };

  turn.gpus = pick_for(request);
  if (turn.gpus) {
    Gap& gap = turn.gap.emplace(Gap{Duration::max()});
    for (const std::size_t gpu : *turn.gpus) {
      if (gaps.contains(gpu)) gap.end = std::min(gap.end, situation.now + gaps.at(gpu));
    }
    for (const Reservation& reservation : reservations) {
      if (overlap(reservation.gpus, *turn.gpus)) gap.waiters.push_back(reservation.waiter->id);
    }
    return;
  }
  std::set<Duration, std::greater<>> lengths;
  for (const auto& [gpu, length] : gaps) lengths.insert(length);
  const auto fits = [&](Duration limit) { return pick_for({.time_limit = limit}).has_value(); };
  if (const auto longest = std::ranges::find_if(lengths, fits); longest != lengths.end()) turn.longest_gap = *longest;
}

}  // namespace gpuslot
