// No job that works is ended as idle. Only the card is a model: the vendors' signs, their comparison and the core are
// real.
#include <gmock/gmock.h>

#include <random>

#include "driven_core.hpp"
#include "faults/holder_work.hpp"
#include "metrics_tables.hpp"
#include "vendors/amd/work.hpp"
#include "vendors/intel/work.hpp"
#include "vendors/nvidia/work.hpp"

namespace gpuslot::testing {
namespace {

using std::chrono::seconds;

enum class CardModel { radeon, instinct, instinct_on_7, nvidia, nvidia_cold, intel };

struct Burst {
  Duration start;
  Duration end;
};

struct SparseWork {
  Duration limit{};
  std::vector<Burst> bursts;
  bool has_one_process = false;  ///< else each burst is a process of its own
  bool only_copies = false;
  bool is_fenced = false;
};

/// A burst in each half of the limit, often at its very start or end.
SparseWork random_work(std::mt19937& dice, Duration start, int halves) {
  SparseWork work{
      std::array<Duration, 5>{seconds(4), seconds(20), seconds(60), seconds(150), seconds(400)}.at(dice() % 5)};
  work.has_one_process = dice() % 2 == 0;
  work.only_copies = dice() % 4 == 0;
  work.is_fenced = dice() % 2 == 0;
  const Duration half = work.limit / 2;
  for (int number = 0; number < halves; ++number) {
    const Duration length(dice() % 2 == 0 ? 100 : 100 + dice() % 900);
    const Duration room = half - length;
    const Duration offset = std::array{Duration(0), room, Duration(dice() % room.count())}.at(dice() % 3);
    const Duration begins = start + number * half + offset;
    work.bursts.push_back({begins, begins + length});
  }
  return work;
}

/// What the service would read at this moment.
HolderWork look_at(CardModel card, const SparseWork& work, Duration now) {
  std::uint64_t begun = 0;
  std::uint64_t ended = 0;
  std::uint64_t worked_ms = 0;
  Duration last_work{};
  for (const Burst& burst : work.bursts) {
    if (burst.start > now) break;
    ++begun;
    ended += burst.end <= now ? 1 : 0;
    last_work = std::min(burst.end, now);
    worked_ms += (last_work - burst.start).count();
  }
  const bool is_working = begun > ended;
  const bool has_process = work.has_one_process || is_working;
  const auto pid = static_cast<pid_t>(work.has_one_process ? 1000 : 1000 + begun);
  const unsigned percent = is_working && !work.only_copies ? 100 : 0;
  const std::uint64_t brief_ended = work.has_one_process ? 0 : ended;
  HolderWork seen;
  if (card == CardModel::intel) {
    seen.cards.counters["gt0"] = intel::time_at_work(now, now.count() - worked_ms);
  } else if (card == CardModel::nvidia || card == CardModel::nvidia_cold) {
    nvidia::CardSamples samples{percent, {{"kernels", 0}, {"memory", 0}}, {}, card == CardModel::nvidia};
    if (has_process) samples.processes = {static_cast<unsigned>(pid)};
    if (now - last_work < seconds(16) && (has_process || samples.is_persistent))
      samples.last_work[work.only_copies ? "memory" : "kernels"] = last_work.count();
    seen.cards = nvidia::signs_in(samples);
  } else {
    const std::uint64_t activity = 1 + (work.only_copies ? 0 : 100 * worked_ms);
    const auto noise = static_cast<char>(now.count());
    amd::CardLook look{static_cast<double>(percent),
                       card == CardModel::radeon ? metrics_table(3, ~std::uint64_t{0}, noise)
                                                 : metrics_table(card == CardModel::instinct ? 5 : 9, activity, noise)};
    // It sleeps while its GPU works, so a burst costs it 50 microseconds of CPU time.
    if (has_process) look.processes.push_back({pid, work.only_copies ? 1000 * worked_ms : 0, 50'000 * begun});
    seen.cards = amd::signs_in(look);
    seen.cards.process_list = work.has_one_process ? 0 : begun + ended;
  }
  seen.cards.time = now;
  seen.effort = {.opens = work.is_fenced && !work.has_one_process ? begun : 0,
                 .is_fenced = work.is_fenced,
                 .page_faults_of_ended = 3000 * brief_ended};
  return seen;
}

/// The story of a job that works so, and then for two limits more does nothing.
Strings story_of(CardModel card, std::uint32_t seed, Strings& at_end_of_work) {
  constexpr int halves = 5;
  static const Inventory inventory = inventory_of(cards(1));
  DrivenCore host(inventory);
  std::mt19937 dice(seed);
  const SparseWork work = random_work(dice, host.now, halves);
  HolderWork last{{"it has not been read yet"}};
  host.read_use = [&](const Lease& /*lease*/) {
    const HolderWork now = look_at(card, work, host.now);
    UseReading reading = use_between(std::exchange(last, now), now);
    reading.is_costly = card == CardModel::nvidia || card == CardModel::nvidia_cold;
    return reading;
  };
  LeaseRequest request = DrivenCore::run_request('a', 1001, "any");
  request.idle_limit = work.limit;
  host.ask(request);
  host.pass(halves * work.limit / 2);
  at_end_of_work = host.story;
  if (seed % 20 == 0) host.pass(2 * work.limit + seconds(40));
  return host.story;
}

class SparseWorkOn : public ::testing::TestWithParam<CardModel> {};

TEST_P(SparseWorkOn, NoJobIsEndedWhileItWorksAndEachIsOnceItStops) {
  using ::testing::Contains;
  using ::testing::HasSubstr;
  for (std::uint32_t seed = 0; seed < 1000; ++seed) {
    Strings at_end_of_work;
    const Strings story = story_of(GetParam(), seed, at_end_of_work);
    ASSERT_THAT(at_end_of_work, ::testing::Not(Contains(HasSubstr("SIGTERM")))) << "seed " << seed;
    if (seed % 20 != 0) continue;
    ASSERT_THAT(story, Contains(HasSubstr("SIGTERM"))) << "seed " << seed;
  }
}

INSTANTIATE_TEST_SUITE_P(EachKindOfCard, SparseWorkOn,
                         ::testing::Values(CardModel::radeon, CardModel::instinct, CardModel::instinct_on_7,
                                           CardModel::nvidia, CardModel::nvidia_cold, CardModel::intel));

}  // namespace
}  // namespace gpuslot::testing
