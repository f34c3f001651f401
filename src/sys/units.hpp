// Durations, sizes and CPU lists, as people type and read them.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <set>
#include <string>

namespace gpuslot {

using Duration = std::chrono::milliseconds;
using CpuSet = std::set<unsigned>;

/// Parses a duration of at most a year, such as "90s", "5 min", "1h30m" or "1.5h". A bare number is seconds.
std::optional<Duration> parse_duration(std::string_view text);
std::string format_duration(Duration duration);

/// Parses a size such as "32G", "32 GiB" or "512mb". Every unit is a power of 1024, as podman reads it. A bare number
/// is bytes.
std::optional<std::uint64_t> parse_size(std::string_view text);
std::string format_size(std::uint64_t bytes);

/// Parses a list of CPUs such as "0-15,32-47".
std::optional<CpuSet> parse_cpus(std::string_view text);
std::string format_cpus(const CpuSet& cpus);

inline double in_seconds(Duration duration) { return std::chrono::duration<double>(duration).count(); }
inline Duration from_seconds(double seconds) {
  return std::chrono::round<Duration>(std::chrono::duration<double>(seconds));
}
/// Parses "2026-01-31", "2026-01-31 08:00" or "2026-01-31T08:00:00Z" into the time since 1970. The text is in local
/// time unless it ends in Z. "today" and "yesterday" stand for their dates, and "08:00" alone is the last such time
/// before `now`.
std::optional<Duration> parse_date(std::string_view text, Duration now);

/// Formats a time in UTC, as in "2026-01-31T08:00:00Z".
std::string format_time(Duration since_1970);
/// Formats a time in the user's time zone, as in "2026-01-31 09:00:00".
std::string format_local_time(Duration since_1970);

}  // namespace gpuslot
