#include <gtest/gtest.h>

#include "faults/holder_work.hpp"
#include "hardware/work.hpp"
#include "metrics_tables.hpp"
#include "policy/core.hpp"
#include "vendors/amd/work.hpp"

namespace gpuslot {
namespace {

TEST(Idle, OnlyTwoReadingsThatStandStillAreIdle) {
  const WorkSigns unreadable{"no file"};
  const WorkSigns busy{.is_busy = true};
  const auto counted = [](std::uint64_t value) { return WorkSigns{.counters = {{"ticks", {value, 2}}}}; };
  EXPECT_EQ(activity_between({}, {}), Activity::idle);
  EXPECT_EQ(activity_between(counted(10), counted(12)), Activity::idle);
  EXPECT_EQ(activity_between(counted(10), counted(13)), Activity::busy);
  EXPECT_EQ(activity_between(counted(0xfffffff0), counted(5)), Activity::busy);  // it has wrapped round
  EXPECT_EQ(activity_between({}, counted(0)), Activity::busy);
  EXPECT_EQ(activity_between(counted(0), {}), Activity::busy);
  EXPECT_EQ(activity_between(busy, {}), Activity::busy);
  EXPECT_EQ(activity_between(unreadable, busy), Activity::busy);
  EXPECT_EQ(activity_between({}, unreadable), Activity::unknown);
  EXPECT_EQ(activity_between(unreadable, counted(1)), Activity::unknown);
}

TEST(Idle, SamplesProveNothingOfATimeThatTheyDoNotReach) {
  const auto read_at = [](int second) {
    return WorkSigns{.reach = std::chrono::seconds(16), .time = std::chrono::seconds(second)};
  };
  EXPECT_EQ(activity_between(read_at(100), read_at(115)), Activity::idle);
  EXPECT_EQ(activity_between(read_at(100), read_at(117)), Activity::unknown);
}

TEST(Idle, TheActivityCounterIsFoundInEachVersionOfGpuMetrics) {
  using testing::metrics_table;
  for (unsigned revision = 1; revision <= 9; ++revision) {
    const std::string table = metrics_table(revision, 0x01020304, 0x55);
    EXPECT_EQ(amd::accumulated_activity(table), 0x01020304U) << revision;
    EXPECT_EQ(amd::accumulated_activity(metrics_table(revision, ~std::uint64_t{0}, 0x55)), std::nullopt) << revision;
    for (std::size_t size = 0; size < table.find("\x04\x03\x02\x01") + 4; ++size)
      EXPECT_EQ(amd::accumulated_activity(table.substr(0, size)), std::nullopt) << revision << " " << size;
  }
  EXPECT_EQ(metrics_table(5, 7, 0x55).find('\x07'), 120U);
  std::string of_an_apu = metrics_table(3, 7, 0x55);
  of_an_apu[2] = 2;
  for (const std::string& table : {of_an_apu, metrics_table(0, 7, 0x55), metrics_table(10, 7, 0x55)})
    EXPECT_EQ(amd::accumulated_activity(table), std::nullopt);
}

TEST(Idle, AProcessThatCameAndWentCountsUnlessItCannotHaveHadTheGpu) {
  const auto kind_after = [](bool is_fenced, std::uint64_t opens, std::uint64_t faults, std::uint64_t process_list) {
    const HolderWork before{{.misses_brief_processes = true}, {}, Effort{.is_fenced = is_fenced}};
    const HolderWork now{
        {.misses_brief_processes = true, .process_list = process_list}, {}, Effort{opens, is_fenced, faults}};
    return use_between(before, now).kind;
  };
  using enum UseReading::Kind;
  EXPECT_EQ(kind_after(true, 1, 0, 0), busy);
  EXPECT_EQ(kind_after(true, 0, 100, 1), busy);
  EXPECT_EQ(kind_after(false, 0, 3000, 0), busy);
  EXPECT_EQ(kind_after(true, 0, 3000, 0), idle);  // a build
  EXPECT_EQ(kind_after(false, 0, 100, 0), idle);  // a loop round sleep(1)
  EXPECT_EQ(kind_after(true, 0, 0, 1), idle);     // another holder's process
}

TEST(Idle, AHolderOfADeadCardIsStalledUnlessItMayBeDoingAnything) {
  const auto is_stalled = [](const WorkSigns& cards, std::uint64_t ticks, std::uint64_t bytes) {
    return use_between({cards, {}, Effort{}}, {cards, {}, Effort{.ticks = ticks, .bytes = bytes}}).is_stalled;
  };
  const WorkSigns unreadable{"no answer"};
  EXPECT_TRUE(is_stalled({}, 0, 0));
  EXPECT_TRUE(is_stalled({}, 500, 0));  // it spins
  EXPECT_TRUE(is_stalled(unreadable, 1, 4096));
  EXPECT_FALSE(is_stalled(unreadable, 500, 0));
  EXPECT_FALSE(is_stalled({}, 0, 1 << 24));  // it saves its results
  EXPECT_FALSE(is_stalled({.is_busy = true}, 0, 0));
}

TEST(Idle, EngineTimeLeavesOutMemoryAndCapacity) {
  EXPECT_EQ(engine_time("drm-memory-vram:\t512 KiB\ndrm-engine-gfx:\t40 ns\ndrm-engine-capacity-video:\t2\n"
                        "drm-engine-compute:\t2 ns\n"),
            42);
}

TEST(Idle, AWarningComesATenthOrFiveMinutesAhead) {
  EXPECT_EQ(warning_ahead_of(std::chrono::minutes(30)), std::chrono::minutes(3));
  EXPECT_EQ(warning_ahead_of(std::chrono::hours(4)), std::chrono::minutes(5));
}

}  // namespace
}  // namespace gpuslot
