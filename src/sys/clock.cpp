#include "sys/clock.hpp"

#include <algorithm>
#include <ctime>
#include <limits>

#include "sys/file.hpp"

namespace gpuslot {
namespace {

using std::chrono::nanoseconds;

nanoseconds read_clock(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return std::chrono::seconds(now.tv_sec) + nanoseconds(now.tv_nsec);
}

/// Returns how far the boot clock of this process's time namespace is ahead of the host's.
nanoseconds boottime_offset() {
  for (const auto& line : split(read_attribute("/proc/self/timens_offsets").value_or(""), '\n')) {
    Strings words = split(line, ' ');
    std::erase(words, "");
    if (words.size() == 3 && words[0] == "boottime")
      return std::chrono::seconds(parse_number<std::int64_t>(words[1]).value_or(0)) +
             nanoseconds(parse_number<std::int64_t>(words[2]).value_or(0));
  }
  return {};
}

}  // namespace

std::chrono::microseconds exact_uptime() {
  static const nanoseconds offset = boottime_offset();
  return duration_cast<std::chrono::microseconds>(read_clock(CLOCK_BOOTTIME) - offset);
}

Duration uptime() { return duration_cast<Duration>(exact_uptime()); }

Duration time_awake() { return duration_cast<Duration>(read_clock(CLOCK_MONOTONIC)); }

Duration unix_time() { return duration_cast<Duration>(read_clock(CLOCK_REALTIME)); }

int poll_timeout(std::optional<Duration> deadline) {
  if (!deadline) return -1;
  return static_cast<int>(std::clamp<std::int64_t>((*deadline - uptime()).count(), 0, std::numeric_limits<int>::max()));
}

}  // namespace gpuslot
