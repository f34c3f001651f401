#include "policy/wanted.hpp"

#include "policy/decide.hpp"
#include "policy/subset.hpp"
#include "policy/tree.hpp"
#include "sys/lists.hpp"

namespace gpuslot {
namespace {

/// Returns the leases that are left once `ended` and the leases inside them have gone. A worker gives its GPU back
/// after each job, so its standby lease goes with that job.
Leases left_after(const Leases& leases, const Leases& ended) {
  return without(leases, [&](const Lease& lease) {
    return std::ranges::any_of(ended, [&](const Lease& gone) {
      return lease.id == gone.id || is_inside(lease, gone, leases) || (lease.standby && is_inside(gone, lease, leases));
    });
  });
}

/// Returns the leases of `idle` that hold a slot which has an idle limit, and which this waiter could have.
Leases in_the_way_of(const Inventory& inventory, const Waiter& waiter, const Leases& idle) {
  const auto demand = if_possible([&] { return demand_of(inventory, waiter.needs, waiter.holder.uid); });
  const Selection candidates = demand ? demand->candidates(inventory) : Selection{};
  return without(idle, [&](const Lease& lease) {
    return std::ranges::none_of(inventory.slots_of(held_gpus(inventory, lease)),
                                [&](const Slot* slot) { return slot->idle_limit && overlap(slot->gpus, candidates); });
  });
}

Decision decide_without(const Situation& situation, const LeaseRequest& request, const Leases& ended) {
  const Leases left = left_after(situation.leases, ended);
  return decide({situation.inventory, situation.conditions, left, situation.earlier, situation.now, situation.later,
                 situation.served},
                request);
}

}  // namespace

std::optional<Leases> fewest_to_end(const Situation& situation, const LeaseRequest& request, Leases holders) {
  const auto is_enough = [&](const Leases& ended) {
    return std::holds_alternative<Grant>(decide_without(situation, request, ended));
  };
  if (!is_enough(holders)) return std::nullopt;
  for (auto index = std::ssize(holders) - 1; index >= 0; --index) {
    Leases fewer = holders;
    fewer.erase(fewer.begin() + index);
    if (is_enough(fewer)) holders = std::move(fewer);
  }
  return holders;
}

bool is_wanted_gone(const Situation& situation, const Leases& idle, const Lease& holder) {
  const Inventory& inventory = situation.inventory;
  Leases leases = situation.leases;
  std::vector<Waiter> unserved;  // saves decisions, since a long queue has few different needs
  for (const Waiter& waiter : situation.earlier) {
    const LeaseRequest request = as_request(waiter);
    const auto is_alike = [&](const Waiter& other) { return can_wait_behind(inventory, other, request); };
    if (waiter.paused || waiter.needs.for_probe || !waiter.needs.exclusive_in.empty() ||
        std::ranges::count(leases, waiter.id, &Lease::id) > 0 || std::ranges::any_of(unserved, is_alike))
      continue;
    const Situation its_turn{inventory, situation.conditions, leases, unserved, situation.now, {}, situation.served};
    const auto ended = fewest_to_end(its_turn, request, in_the_way_of(inventory, waiter, idle));
    if (!ended) {
      unserved.push_back(waiter);
      continue;
    }
    if (std::ranges::any_of(*ended, [&](const Lease& lease) { return lease.id == holder.id; })) return true;
    Lease granted = std::get<Grant>(decide_without(its_turn, request, *ended)).lease;
    leases = left_after(leases, *ended);
    leases.push_back(std::move(granted));
  }
  return false;
}

}  // namespace gpuslot
