#include "sys/clock.hpp"

#include <algorithm>
#include <ctime>
#include <limits>

namespace gpuslot {
namespace {

Duration read_clock(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return Duration(std::int64_t{now.tv_sec} * 1000 + now.tv_nsec / 1000000);
}

}  // namespace

Duration uptime() { return read_clock(CLOCK_BOOTTIME); }

Duration time_awake() { return read_clock(CLOCK_MONOTONIC); }

Duration unix_time() { return read_clock(CLOCK_REALTIME); }

int poll_timeout(std::optional<Duration> deadline) {
  if (!deadline) return -1;
  return static_cast<int>(std::clamp<std::int64_t>((*deadline - uptime()).count(), 0, std::numeric_limits<int>::max()));
}

}  // namespace gpuslot
