#include <gmock/gmock.h>

#include "driven_core.hpp"

namespace gpuslot::testing {
namespace {

using ::testing::ElementsAre;

/// Job a has ended on slot0 and job b on slot1, and each has left an idle process.
class Leftovers : public ::testing::Test {
 protected:
  Leftovers() {
    for (const char id : {'a', 'b'}) {
      host_.ask(DrivenCore::run_request(id, 1000, id == 'a' ? "slot0" : "slot1"));
      host_.leftovers[id] = {.count = 1};
      host_.core.finish(std::string(32, id), 0, true);
    }
    host_.story.clear();
  }

  void ask_with_no_wait(char id, const std::string& wanted) {
    LeaseRequest request = DrivenCore::run_request(id, 1001, wanted);
    request.deadline = host_.now;
    host_.ask(request);
  }

  DrivenCore host_{inventory_of(cards(2))};
};

TEST_F(Leftovers, KeepAGpuForTenMinutesWhileNobodyAsks) {
  host_.pass(std::chrono::minutes(11));
  EXPECT_THAT(host_.story, ElementsAre("600 a ends with 0", "600 b ends with 0"));
}

TEST_F(Leftovers, KeepItFromAWaiterForNineSecondsAndOnlyTheOneThatItNeedsGivesWay) {
  host_.ask(DrivenCore::run_request('c', 1001, "slot1"));
  host_.pass(std::chrono::minutes(1));
  EXPECT_THAT(host_.story, ElementsAre("9 b ends with 0", "9 c gets slot1"));
}

TEST_F(Leftovers, GiveWayAtOnceAfterThatEvenToARequestThatWillNotWait) {
  host_.pass(std::chrono::seconds(5));
  ask_with_no_wait('c', "any");
  host_.pass(std::chrono::seconds(5));
  ask_with_no_wait('d', "any");
  EXPECT_THAT(host_.story, ElementsAre("5 c is refused", "10 a ends with 0", "10 d gets slot0"));
}

TEST_F(Leftovers, ThatHaveJustOpenedTheGpuKeepIt) {
  host_.pass(std::chrono::seconds(20));
  host_.leftovers['a'].may_use_gpu = true;
  ask_with_no_wait('c', "slot0");
  host_.ask(DrivenCore::run_request('d', 1001, "all"));
  host_.pass(std::chrono::seconds(20));
  EXPECT_THAT(host_.story, ElementsAre("20 c is refused"));
}

TEST_F(Leftovers, GiveWayToADrainAndAScheduler) {
  host_.pass(std::chrono::seconds(20));
  host_.core.reclaim({1});
  host_.settle();
  host_.pass(std::chrono::seconds(5));
  host_.core.host_changed(host_.core.inventory(), {0});
  host_.pass(std::chrono::seconds(5));
  EXPECT_THAT(host_.story, ElementsAre("20 b ends with 0", ::testing::MatchesRegex("2[56] a ends with 0")));
}

TEST(Ending, AJobIsToldIfItHeldItsGpuForOverAMinuteAndNeverUsedIt) {
  DrivenCore host(inventory_of(cards(4)));
  host.use = {{'c', UseReading::Kind::busy}, {'d', UseReading::Kind::unknown}};
  for (const char id : {'a', 'b', 'c', 'd'}) host.ask(DrivenCore::run_request(id, 1000, "any"));
  host.pass(std::chrono::seconds(50));
  host.use.erase('c');
  host.core.finish(std::string(32, 'a'), 0, true);
  host.pass(std::chrono::seconds(20));
  for (const char id : {'b', 'c', 'd'}) host.core.finish(std::string(32, id), 0, true);
  host.settle();
  EXPECT_EQ(host.aftermaths.at('b').unused_for, std::chrono::seconds(70));
  for (const char id : {'a', 'c', 'd'}) EXPECT_EQ(host.aftermaths.at(id).unused_for, std::nullopt) << id;
}

TEST(Ending, AFailureThatIsTheHostsHasTheFaultCode) {
  DrivenCore host(inventory_of(cards(2)));
  host.ruling.blames_host = true;
  for (const char id : {'a', 'b'}) {
    LeaseRequest request = DrivenCore::run_request(id, 1000, "slot0");
    request.fault_code = 42;
    host.ask(request);
    host.core.finish(request.id, id == 'a' ? 1 : 0, true);
    host.settle();
  }
  EXPECT_THAT(host.story, ElementsAre("0 a gets slot0", "0 a ends with 42", "0 b gets slot0", "0 b ends with 0"));
}

TEST(Ending, AJobIsKilledWithNoDelayWhenItsSchedulersJobHasEnded) {
  DrivenCore host(inventory_of(cards(1)));
  host.ask(DrivenCore::run_request('a', 1000, "any"));
  host.core.supervisor_ended(std::string(32, 'a'));
  host.settle();
  EXPECT_THAT(host.story, ElementsAre("0 a gets slot0", "0 a SIGKILL", "0 a ends with 1"));
}

}  // namespace
}  // namespace gpuslot::testing
