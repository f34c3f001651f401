// A card that dies under its holder, an outage of the host, and `run --requeue`.
#include <gmock/gmock.h>

#include "driven_core.hpp"

namespace gpuslot::testing {
namespace {

using std::chrono::hours;
using std::chrono::minutes;
using std::chrono::seconds;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

void kill_card(DrivenCore& host, std::size_t gpu) {
  host.faults.push_back({host.core.inventory().gpus.at(gpu).id, "it is dead"});
  host.ruling = {.blames_host = true, .cause = "it is dead"};
}

LeaseRequest requeued_request(char id) {
  LeaseRequest request = DrivenCore::run_request(id, 1001, "any");
  request.may_requeue = true;
  return request;
}

/// What the `run` of the job with the first id asks next.
LeaseRequest successor_of(char first, char failed, char id) {
  LeaseRequest request = requeued_request(first);
  request.id = std::string(32, id);
  request.follows = std::string(32, failed);
  return request;
}

TEST(DeadCards, AStalledHolderIsToldAndEndedAMinuteLaterAndTheCardIsThenRecovered) {
  DrivenCore host(inventory_of(cards(2), "health: {recover: mend}"));
  LeaseRequest request = DrivenCore::run_request('a', 1001, "slot0");
  request.fault_code = 42;
  host.ask(request);
  host.ask(DrivenCore::run_request('b', 1002, "slot1"));
  host.pass(seconds(3));
  kill_card(host, 0);
  host.ruling = {};  // the card works again by the time of the verdict
  host.pass(hours(1));
  EXPECT_THAT(host.story, ElementsAre("0 a gets slot0", "0 b gets slot1",
                                      "5 a warning: it is dead. The job will be ended once it has done no work for 60s",
                                      "65 a SIGTERM", "65 a ends with 42", HasSubstr("65 - recovers")));
  EXPECT_TRUE(host.aftermaths.at('a').ruling.blames_host);
}

TEST(DeadCards, ARecordOfTheKernelsIsReadWithinASecond) {
  DrivenCore host(inventory_of(cards(1)));
  host.ask(DrivenCore::run_request('a', 1001, "any"));
  host.pass(seconds(6));
  kill_card(host, 0);
  host.core.kernel_has_news();
  host.settle();
  host.pass(seconds(2));
  EXPECT_THAT(host.story.back(), HasSubstr("7 a warning"));
}

TEST(DeadCards, AHolderThatWorksOnIsLeftUntilItStops) {
  DrivenCore host(inventory_of(cards(1)));
  host.use['a'] = UseReading::Kind::busy;
  host.ask(DrivenCore::run_request('a', 1001, "any"));
  kill_card(host, 0);
  host.pass(hours(1));
  EXPECT_THAT(host.story, Not(Contains(HasSubstr("SIGTERM"))));
  host.use.clear();
  host.pass(seconds(61));
  EXPECT_THAT(host.story.back(), EndsWith("a ends with 124"));
}

TEST(DeadCards, NobodyIsEndedAfterACureOrUnderNever) {
  DrivenCore cured(inventory_of(cards(1)));
  DrivenCore patient(inventory_of(cards(1), "health: {end_holders: never}"));
  for (DrivenCore* host : {&cured, &patient}) {
    host->ask(DrivenCore::run_request('a', 1001, "any"));
    kill_card(*host, 0);
    host->pass(seconds(30));
  }
  cured.faults.clear();
  for (DrivenCore* host : {&cured, &patient}) host->pass(hours(1));
  EXPECT_THAT(cured.story, ElementsAre("0 a gets slot0", HasSubstr("warning"), "35 a slot0 works again"));
  EXPECT_THAT(patient.story, ElementsAre("0 a gets slot0", "5 a warning: it is dead"));
}

TEST(DeadCards, AWorkerWithNoJobGivesItsDeadCardBackAndIsNotSignalled) {
  DrivenCore host(inventory_of(cards(1)));
  LeaseRequest request = DrivenCore::run_request('a', 1001, "any");
  request.holder.processes.caller.reset();
  request.standby = true;
  host.ask(request);
  kill_card(host, 0);
  host.pass(minutes(5));
  EXPECT_THAT(host.story, ElementsAre("0 a gets slot0", "5 a ends with -1"));
}

TEST(DeadCards, AnOutageIsProbedAgainOnlyWhileSomebodyWaits) {
  DrivenCore host(inventory_of(cards(1)));
  host.has_outage = true;
  host.pass(minutes(1));
  host.ask(DrivenCore::run_request('a', 1001, "any"));
  host.pass(seconds(25));
  host.core.leave(std::string(32, 'a'));
  host.pass(hours(1));
  EXPECT_THAT(host.story, ElementsAre("60 - probes again", "70 - probes again", "80 - probes again"));
}

TEST(Requeue, TheNextAttemptGoesBeforeThoseWhoHaveWaitedLonger) {
  for (const char* config : {"", "queue: {order: fair}"}) {
    DrivenCore host(inventory_of(cards(2), config));
    host.ask(DrivenCore::run_request('b', 1002, "slot1"));
    host.ask(DrivenCore::run_request('c', 1003, "slot1"));
    host.pass(seconds(1));
    host.ask(requeued_request('a'));
    kill_card(host, 0);
    host.core.finish(std::string(32, 'a'), 1, false);
    host.settle();
    ASSERT_TRUE(host.aftermaths.at('a').is_requeued);
    EXPECT_NE(host.core.lease(std::string(32, 'a')), nullptr);
    host.ask(successor_of('a', 'a', 'd'));
    host.core.finish(std::string(32, 'b'), 0, false);
    host.settle();
    EXPECT_THAT(host.story.back(), EndsWith("d gets slot1")) << config;
  }
}

TEST(Requeue, ThreeTimesAtMost) {
  DrivenCore host(inventory_of(cards(1)));
  host.ruling = {.blames_host = true, .had_trespasser = true};
  host.ask(requeued_request('a'));
  for (const char id : {'a', 'b', 'c', 'd'}) {
    host.core.finish(std::string(32, id), 1, false);
    host.settle();
    EXPECT_EQ(host.aftermaths.at(id).is_requeued, id != 'd');
    if (id != 'd') host.ask(successor_of('a', id, static_cast<char>(id + 1)));
  }
}

TEST(Requeue, NotAfterAPassACancellationOrTheJobsOwnFailure) {
  DrivenCore host(inventory_of(cards(3)));
  for (const char id : {'a', 'b', 'c'}) host.ask(requeued_request(id));
  host.core.finish(std::string(32, 'a'), 1, false);
  host.settle();
  host.ruling = {.blames_host = true, .cause = "it is dead"};
  host.core.finish(std::string(32, 'b'), 0, false);
  host.core.cancel(std::string(32, 'c'), 1001);
  host.pass(minutes(1));
  for (const char id : {'a', 'b', 'c'}) EXPECT_FALSE(host.aftermaths.at(id).is_requeued) << id;
  EXPECT_THAT(host.core.leases(), IsEmpty());
}

TEST(Requeue, LeftoversAreEndedFirst) {
  DrivenCore host(inventory_of(cards(1)));
  host.ask(requeued_request('a'));
  host.leftovers['a'] = {.count = 1, .may_use_gpu = true};
  host.ignores_sigterm = {'a'};
  kill_card(host, 0);
  host.core.finish(std::string(32, 'a'), 1, true);
  host.pass(seconds(9));
  EXPECT_FALSE(host.aftermaths.contains('a'));
  host.pass(seconds(2));
  EXPECT_TRUE(host.aftermaths.at('a').is_requeued);
}

TEST(Requeue, ACommandThatIsStuckInTheKernelKeepsOnlyItsOwnCard) {
  DrivenCore host(inventory_of(cards(2)));
  host.cannot_be_killed = {'a'};
  host.ask(requeued_request('a'));
  kill_card(host, 0);
  host.pass(minutes(2));
  ASSERT_TRUE(host.aftermaths.at('a').is_requeued);
  host.ask(successor_of('a', 'a', 'b'));
  EXPECT_THAT(host.story.back(), EndsWith("b gets slot1"));
  EXPECT_EQ(host.core.leases().size(), 2U);
}

TEST(Requeue, NoOtherProcessCanClaimThePlace) {
  DrivenCore host(inventory_of(cards(1)));
  host.ask(requeued_request('a'));
  kill_card(host, 0);
  host.core.finish(std::string(32, 'a'), 1, false);
  host.settle();
  host.ask(successor_of('b', 'a', 'b'));
  EXPECT_FALSE(host.core.waiter(std::string(32, 'b'))->needs.is_requeued);
  host.pass(seconds(6));
  EXPECT_THAT(host.core.leases(), IsEmpty());
}

}  // namespace
}  // namespace gpuslot::testing
