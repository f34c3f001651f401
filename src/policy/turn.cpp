#include <utility>

#include "policy/gaps.hpp"
#include "policy/order.hpp"
#include "policy/subset.hpp"
#include "sys/error.hpp"
#include "sys/lists.hpp"

namespace gpuslot {
namespace {

bool can_be_met(const Situation& situation, const Needs& needs, const Demand& demand) {
  const Capacities capacities = capacities_for(needs, idle_capacities(situation.inventory), situation.conditions);
  return only_holders_stand_in_the_way(situation.inventory, capacities, demand);
}

/// Returns a waiter's demand if only holders stand in its way. Returns nullopt if the waiter can reserve nothing.
std::optional<Demand> claim_of(const Situation& situation, const Waiter& waiter) {
  const Inventory& inventory = situation.inventory;
  if (waiter.paused || !waiter.needs.exclusive_in.empty()) return std::nullopt;

  // The demand may have become impossible if the slots have changed. The waiter finds that out at its own decision.
  auto demand = if_possible([&] { return demand_of(inventory, waiter.needs, waiter.holder.uid); });
  return demand && can_be_met(situation, waiter.needs, *demand) ? std::move(demand) : std::nullopt;
}

/// Applies `queue.per_user`. A user's oldest waiter keeps its part of the limit, since the user's later and smaller
/// requests could otherwise starve it.
class UserLimit {
 public:
  UserLimit(const Situation& situation, const LeaseRequest& request, const Demand& demand)
      : situation_(situation), limit_(situation.inventory.settings.queue.per_user) {
    if (limit_ == 0) return;
    for (const Waiter& waiter : situation.earlier) note(waiter);
    if (!request.needs.for_probe && can_be_met(situation, request.needs, demand)) {
      oldest_.try_emplace(request.holder.uid, nullptr, demand.size(situation.inventory));
    }
    for (const Waiter& waiter : situation.later) note(waiter);
  }

  /// Returns whether the user's limit leaves room for the demand. `waiter` is null for the request itself.
  [[nodiscard]] bool allows(const Waiter* waiter, uid_t user, const Needs& needs, const Demand& demand) const {
    if (limit_ == 0 || needs.for_probe) return true;
    const auto oldest = oldest_.find(user);
    const std::size_t kept = oldest == oldest_.end() || oldest->second.first == waiter ? 0 : oldest->second.second;
    return slots_held(situation_.leases, user) + kept + demand.size(situation_.inventory) <= limit_;
  }

  [[nodiscard]] const Waiter* oldest_of(uid_t user) const {
    return oldest_.contains(user) ? oldest_.at(user).first : nullptr;
  }

 private:
  void note(const Waiter& waiter) {
    if (waiter.needs.for_probe || oldest_.contains(waiter.holder.uid)) return;
    const auto demand = claim_of(situation_, waiter);
    const std::size_t size = demand ? demand->size(situation_.inventory) : SIZE_MAX;
    if (size <= limit_) oldest_.try_emplace(waiter.holder.uid, &waiter, size);
  }

