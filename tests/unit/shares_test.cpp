// `--vram` in the core.
#include <gmock/gmock.h>

#include "property.hpp"
#include "queued_jobs.hpp"

namespace gpuslot::testing {
namespace {

using std::chrono::seconds;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr std::uint64_t gibibyte = std::uint64_t{1} << 30;

/// Each card has 16 GiB, of which its driver keeps one.
class SharedHost : public QueuedJobs {
 public:
  explicit SharedHost(unsigned count, const std::string& config = "")
      : QueuedJobs(with_memory(inventory_of(cards(count), config))) {
    condition.idle_vram = gibibyte;
  }

  void share(char id, std::uint64_t size, const std::string& wanted = "any") {
    LeaseRequest request = run_request(id, 1001, wanted);
    request.needs.vram = size * gibibyte;
    ask(request);
  }

 private:
  static Inventory with_memory(Inventory inventory) {
    for (Gpu& gpu : inventory.gpus) gpu.vram = 16 * gibibyte;
    return inventory;
  }
};

TEST(Shares, TheyArePackedOntoTheFullestCardThatHasRoom) {
  SharedHost host(3);
  for (const auto& [id, size] : std::map<char, unsigned>{{'a', 8}, {'b', 8}, {'c', 4}, {'d', 3}, {'e', 7}})
    host.share(id, size);
  host.run('w', 1002, "any");
  EXPECT_THAT(host.story, ElementsAre("0 a gets slot0", "0 b gets slot1", "0 c gets slot0", "0 d gets slot0",
                                      "0 e gets slot1", "0 w gets slot2"));
}

TEST(Shares, WhatNoCardHasFreeIsRefusedAndSoAreSeveralGpus) {
  SharedHost host(2);
  host.share('a', 16);
  host.share('b', 1, "any-2");
  host.share('c', 1, "all");
  EXPECT_THAT(host.story, ElementsAre("0 a is refused", "0 b is refused", "0 c is refused"));
}

TEST(Shares, ACardTakesOnlyOneWhereSharingIsOffOrMemoryCannotBeRead) {
  SharedHost off(1, "defaults: {vram_shares: 1}");
  SharedHost unreadable(1);
  unreadable.condition.hides_memory = true;
  for (SharedHost* host : {&off, &unreadable}) {
    host->share('a', 1);
    host->share('b', 1);
    EXPECT_EQ(host->holders(), "a");
  }
}

TEST(Shares, AWaiterEmptiesOneCardAndLeavesTheOtherOpen) {
  SharedHost host(2);
  host.share('a', 10);
  host.share('b', 6);
  host.run('w', 1002, "any");
  host.share('c', 8);
  host.share('d', 2);
  EXPECT_EQ(host.holders(), "ab");
  host.core.leave(id_of('c'));
  host.settle();
  host.end('b');
  EXPECT_THAT(host.story, ::testing::IsSupersetOf({"0 d gets slot0", "0 w gets slot1"}));
}

void require_no_card_overfilled(const SharedHost& host) {
  for (const Slot& slot : host.core.inventory().slots) {
    const Leases own =
        without(host.core.leases(), [&](const Lease& each) { return !contains(each.held.slots, slot.name); });
    const Leases sharers = without(own, [](const Lease& each) { return each.needs.vram == 0; });
    std::uint64_t sum = 0;
    for (const Lease& each : sharers) sum += each.needs.vram;
    RC_ASSERT(sum <= 15 * gibibyte);
    RC_ASSERT(own.size() <= (sharers.empty() ? slot.shares : slot.vram_shares));
    RC_ASSERT(sharers.size() == (sharers.empty() ? 0 : own.size()));
  }
}

// New small jobs keep coming, and the oldest holder ends after each. The card that is being emptied for the first
// waiter can give way to an emptier one, so that waiter is served within one round of holders for each card.
TEST(Shares, NoCardIsOverfilledAndNobodyStarves) {
  EXPECT_TRUE(holds([] {
    SharedHost host(1 + below(3), fmt::format("defaults: {{shares: {}, vram_shares: {}}}", 1 + below(2), 2 + below(5)));
    char first = 0;
    std::size_t ends_left = 0;
    for (char id = '0'; id <= 'z'; ++id) {
      const unsigned kind = below(12);
      kind < 2 ? host.run(id, 1002, kind == 0 ? "all" : "any") : host.share(id, kind == 2 ? 14 : 1 + below(4));
      require_no_card_overfilled(host);
      const std::vector<Waiter> queue = host.queue();
      if (queue.empty()) continue;
      if (std::exchange(first, queue[0].id[0]) != queue[0].id[0])
        ends_left = host.core.leases().size() * host.core.inventory().gpus.size();
      RC_ASSERT(ends_left-- > 0U);
      host.end(host.holders().at(0));
    }
  }));
}

TEST(Shares, OneThatIsOverIsWarnedAndEndedOnlyWhenAnotherHasTooLittle) {
  SharedHost host(1);
  host.share('a', 4);
  host.share('b', 4);
  host.memory['a'] = 10 * gibibyte;
  host.pass(seconds(60));
  host.share('c', 2);
  EXPECT_THAT(
      host.story,
      ElementsAre("0 a gets slot0", "0 b gets slot0",
                  HasSubstr("a warning: the job uses 10240 MiB of the memory of slot0, and its share is 4 GiB")));
  host.memory['a'] = 12 * gibibyte;
  host.pass(seconds(7));
  EXPECT_EQ(host.holders(), "bc");
  EXPECT_THAT(host.aftermaths.at('a').termination.value_or(Termination{}).why,
              HasSubstr("too little for another's share"));
  host.end('b', 1);
  EXPECT_TRUE(host.aftermaths.at('b').ruling.blames_host);
  host.end('c', 1);
  EXPECT_FALSE(host.aftermaths.at('c').ruling.blames_host);
}

TEST(Shares, AFailureIsExcusedByAnExcessThatOnlyItsVerdictSees) {
  for (const std::uint64_t used : {11U, 12U}) {
    SharedHost host(1);
    host.share('a', 4);
    host.share('b', 4);
    host.ruling.memory_used[id_of('a')] = used * gibibyte;
    host.end('b', 1);
    EXPECT_EQ(host.aftermaths.at('b').ruling.blames_host, used == 12);
  }
}

TEST(Shares, AnExcuseDoesNotLast) {
  SharedHost host(1);
  host.share('a', 4);
  host.share('b', 4);
  host.memory['a'] = 14 * gibibyte;
  host.pass(seconds(120));
  host.end('b', 1);
  EXPECT_THAT(host.story, Contains("2 a ends with 124"));
  EXPECT_FALSE(host.aftermaths.at('b').ruling.blames_host);
}

}  // namespace
}  // namespace gpuslot::testing
