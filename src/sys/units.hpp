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

/// "90s", "5 min", "1h30m", "1.5h"; a bare number is seconds. At most a year.
std::optional<Duration> parse_duration(std::string_view text);
std::string format_duration(Duration duration);

/// "32G", "32 GiB", "512mb": all in powers of 1024, as podman reads them. A bare number is bytes.
std::optional<std::uint64_t> parse_size(std::string_view text);
std::string format_size(std::uint64_t bytes);

/// "0-15,32-47".
std::optional<CpuSet> parse_cpus(std::string_view text);
std::string format_cpus(const CpuSet& cpus);

inline double in_seconds(Duration duration) { return std::chrono::duration<double>(duration).count(); }
inline Duration from_seconds(double seconds) {
  return std::chrono::round<Duration>(std::chrono::duration<double>(seconds));
}
/// "2026-01-31", "2026-01-31 08:00" or "2026-01-31T08:00:00Z", as time since 1970. It is local time unless it ends in
/// Z. "today" and "yesterday" stand for their dates, and "08:00" alone is the last such time before `now`.
std::optional<Duration> parse_date(std::string_view text, Duration now);

/// "2026-01-31T08:00:00Z".
std::string format_time(Duration since_1970);
/// "2026-01-31 09:00:00", in the user's time zone.
std::string format_local_time(Duration since_1970);

}  // namespace gpuslot