  const Situation& situation_;
  const std::size_t limit_;
  /// Each user's oldest waiter, and how many slots that waiter wants.
  std::map<uid_t, std::pair<const Waiter*, std::size_t>> oldest_;
};

/// Returns the shared GPUs that must take no new holders, so that a waiter that has reserved only `free` gets the rest
/// of its demand in the end. The GPUs with the least memory promised are chosen. Their promises can then only fall, so
/// the choice settles.
Selection gpus_to_empty(const Inventory& inventory, const Capacities& capacities, const Demand& demand,
                        const Selection& free) {
  const auto is_no_choice = [&](std::size_t gpu) {
    const Capacity& capacity = capacities[gpu];
    const bool takes_more =
        capacity.sharing.holders > 0 ? !capacity.sharing.is_closed : demand.vram != 0 && capacity.has_room();
    return !takes_more || !capacity.usable || capacity.sharing.room < demand.vram;
  };
  Selection shared = without(demand.candidates(inventory), is_no_choice);
  if (shared.empty() || pick(inventory, capacities, demand)) return {};
  const auto is_single = [&](std::size_t slot) { return inventory.slots[slot].gpus.size() == 1; };
  const bool has_choice = demand.vram != 0 || (demand.gpus.empty() && demand.pools.size() == 1 &&
                                               std::ranges::all_of(demand.pools[0].slots, is_single));
  if (!has_choice) return shared;
  std::ranges::stable_sort(shared, {}, [&](std::size_t gpu) {
    return std::pair(capacities[gpu].sharing.promised, capacities[gpu].holders);
  });
  shared.resize(std::min(shared.size(), demand.size(inventory) - free.size()));
  return shared;
}

/// Counts the GPUs that a waiter reserves into `taken`, and returns those GPUs.
Selection reserve(const Situation& situation, const Waiter& waiter, const Demand& demand, Capacities& taken) {
  const Inventory& inventory = situation.inventory;
  Needs needs = waiter.needs;
  // An exclusive request or a probe needs a shared GPU to empty, so it reserves even a GPU that still has holders.
  const bool takes_all = needs.every_share || needs.for_probe;
  needs.every_share = false;
  const Capacities available = capacities_for(needs, taken, situation.conditions);
  Selection gpus = needs.for_probe ? demand.candidates(inventory) : partial_pick(inventory, available, demand);
  if (demand.vram != 0 && !gpus.empty()) {
    taken[gpus[0]].sharing = available[gpus[0]].sharing;
    taken[gpus[0]].add_share(demand.vram);
    return gpus;
  }
  for (const std::size_t gpu : gpus) taken[gpu].holders += takes_all ? taken[gpu].shares : 1;
  for (const std::size_t gpu : gpus_to_empty(inventory, available, demand, gpus)) {
    taken[gpu].holders += taken[gpu].shares;
    add_once(gpus, gpu);
  }
  for (const std::size_t gpu : gpus) taken[gpu].sharing.is_closed = true;
  return gpus;
}

}  // namespace

bool are_treated_alike(const Inventory& inventory, uid_t one, uid_t other) {
  const QueueSettings& queue = inventory.settings.queue;
  return one == other || (queue.order == QueueOrder::arrival && queue.per_user == 0 &&
                          std::ranges::all_of(inventory.slots, [&](const Slot& slot) {
                            return slot.admits(one) == slot.admits(other);
                          }));
}

Turn take_turn(const Situation& situation, const std::vector<const Waiter*>& ahead, const LeaseRequest& request,
               const Demand& demand) {
  const Inventory& inventory = situation.inventory;
  const UserLimit limit(situation, request, demand);
  if (!limit.allows(nullptr, request.holder.uid, request.needs, demand))
    return {.over_limit = true, .keeps_the_limit = limit.oldest_of(request.holder.uid)};
  Capacities taken = leased_capacities(inventory, situation.leases);
  const auto pick_ours = [&] {
    return pick(inventory, capacities_for(request.needs, taken, situation.conditions), demand);
  };
  Turn turn{pick_ours()};
  const bool seeks_gap = turn.gpus && may_have_gaps(situation);
  std::vector<Reservation> reservations;
  // Waiters that have reserved nothing. Others with the same needs are skipped, which is most of a long queue.
  std::vector<const Waiter*> fruitless;
  for (const Waiter* waiter : ahead) {
    if (!turn.gpus && !seeks_gap) break;
    const auto is_the_same = [&](const Waiter* other) {
      return other->needs == waiter->needs && are_treated_alike(inventory, other->holder.uid, waiter->holder.uid);
    };
    if (waiter->paused || std::ranges::any_of(fruitless, is_the_same)) continue;
    auto theirs = claim_of(situation, *waiter);
    const bool may_reserve = theirs && limit.allows(waiter, waiter->holder.uid, waiter->needs, *theirs);
    Selection gpus;
    if (may_reserve) gpus = reserve(situation, *waiter, *theirs, taken);
    if (gpus.empty()) {
      fruitless.push_back(waiter);
      continue;
    }
    reservations.push_back({waiter, std::move(theirs).value(), gpus});
    if (!turn.gpus) continue;
    turn.reservers.push_back(waiter);
    turn.reserved = std::move(gpus);
    turn.gpus = pick_ours();
  }
  if (!turn.gpus && seeks_gap) fill_gap(situation, request, demand, reservations, taken, turn);
  return turn;
}

}  // namespace gpuslot
