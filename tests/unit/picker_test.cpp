#include <gtest/gtest.h>

#include "policy/decide.hpp"
#include "random_host.hpp"
#include "sys/file.hpp"

namespace gpuslot::testing {
namespace {

/// Takes each request in turn, and gives the numbers of the slots that the last one got.
std::string last_pick(const Inventory& inventory, const Strings& requests) {
  Capacities capacities = idle_capacities(inventory);
  Selection gpus;
  for (const auto& request : requests) {
    gpus = pick(inventory, capacities, resolve(inventory, split(request, '+'))).value_or(Selection{});
    for (const std::size_t gpu : gpus) ++capacities[gpu].holders;
  }
  return join(mapped(gpus, [](std::size_t gpu) { return std::to_string(gpu); }), " ");
}

TEST(Picker, OneHiveThenOneNumaNode) {
  const Inventory hives = inventory_of(cards(8, [](Card& card, unsigned index) {
    card.hive = 1 + index % 2;
    card.numa = static_cast<int>(index / 4);
  }));
  EXPECT_EQ(last_pick(hives, {"any"}), "0");
  EXPECT_EQ(last_pick(hives, {"any-4"}), "0 2 4 6");
  EXPECT_EQ(last_pick(hives, {"slot0", "any-2"}), "4 6");
  EXPECT_EQ(last_pick(hives, {"slot7", "any"}), "1");
  EXPECT_EQ(last_pick(hives, {"slot0", "any-4"}), "1 3 5 7");
  EXPECT_EQ(last_pick(hives, {"slot0", "any-8"}), "");

  const Inventory loose =
      inventory_of(cards(4, [](Card& card, unsigned index) { card.numa = static_cast<int>(index % 2); }));
  EXPECT_EQ(last_pick(loose, {"slot0", "any-2"}), "1 3");
}

TEST(Picker, SmallRequestsLeaveWholeCardsAndHives) {
  const Inventory parts = inventory_of(cards(3, [](Card& card, unsigned) {
    card.partitions = 4;
    card.hive = 1;
  }));
  EXPECT_EQ(last_pick(parts, {"slot9", "any"}), "8");
  EXPECT_EQ(last_pick(parts, {"slot0", "any-4"}), "4 5 6 7");
  EXPECT_EQ(last_pick(parts, {"any-3", "slot8+slot9+slot10", "any-2"}), "3 11");

  const Inventory loner = inventory_of(cards(3, [](Card& card, unsigned index) { card.hive = index < 2 ? 1 : 0; }));
  EXPECT_EQ(last_pick(loner, {"any"}), "2");
}

TEST(Picker, AWidePoolLeavesANarrowOneItsSlot) {
  const Inventory mixed = inventory_of(cards(2, [](Card& card, unsigned index) { card.gfx = index == 0 ? 90010 : 0; }));
  EXPECT_EQ(last_pick(mixed, {"any+amd"}), "0 1");
}

/// Tries every way of giving the slots from `slot` on to the pools.
bool can_be_met(std::vector<Pool>& pools, const Capacities& capacities, std::size_t slot) {
  if (slot == capacities.size()) return std::ranges::all_of(pools, [](const Pool& pool) { return pool.count == 0; });
  for (Pool& pool : pools) {
    if (pool.count == 0 || !capacities[slot].has_room() || !contains(pool.slots, slot)) continue;
    --pool.count;
    const bool met = can_be_met(pools, capacities, slot + 1);
    ++pool.count;
    if (met) return true;
  }
  return can_be_met(pools, capacities, slot + 1);
}

TEST(Picker, PoolsThatCrossAreMetWheneverTheyCanBe) {
  const Inventory inventory = inventory_of(cards(6));
  EXPECT_TRUE(holds([&] {
    for (int round = 0; round < 20; ++round) {
      Capacities capacities = idle_capacities(inventory);
      capacities[below(6)].holders = 1;
      Demand demand{.pools = std::vector<Pool>(2 + below(2))};
      for (Pool& pool : demand.pools) {
        pool.count = 1 + below(2);
        for (std::size_t slot = 0; slot < 6; ++slot) {
          if (below(2) == 0) pool.slots.push_back(slot);
        }
      }
      std::ranges::stable_sort(demand.pools, {}, [](const Pool& pool) { return pool.slots.size(); });
      const auto gpus = pick(inventory, capacities, demand);
      RC_ASSERT(gpus.has_value() == can_be_met(demand.pools, capacities, 0));
      for (std::size_t gpu = 0; gpu < 6 && gpus; ++gpu) capacities[gpu].usable = contains(*gpus, gpu);
      RC_ASSERT(!gpus || can_be_met(demand.pools, capacities, 0));
    }
  }));
}

TEST(Picker, AnIdleSlotBeforeAShareOfABusyOne) {
  const Inventory shared = inventory_of(cards(2), "defaults: {shares: 2}");
  EXPECT_EQ(last_pick(shared, {"any", "any"}), "1");
  EXPECT_EQ(last_pick(shared, {"all", "all", "any"}), "");
}

/// Holders and waiters on one host, where every waiter that may go does, in a random order.
struct Model {
  Inventory inventory = random_inventory();
  Conditions conditions{inventory.gpus.size()};
  Leases leases;
  std::vector<Waiter> queue;
  std::size_t served_first = 0;

