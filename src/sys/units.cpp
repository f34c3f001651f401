#include "sys/units.hpp"

#include <array>
#include <cmath>
#include <ctime>

#include "sys/lists.hpp"
#include "sys/text.hpp"

namespace gpuslot {
namespace {

struct Quantity {
  double number = 0;
  std::string unit;
};

/// Takes a number and the word after it off the front of lower-case text.
std::optional<Quantity> take_quantity(std::string_view& text) {
  Quantity quantity;
  const std::size_t digits = std::min(text.find_first_not_of("0123456789."), text.size());
  const auto result = std::from_chars(text.data(), text.data() + digits, quantity.number);
  if (result.ec != std::errc() || result.ptr != text.data() + digits) return std::nullopt;
  text = trim(text.substr(digits));
  quantity.unit = text.substr(0, text.find_first_not_of("abcdefghijklmnopqrstuvwxyz"));
  text = trim(text.substr(quantity.unit.size()));
  return quantity;
}

std::optional<double> milliseconds_in(const std::string& unit) {
  constexpr std::array<std::pair<const char*, double>, 6> units{{{"ms msec", 1},
                                                                 {"s sec secs second seconds", 1e3},
                                                                 {"m min mins minute minutes", 60e3},
                                                                 {"h hr hrs hour hours", 3600e3},
                                                                 {"d day days", 86400e3},
                                                                 {"w wk week weeks", 7 * 86400e3}}};
  for (const auto& [names, factor] : units) {
    if (contains(split(names, ' '), unit)) return factor;
  }
  return std::nullopt;
}

}  // namespace

std::optional<Duration> parse_duration(std::string_view text) {
  const std::string folded = lower(trim(text));
  std::string_view rest = folded;
  double total = 0;
  do {
    const bool first = rest.size() == folded.size();
    const auto quantity = take_quantity(rest);
    if (!quantity) return std::nullopt;
    const auto factor = milliseconds_in(first && rest.empty() && quantity->unit.empty() ? "s" : quantity->unit);
    if (!factor) return std::nullopt;
    total += quantity->number * *factor;
  } while (!rest.empty());
  if (total > 366 * 86400e3) return std::nullopt;
  return from_seconds(total / 1000);
}

std::string format_duration(Duration duration) {
  const auto seconds = std::max<std::int64_t>(duration.count(), 0) / 1000;
  if (seconds == 0 && duration.count() > 0) return fmt::format("{}ms", duration.count());
  if (seconds < 300) return fmt::format("{}s", seconds);
  const std::string minutes = fmt::format("{}m", seconds / 60 % 60);
  return seconds < 3600 ? minutes : fmt::format("{}h{}", seconds / 3600, minutes);
}

std::optional<std::uint64_t> parse_size(std::string_view text) {
  const std::string folded = lower(trim(text));
  std::string_view rest = folded;
  const auto quantity = take_quantity(rest);
  if (!quantity || !rest.empty()) return std::nullopt;
  double bytes = quantity->number;
  if (const std::string_view unit = quantity->unit; !unit.empty() && unit != "b") {
    const std::size_t power = std::string_view("kmgt").find(unit[0]);
    if (power == std::string_view::npos || !contains(std::array{"", "b", "i", "ib"}, unit.substr(1))) {
      return std::nullopt;
    }
    bytes = std::ldexp(bytes, 10 * (static_cast<int>(power) + 1));
  }
  if (bytes > 0x1p52) return std::nullopt;
  return static_cast<std::uint64_t>(bytes);
}

std::string format_size(std::uint64_t bytes) {
  constexpr std::uint64_t gib = 1 << 30;
  return bytes >= gib && bytes % gib == 0 ? fmt::format("{} GiB", bytes >> 30) : fmt::format("{} MiB", bytes >> 20);
}

std::optional<CpuSet> parse_cpus(std::string_view text) {
  constexpr unsigned most_cpus = 8192;  // the kernel's largest NR_CPUS
  CpuSet cpus;
  for (const auto& range : split(trim(text), ',')) {
    const Strings ends = split(range, '-');
    if (ends.empty() || ends.size() > 2) return std::nullopt;
    const auto first = parse_number<unsigned>(trim(ends.front()));
    const auto last = parse_number<unsigned>(trim(ends.back()));
    if (!first || !last || *first > *last || *last >= most_cpus) return std::nullopt;
    for (unsigned cpu = *first; cpu <= *last; ++cpu) cpus.insert(cpus.end(), cpu);
  }
  return cpus;
}

std::string format_cpus(const CpuSet& cpus) {
  Strings ranges;
  for (const unsigned cpu : cpus) {
    if (!cpus.contains(cpu - 1)) {
      ranges.push_back(std::to_string(cpu));
    } else if (!cpus.contains(cpu + 1)) {
      ranges.back() += fmt::format("-{}", cpu);
    }
  }
  return join(ranges, ",");
}

namespace {

std::tm local_parts(Duration since_1970) {
  const std::time_t seconds = std::chrono::floor<std::chrono::seconds>(since_1970).count();
  std::tm parts{};
  localtime_r(&seconds, &parts);
  return parts;
}

/// Returns the local date `days_back` days before `now`. A day is not always 24 hours long, so this function counts by
/// the calendar.
std::string local_date(Duration now, int days_back) {
  std::tm parts = local_parts(now);
  parts.tm_mday -= days_back;
  timegm(&parts);
  return fmt::format("{}-{:02}-{:02}", parts.tm_year + 1900, parts.tm_mon + 1, parts.tm_mday);
}

}  // namespace

std::string format_local_time(Duration since_1970) {
  const std::tm parts = local_parts(since_1970);
  return fmt::format("{} {:02}:{:02}:{:02}", local_date(since_1970, 0), parts.tm_hour, parts.tm_min, parts.tm_sec);
}

std::optional<Duration> parse_date(std::string_view text, Duration now) {
  std::string date(trim(text));
  for (const auto& [word, days_back] : {std::pair{"today", 0}, {"yesterday", 1}}) {
    if (lower(date).starts_with(word)) date.replace(0, std::string_view(word).size(), local_date(now, days_back));
  }
  if (date.find(':') <= 2) {
    const auto of_today = parse_date("today " + date, now);
    return of_today > now ? parse_date("yesterday " + date, now) : of_today;
  }
  const bool is_utc = date.ends_with('Z');
  if (is_utc) date.pop_back();
  std::ranges::replace(date, 'T', ' ');
  for (const char* form : {"%Y-%m-%d %H:%M:%S", "%Y-%m-%d %H:%M", "%Y-%m-%d"}) {
    std::tm parts{.tm_isdst = -1};
    const char* end = strptime(date.c_str(), form, &parts);
    if (end == nullptr || *end != '\0' || parts.tm_year < 70) continue;
    const int day = parts.tm_mday;
    const std::time_t seconds = is_utc ? timegm(&parts) : mktime(&parts);
    // mktime and timegm move a date that does not exist, such as February 30, to another day.
    if (parts.tm_mday == day) return std::chrono::seconds(seconds);
  }
  return std::nullopt;
}

std::string format_time(Duration since_1970) {
  // This function avoids gmtime, which loads the time zone first.
  const auto day = std::chrono::floor<std::chrono::days>(since_1970);
  const std::chrono::year_month_day date{std::chrono::sys_days(day)};
  const std::chrono::hh_mm_ss time(since_1970 - day);
  return fmt::format("{}-{:02}-{:02}T{:02}:{:02}:{:02}Z", static_cast<int>(date.year()),
                     static_cast<unsigned>(date.month()), static_cast<unsigned>(date.day()), time.hours().count(),
                     time.minutes().count(), time.seconds().count());
}

}  // namespace gpuslot
