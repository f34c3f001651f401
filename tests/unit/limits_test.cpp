// The time and idle limits, and the limits on what one user may ask for.
#include <gmock/gmock.h>

#include "driven_core.hpp"
#include "policy/time_limits.hpp"
#include "sys/lists.hpp"

namespace gpuslot::testing {
namespace {

using std::chrono::hours;
using std::chrono::minutes;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::StartsWith;

LeaseRequest limited(char id, std::optional<Duration> time_limit, std::optional<Duration> idle_limit = {}) {
  LeaseRequest request = DrivenCore::run_request(id, 1001, "any");
  request.time_limit = time_limit;
  request.idle_limit = idle_limit;
  return request;
}

TEST(Limits, AJobIsWarnedATenthAheadAndKilledIfItIgnoresSigterm) {
  DrivenCore host(inventory_of(cards(1)));
  host.ignores_sigterm = {'a'};
  host.ask(limited('a', minutes(10)));
  host.ask(DrivenCore::run_request('b', 1002, "any"));
  host.pass(hours(1));
  EXPECT_THAT(host.story, ElementsAre("0 a gets slot0",
                                      "540 a warning: the job will be ended in 60s at its time limit of 10m. For more "
                                      "time: gpuslot change aaaaaaaa --time-limit +10m",
                                      "600 a SIGTERM", "610 a SIGKILL", "610 a ends with 124", "610 b gets slot0"));
}

TEST(Limits, OnlyTheOutermostJobIsWarnedAndSignalled) {
  DrivenCore host(inventory_of(cards(1)));
  host.ask(limited('a', minutes(10)));
  LeaseRequest inner = limited('b', hours(1));
  inner.jobs_around = {std::string(32, 'a')};
  host.ask(inner);
  host.pass(hours(1));
  EXPECT_THAT(host.story,
              ::testing::UnorderedElementsAre("0 a gets slot0", "0 b gets slot0", StartsWith("540 a warning"),
                                              "600 a SIGTERM", "600 a ends with 124", "600 b ends with 124"));
}

TEST(Limits, UseAfterTheWarningStartsTheIdleTimeAfresh) {
  DrivenCore host(inventory_of(cards(1)));
  host.ask(limited('a', {}, minutes(10)));
  host.pass(std::chrono::seconds(570));
  host.use['a'] = UseReading::Kind::busy;
  host.pass(std::chrono::seconds(30));
  host.use.clear();
  host.pass(hours(1));
  EXPECT_THAT(host.story, ElementsAre("0 a gets slot0", StartsWith("541 a warning"), StartsWith("1136 a warning"),
                                      "1196 a SIGTERM", "1196 a ends with 124"));
}

TEST(Limits, WhatCannotBeReadIsNotIdle) {
  DrivenCore host(inventory_of(cards(1)));
  host.use['a'] = UseReading::Kind::unknown;
  host.ask(limited('a', {}, minutes(10)));
  host.pass(hours(2));
  EXPECT_THAT(host.story, ElementsAre("0 a gets slot0"));
}

TEST(Limits, ASlotsIdleLimitEndsOnlyAsManyAsAreWaitedFor) {
  DrivenCore host(inventory_of(cards(3), "defaults: {idle_limit: 10m}"));
  for (const char id : {'a', 'b', 'c'}) {
    host.ask(limited(id, {}));
    host.pass(minutes(1));
  }
  host.pass(minutes(57));
  EXPECT_EQ(
      std::ranges::count_if(host.story, [](const std::string& line) { return contains(split(line, ' '), "warning:"); }),
      3);
  host.story.clear();
  host.use['d'] = UseReading::Kind::busy;
  host.ask(DrivenCore::run_request('d', 1002, "any"));
  host.pass(hours(1));
  EXPECT_THAT(host.story, ElementsAre("3600 a SIGTERM", "3600 a ends with 124", "3600 d gets slot0"));
}

TEST(Limits, AHolderIsWarnedOnceAndAShortWaitIsEnoughOncePastItsLimit) {
  DrivenCore host(inventory_of(cards(1), "defaults: {idle_limit: 1h}"));
  host.ask(limited('a', {}));
  host.pass(minutes(54));
  for (const char id : {'b', 'c'}) {
    LeaseRequest container = DrivenCore::run_request(id, 1002, "any");
    container.deadline = host.now + std::chrono::seconds(200);
    host.ask(container);
    host.pass(minutes(4));
  }
  EXPECT_THAT(host.story,
              ElementsAre("0 a gets slot0", HasSubstr("a warning: the job will be ended in 5m"), "3440 b is refused",
                          "3601 a SIGTERM", "3601 a ends with 124", "3601 c gets slot0"));
}

TEST(Limits, AWaiterThatCouldNotHaveTheSlotOrIsStoppedEndsNobody) {
  DrivenCore host(inventory_of(cards(2), "defaults: {idle_limit: 10m}"));
  host.use['b'] = UseReading::Kind::busy;
  for (const char id : {'a', 'b'}) host.ask(limited(id, {}));
  host.ask(DrivenCore::run_request('c', 1002, "slot1"));
  host.ask(DrivenCore::run_request('d', 1002, "all"));
  host.ask(DrivenCore::run_request('e', 1002, "slot0"));
  host.core.pause(std::string(32, 'e'));
  host.pass(hours(2));
  EXPECT_THAT(host.story, ElementsAre("0 a gets slot0", "0 b gets slot1", HasSubstr("or later when someone waits")));
}

TEST(Limits, AUserHasOnlySoManyWaitersAndOthersStillHaveRoom) {
  Core core(inventory_of(cards(1)), {}, hours(1));
  auto asking = [&, number = 0](uid_t user, std::uint64_t min_vram) mutable {
    LeaseRequest request = DrivenCore::run_request('a', user, "any");
    request.id = std::to_string(++number);
    request.needs.min_vram = min_vram;
    request.arrival = hours(1);
    core.ask(request);
  };
  for (std::size_t kind = 0; kind < most_kinds_of_waiters; ++kind) asking(1001, kind);
  EXPECT_THAT(error_of([&] { asking(1001, most_kinds_of_waiters); }), HasSubstr("limit of 128 different"));
  for (std::size_t count = 0; count < most_waiters_of_a_user; ++count) asking(1002, 0);
  EXPECT_THAT(error_of([&] { asking(1002, 0); }), HasSubstr("limit of 4096 waiters"));
  EXPECT_EQ(error_of([&] { asking(1003, 0); }), "");
}

TEST(TimeLimit, ARequestForMoreSlotsThanThereAreHasNoLongestOne) {
  const Inventory inventory = inventory_of(cards(1), "defaults: {time_limit: 1h}");
  EXPECT_EQ(longest_limit_of_slots(inventory, {.requests = {"any"}}, 1000), hours(1));
  EXPECT_EQ(longest_limit_of_slots(inventory, {.requests = {"any", "any"}}, 1000), std::nullopt);
}

}  // namespace
}  // namespace gpuslot::testing
