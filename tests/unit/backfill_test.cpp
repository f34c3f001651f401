// Gaps before a waiter, and what `status` says of when each should start.
#include <gmock/gmock.h>

#include "policy/forecast.hpp"
#include "queued_jobs.hpp"

namespace gpuslot::testing {
namespace {

using std::chrono::hours;
using std::chrono::minutes;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

/// `a` holds slot0 for four hours, and `w` waits for all three.
QueuedJobs host_with_gap(const std::string& config = "", std::optional<Duration> holders_limit = hours(4)) {
  QueuedJobs host(inventory_of(cards(3), config));
  host.run('a', 1001, "slot0", holders_limit);
  host.run('w', 1002, "all", hours(1));
  return host;
}

Strings outlooks(const QueuedJobs& host, const Conditions& conditions = Conditions(3)) {
  const std::vector<Waiter> queue = host.queue();
  const auto all =
      forecast({host.core.inventory(), conditions, host.core.leases(), queue, host.now, {}, host.core.served()});
  return mapped(all, [&](const Outlook& each) {
    return each.reason +
           (each.start ? fmt::format("; in {}m", std::chrono::round<minutes>(*each.start - host.now).count()) : "");
  });
}

TEST(Backfill, OnlyAJobThatEndsInTimeUsesReservedGpus) {
  for (const char* config : {"", "queue: {order: fair}"}) {
    QueuedJobs host = host_with_gap(config);
    host.run('b', 1003, "any");
    host.run('c', 1003, "any", hours(5));
    host.run('d', 1003, "any", hours(3));
    host.run('e', 1003, "any-2", hours(2));
    EXPECT_EQ(host.holders(), "ad");
    host.pass(hours(4) + minutes(1));
    EXPECT_THAT(host.story, ::testing::Contains("14400 w gets slot0,slot1,slot2"));
  }
}

TEST(Backfill, ThereIsNoGapBehindAHolderWithNoLimitOrWhereItIsTurnedOff) {
  for (QueuedJobs host : {host_with_gap("", std::nullopt), host_with_gap("queue: {backfill: false}")}) {
    host.run('b', 1003, "any", minutes(1));
    EXPECT_EQ(host.holders(), "a");
  }
}

TEST(Backfill, ASlotsLimitCountsAsTheJobsOwn) {
  QueuedJobs host = host_with_gap("slots: {slot2: {time_limit: 1h}}");
  host.run('b', 1003, "any");
  host.run('c', 1003, "any");
  EXPECT_THAT(host.story, ElementsAre("0 a gets slot0", "0 b gets slot2"));
}

TEST(Backfill, AJobStaysWithinItsGapForAsLongAsTheWaiterWaits) {
  QueuedJobs host = host_with_gap();
  host.run('b', 1003, "any", hours(1));
  EXPECT_EQ(host.core.change_limit(id_of('b'), 1003, hours(2), true), hours(3));
  for (const uid_t by : {1003U, 0U}) {
    EXPECT_THAT(error_of([&] { host.core.change_limit(id_of('b'), by, hours(5), false); }),
                HasSubstr("a gap before job wwwwwwww, so its limit can be 3h59m at most"));
  }
  host.core.leave(id_of('w'));
  EXPECT_EQ(host.core.change_limit(id_of('b'), 1003, hours(5), false), hours(5));
}

TEST(Backfill, AWaiterThatShortensItsLimitGetsIntoTheGap) {
  QueuedJobs host = host_with_gap();
  host.run('b', 1003, "any");
  host.core.change_limit(id_of('b'), 1003, hours(1), false);
  host.settle();
  EXPECT_EQ(host.holders(), "ab");
}

TEST(Forecast, ItSaysWhyAndWhenAsFarAsLimitsTell) {
  QueuedJobs host = host_with_gap();
  host.run('b', 1003, "any");
  host.run('c', 1003, "any-2", hours(6));
  host.run('d', 1003, "all");
  EXPECT_THAT(outlooks(host), ElementsAre("GPUs are held; in 240m", "reserved for wwwwwwww; in 300m",
                                          "reserved for wwwwwwww; in 300m", "GPUs are held"));
  host.pass(hours(5) + minutes(1));
  EXPECT_EQ(host.holders(), "bc");
}

TEST(Forecast, ItNamesWhatElseStandsInTheWay) {
  QueuedJobs host(inventory_of(cards(3), "queue: {per_user: 1}"));
  host.run('a', 1001, "slot0", hours(1));
  host.run('b', 1001, "any");
  host.run('c', 1002, "slot0");
  host.run('d', 1003, "slot0");
  host.core.pause(id_of('d'));
  Conditions conditions(3);
  conditions[0] = {State::drained, "a new fan"};
  EXPECT_THAT(outlooks(host, conditions),
              ElementsAre("at the limit for one user; in 60m", "slot0 is drained: a new fan", "stopped"));
}

}  // namespace
}  // namespace gpuslot::testing
