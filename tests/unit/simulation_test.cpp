#include "../simulation/simulation.hpp"

#include <gmock/gmock.h>

namespace gpuslot::simulation {
namespace {

using ::testing::HasSubstr;

constexpr std::uint64_t steps = 100000;

TEST(Simulation, TheQueueKeepsItsPromises) {
  const Outcome outcome = simulate(1, steps);
  EXPECT_EQ(outcome.broken, "");
  EXPECT_GT(outcome.grants, steps / 100);
  for (const std::uint64_t count : {outcome.timeouts, outcome.pauses, outcome.wakes}) EXPECT_GT(count, steps / 1000);
  for (const std::uint64_t count : outcome.monitors_killed) EXPECT_GT(count, 10);
}

TEST(Simulation, ASeedRepeatsItsRun) {
  const auto trace = [](std::uint64_t seed) {
    const Outcome outcome = simulate(seed, 5000);
    return std::tuple(outcome.grants, outcome.timeouts, outcome.pauses, outcome.wakes);
  };
  EXPECT_EQ(trace(7), trace(7));
  EXPECT_NE(trace(7), trace(8));
}

std::string broken_by(const Rules& rules) { return simulate(1, 10 * steps, rules).broken; }

std::string broken_if_watching(const std::function<void(Watch&, const Situation&, const LeaseRequest&)>& change) {
  return broken_by({[&](const Situation& situation, const LeaseRequest& request) {
    Decision decision = decide(situation, request);
    if (auto* wait = std::get_if<Wait>(&decision)) change(wait->watch, situation, request);
    return decision;
  }});
}

std::string broken_if_each_waiter(const std::function<void(Waiter&)>& change) {
  return broken_by({[&](Situation situation, const LeaseRequest& request) {
    std::vector<Waiter> earlier(situation.earlier.begin(), situation.earlier.end());
    std::ranges::for_each(earlier, change);
    situation.earlier = earlier;
    return decide(situation, request);
  }});
}

/// Release 0.2 watched the table and every holder, learnt of a waiter's death but not of its stop, and polled only
/// while a card had a fault.
TEST(Simulation, CatchesTheWakeUpThatAStoppedWaiterLost) {
  Rules rules{.a_pause_wakes_waiters = false};
  rules.decide = [](const Situation& situation, const LeaseRequest& request) {
    Decision decision = decide(situation, request);
    if (auto* wait = std::get_if<Wait>(&decision)) {
      Watch& watch = wait->watch = {.table = true, .time = request.deadline};
      for (const Lease& lease : situation.leases) watch.until_ended(lease);
      watch.waiters.assign(situation.earlier.begin(), situation.earlier.end());
      if (std::ranges::any_of(situation.conditions, &Condition::ends_silently))
        watch.at(situation.now + polling_interval);
    }
    return decision;
  };
  EXPECT_THAT(broken_by(rules), HasSubstr("stands idle"));
}

TEST(Simulation, CatchesEachOtherLostWakeUp) {
  const std::vector<std::function<void(Watch&, const Situation&, const LeaseRequest&)>> faults{
      [](Watch& watch, const auto&, const auto&) { watch.table = false; },
      [](Watch& watch, const auto&, const auto&) { watch.holders.clear(); },
      [](Watch& watch, const auto&, const auto&) { watch.waiters.clear(); },
      [](Watch& watch, const auto&, const LeaseRequest& request) { watch.time = request.deadline; }};
  for (const auto& fault : faults) EXPECT_THAT(broken_if_watching(fault), HasSubstr("stands idle"));
}

TEST(Simulation, CatchesAStoppedWaiterThatKeepsItsReservation) {
  EXPECT_THAT(broken_if_each_waiter([](Waiter& waiter) { waiter.paused = false; }), HasSubstr("stands idle"));
}

TEST(Simulation, CatchesAJumpedQueueAndAStarvedProbe) {
  EXPECT_THAT(broken_if_each_waiter([](Waiter& waiter) { waiter.paused = true; }),
              ::testing::ContainsRegex("overtook|starves"));
  EXPECT_THAT(broken_if_each_waiter([](Waiter& waiter) { waiter.needs.for_probe = false; }),
              HasSubstr("overtook probe"));
}

std::string broken_if(const std::function<void(Inventory&, LastServed&, const LeaseRequest&)>& change) {
  return broken_by({[&](const Situation& real, const LeaseRequest& request) {
    Inventory inventory = real.inventory;
    LastServed served = real.served;
    change(inventory, served, request);
    return decide({inventory, real.conditions, real.leases, real.earlier, real.now, real.later, served}, request);
  }});
}

TEST(Simulation, CatchesEachRuleForUsersThatIsIgnored) {
  EXPECT_THAT(broken_if([](Inventory& inventory, auto&, const auto&) { inventory.settings.queue.per_user = 0; }),
              HasSubstr("per_user"));
  EXPECT_THAT(
      broken_if([](Inventory& inventory, auto&, const auto&) { inventory.settings.queue.order = QueueOrder::arrival; }),
      HasSubstr("holds less"));
  EXPECT_THAT(broken_if([](Inventory& inventory, auto&, const auto&) {
                for (Slot& slot : inventory.slots) slot.users.clear();
              }),
              ::testing::AnyOf(HasSubstr("slot of others"), HasSubstr("got other GPUs")));
}

TEST(Simulation, CatchesAUserWhoIsAlwaysLast) {
  EXPECT_THAT(broken_if([](auto&, LastServed& served, const auto&) { served[1] = {Duration::max()}; }),
              HasSubstr("starves"));
}

TEST(Simulation, CatchesWaitersThatSleepThroughNewRules) {
  EXPECT_THAT(broken_by({.new_rules_wake_every_waiter = false}), HasSubstr("promise 8"));
}

TEST(Simulation, CatchesEachStepOfTheEndThatIsLeftOut) {
  using enum EndStep;
  EXPECT_THAT(broken_by({.end_steps = {last_process, last_process, verdict, log, release}}),
              HasSubstr("can still reach"));
  EXPECT_THAT(broken_by({.end_steps = {last_process, close_fence, verdict, log, release}}),
              ::testing::ContainsRegex("can still reach|no verdict"));
  EXPECT_THAT(broken_by({.end_steps = {verdict, last_process, close_fence, last_process, log, release}}),
              HasSubstr("no verdict"));
}

TEST(Simulation, CatchesALeaseThatDiesOrSticksWithItsMonitor) {
  const auto without_cgroup = [](const Lease& lease, Vitals vitals) {
    return is_held(lease, {vitals.main, false, vitals.supervisor});
  };
  EXPECT_THAT(broken_by({.is_held = without_cgroup}), HasSubstr("can still reach"));
  EXPECT_THAT(broken_by({.is_abandoned = [](const Lease&, const Vitals&) { return false; }}), HasSubstr("is stuck"));
}

TEST(Simulation, CatchesACommitThatTrustsItsObservation) {
  EXPECT_THAT(broken_by({.commit_reads_new_leases = false}), HasSubstr("promise 1"));
  EXPECT_THAT(broken_by({.commit_checks_the_job = false}), HasSubstr("promise 1"));
}

}  // namespace

}  // namespace gpuslot::simulation
