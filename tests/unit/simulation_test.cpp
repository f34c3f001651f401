#include "../simulation/simulation.hpp"

#include <gmock/gmock.h>

namespace gpuslot::simulation {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;

constexpr std::uint64_t steps = 100000;

template <typename... Kinds>
std::vector<std::size_t> indices_of() {
  return {Action(Kinds{}).index()...};
}

TEST(Simulation, TheCoreKeepsItsPromisesWhereverTheServiceIsKilled) {
  using namespace action;
  const Outcome outcome = simulate(1, steps);
  EXPECT_EQ(outcome.broken, "");
  EXPECT_GT(outcome.grants, steps / 100);
  EXPECT_GT(outcome.gaps, 10);
  for (const std::uint64_t count : {outcome.timeouts, outcome.pauses, outcome.kills}) EXPECT_GT(count, steps / 1000);
  EXPECT_THAT(
      outcome.killed_during,
      ::testing::IsSupersetOf(indices_of<Observe, Offer, KeepPlace, ForgetPlace, CheckWaiter, action::Store, LogStart,
                                         FindExit, Inspect, Signal, CloseFence, action::Judge, TellEnd, Release>()));
}

TEST(Simulation, ASeedRepeatsItsRun) {
  const auto trace = [](std::uint64_t seed) {
    const Outcome outcome = simulate(seed, 5000);
    return std::tuple(outcome.grants, outcome.timeouts, outcome.pauses, outcome.kills);
  };
  EXPECT_EQ(trace(7), trace(7));
  EXPECT_NE(trace(7), trace(8));
}

std::string broken_by(const Faults& faults) { return simulate(1, 10 * steps, faults).broken; }

TEST(Simulation, CatchesALostWakeUp) {
  EXPECT_THAT(broken_by({.has_no_timer = true}), ContainsRegex("stands idle|is stuck"));
}

TEST(Simulation, CatchesAStoppedWaiterThatKeepsItsReservation) {
  EXPECT_THAT(broken_by({.misses_pauses = true}), HasSubstr("stands idle"));
}

TEST(Simulation, CatchesAJumpedQueue) {
  const auto seem_early = [](LeaseRequest& request) {
    request.arrival -= request.holder.uid == 1 ? std::chrono::seconds(1) : Duration(0);
  };
  EXPECT_THAT(broken_by({.tell_request = seem_early}), ContainsRegex("overtook|starves"));
}

TEST(Simulation, CatchesAJobThatIsLetIntoAGapTooShortForIt) {
  const auto seem_short = [](LeaseRequest& request) {
    if (request.time_limit && request.holder.uid == 1) *request.time_limit /= 4;
  };
  EXPECT_THAT(broken_by({.tell_request = seem_short}), ContainsRegex("overtook|starves"));
  EXPECT_THAT(broken_by({[](Inventory& inventory) { inventory.settings.queue.backfill = true; }}),
              ContainsRegex("overtook|starves"));
}

TEST(Simulation, CatchesEachRuleForUsersThatIsIgnored) {
  EXPECT_THAT(broken_by({[](Inventory& inventory) { inventory.settings.queue.per_user = 0; }}), HasSubstr("per_user"));
  EXPECT_THAT(broken_by({[](Inventory& inventory) { inventory.settings.queue.order = QueueOrder::arrival; }}),
              HasSubstr("fair"));
  const auto open_to_all = [](Inventory& inventory) {
    for (Slot& slot : inventory.slots) slot.users.clear();
  };
  // With the usual seed, this fault first shows as a turn that is not fair.
  EXPECT_THAT(simulate(2, 10 * steps, {open_to_all}).broken, ContainsRegex("slot of others|got other GPUs"));
}

TEST(Simulation, CatchesEachStepOfTheEndThatIsLeftOut) {
  EXPECT_THAT(broken_by({.leaves_fences_open = true}), HasSubstr("can still reach"));
  EXPECT_THAT(broken_by({.misses_leftovers = true}), HasSubstr("can still reach"));
  EXPECT_THAT(broken_by({.skips_verdicts = true}), HasSubstr("no verdict"));
}

TEST(Simulation, CatchesARestartThatForgets) {
  EXPECT_THAT(broken_by({.recall = [](Memory& memory) { memory.leases.clear(); }}),
              ContainsRegex("promise 1|is stuck|per_user|overtook"));
  EXPECT_THAT(broken_by({.recall = [](Memory& memory) { memory.waiters.clear(); }}),
              ContainsRegex("stands idle|overtook|starves"));
}

}  // namespace
}  // namespace gpuslot::simulation
