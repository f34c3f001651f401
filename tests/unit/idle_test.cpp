#include <gtest/gtest.h>

#include "hardware/work.hpp"
#include "policy/core.hpp"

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
