// `change`, `--first` and `--after` in the core.
#include <gmock/gmock.h>

#include "property.hpp"
#include "queued_jobs.hpp"

namespace gpuslot::testing {
namespace {

using std::chrono::hours;
using std::chrono::minutes;
using ::testing::Contains;
using ::testing::HasSubstr;

TEST(Change, AMemberStaysWithinTheSlotsLimitAndRootNeedNot) {
  QueuedJobs host(inventory_of(cards(1), "defaults: {time_limit: 6h}"));
  host.run('a', 1001, "any", hours(1));
  host.run('b', 1001, "any");
  for (const char id : {'a', 'b'}) {
    EXPECT_EQ(host.core.change_limit(id_of(id), 1001, hours(6), false), hours(6));
    EXPECT_THAT(error_of([&] { host.core.change_limit(id_of(id), 1001, hours(1), true); }),
                HasSubstr("its slot limits a job to 6h0m. Fix: sudo gpuslot change"));
    EXPECT_EQ(host.core.change_limit(id_of(id), 0, hours(4), true), hours(10));
    EXPECT_EQ(host.core.change_limit(id_of(id), 1001, hours(8), false), hours(8));
    EXPECT_NE(error_of([&] { host.core.change_limit(id_of(id), 1001, hours(9), false); }), "");
  }
  host.pass(hours(20));
  EXPECT_THAT(host.story, ::testing::IsSupersetOf({"28800 a ends with 124", "57600 b ends with 124"}));
}

TEST(Change, ALimitThatHasPassedAlreadyEndsNoJob) {
  QueuedJobs host(inventory_of(cards(1)));
  host.run('a', 1001, "any");
  EXPECT_THAT(error_of([&] { host.core.change_limit(id_of('a'), 1001, hours(1), true); }),
              HasSubstr("has no time limit"));
  host.pass(hours(2));
  EXPECT_THAT(error_of([&] { host.core.change_limit(id_of('a'), 1001, hours(1), false); }),
              HasSubstr("--time-limit +1h"));
  EXPECT_EQ(host.holders(), "a");
}

TEST(Change, WhatIsInsideAJobFollowsItUpToItsOwnLimit) {
  QueuedJobs host(inventory_of(cards(1)));
  host.run('a', 1001, "any", hours(1));
  for (const auto& [id, limit] : std::map<char, std::optional<Duration>>{{'b', std::nullopt}, {'c', hours(2)}}) {
    LeaseRequest inner = DrivenCore::run_request(id, 1001, "any");
    inner.jobs_around = {id_of('a')};
    inner.time_limit = limit;
    host.ask(inner);
  }
  EXPECT_THAT(error_of([&] { host.core.change_limit(id_of('b'), 1001, hours(2), false); }),
              HasSubstr("it is inside job"));
  host.pass(minutes(58));
  host.core.change_limit(id_of('a'), 1001, hours(3), false);
  host.pass(hours(4));
  EXPECT_THAT(host.story,
              ::testing::IsSupersetOf({"7200 c ends with 124", "10800 b ends with 124", "10800 a ends with 124"}));
  EXPECT_THAT(host.story, Contains(HasSubstr("10500 a warning")));
}

TEST(Change, AMemberCannotShortenWhatRootHasStartedInsideTheirJob) {
  QueuedJobs host(inventory_of(cards(1)));
  host.run('a', 1001, "any", hours(1));
  LeaseRequest roots = DrivenCore::run_request('r', 0, "any");
  roots.jobs_around = {id_of('a')};
  host.ask(roots);
  host.core.change_limit(id_of('a'), 1001, minutes(1), false);
  host.pass(minutes(59));
  EXPECT_THAT(host.story, Contains("60 a SIGTERM"));
  EXPECT_NE(host.core.lease(id_of('r')), nullptr);
}

TEST(First, RootsGoesBeforeEveryoneAndTheLatestInFront) {
  for (const char* config : {"", "queue: {order: fair}"}) {
    QueuedJobs host(inventory_of(cards(1), config));
    for (const char id : std::string("abcde")) host.run(id, id == 'b' ? 1002 : 1001, "any");
    host.core.put_first(id_of('d'), 0);
    host.core.put_first(id_of('e'), 0);
    EXPECT_EQ(host.run_down(), "aedbc");
  }
}

TEST(First, AMembersTakesTheirEarliestPlaceAndNobodyElseLoses) {
  EXPECT_TRUE(holds([] {
    std::vector<uid_t> users(9);
    for (uid_t& user : users) user = 1001 + below(3);
    const std::string config = *rc::gen::element<std::string>("", "queue: {order: fair}");
    const auto moved = static_cast<char>('b' + below(8));
    const auto user_of = [&](char id) { return users.at(static_cast<std::size_t>(id - 'a')); };
    const auto order = [&](bool moves) {
      QueuedJobs host(inventory_of(cards(1), config));
      for (char id = 'a'; id < 'j'; ++id) host.run(id, user_of(id), "any");
      if (moves) host.core.put_first(id_of(moved), user_of(moved));
      return host.run_down().substr(1);
    };
    const std::string before = order(false);
    const std::string after = order(true);
    RC_ASSERT(mapped(after, user_of) == mapped(before, user_of));
    const auto own = [&](const std::string& all) {
      return without(all, [&](char id) { return user_of(id) != user_of(moved); });
    };
    RC_ASSERT(own(after) == moved + without(own(before), [&](char id) { return id == moved; }));
  }));
}

LeaseRequest follower(char id, const std::string& predecessors, const std::string& wanted = "any") {
  LeaseRequest request = DrivenCore::run_request(id, 1001, wanted);
  for (const char each : predecessors) request.after.push_back({std::string(lasting_id_length, each), 1001});
  return request;
}

TEST(After, ItReservesNothingAndJoinsTheQueueWhenAllHavePassed) {
  QueuedJobs host(inventory_of(cards(3)));
  host.run('a', 1001, "any");
  host.run('b', 1001, "any");
  host.ask(follower('f', "ab", "all"));
  host.run('c', 1002, "any");
  host.end('a');
  host.run('d', 1002, "all");
  EXPECT_EQ(host.holders(), "bc");
  EXPECT_EQ(host.run_down(), "bcdf");
}

TEST(After, AFailureCancelsTheWholeChain) {
  QueuedJobs host(inventory_of(cards(2)));
  host.run('a', 1001, "any");
  host.ask(follower('b', "a"));
  host.ask(follower('c', "b"));
  host.ask(follower('n', "a", "any-3"));
  host.end('a', 1);
  EXPECT_THAT(host.story, ::testing::ElementsAre("0 a gets slot0", "0 n is refused", "0 a ends with 1",
                                                 "0 b is cancelled, as job aaaaaaaa has failed",
                                                 "0 c is cancelled, as job bbbbbbbb has failed"));
  EXPECT_TRUE(host.core.is_idle());
}

TEST(After, AnotherUsersJobWithTheSameIdKeepsNobodyWaiting) {
  QueuedJobs host(inventory_of(cards(2)));
  host.run('a', 1001, "any");
  host.ask(follower('b', "a"));
  LeaseRequest copy = DrivenCore::run_request('x', 1002, "any");
  copy.id = std::string(31, 'a') + "0";
  host.ask(copy);
  host.end('a');
  EXPECT_THAT(host.story, Contains("0 b gets slot0"));
}

}  // namespace
}  // namespace gpuslot::testing