  void arrive() { queue.push_back({.needs = {random_requests(inventory)}}); }

  void leave(std::size_t holder) { leases.erase(leases.begin() + static_cast<std::ptrdiff_t>(holder)); }

  bool serve(std::size_t place) {
    const LeaseRequest request{.id = random_id(), .needs = queue[place].needs};
    const Decision decision = decide({inventory, conditions, leases, std::span(queue).first(place)}, request);
    const Grant* grant = std::get_if<Grant>(&decision);
    if (grant == nullptr) return false;
    const Demand demand = resolve(inventory, request.needs.requests);
    const Selection* gpus = &grant->gpus;
    std::size_t slots = 0;
    for (const Pool& pool : demand.pools) slots += pool.count;
    RC_ASSERT(gpus->size() >= demand.gpus.size() + slots);
    for (const std::size_t gpu : demand.gpus) RC_ASSERT(contains(*gpus, gpu));
    for (const std::size_t gpu : *gpus) {
      RC_ASSERT(contains(demand.candidates(inventory), gpu));
      RC_ASSERT(conditions[gpu].state == State::free);
      const auto holds_it = [&](const Lease& lease) { return contains(lease.held.gpus, inventory.gpus[gpu].id); };
      RC_ASSERT(std::ranges::count_if(leases, holds_it) < long{inventory.slots_of({gpu}).at(0)->shares});
    }
    leases.push_back(grant->lease);
    queue.erase(queue.begin() + static_cast<std::ptrdiff_t>(place));
    served_first += place == 0 ? 1 : 0;
    return true;
  }

  void settle() {
    const bool last_first = below(2) == 0;
    for (std::size_t tried = 0; tried < queue.size();) {
      tried = serve(last_first ? queue.size() - 1 - tried : tried) ? 0 : tried + 1;
    }
  }
};

TEST(Picker, NeverOverCapacityAndNeverStarved) {
  EXPECT_TRUE(holds([] {
    Model model;
    for (unsigned steps = below(30); steps > 0; --steps) {
      const unsigned step = below(6);
      if (step == 0 && !model.leases.empty()) model.leave(below(model.leases.size()));
      if (step == 1)
        model.conditions[below(model.conditions.size())].state = below(2) == 0 ? State::free : State::offline;
      if (step > 1) model.arrive();
      model.settle();
    }
    // However many come after it, the first in the queue waits only for those who hold a GPU now.
    for (Condition& condition : model.conditions) condition = {};
    model.arrive();
    model.served_first = 0;
    std::size_t present = model.leases.size();
    for (model.settle(); present > 0 && model.served_first == 0; --present) {
      model.leave(below(present));
      model.arrive();
      model.settle();
    }
    RC_ASSERT(model.served_first > 0U);
  }));
}

}  // namespace
}  // namespace gpuslot::testing
