#include "hardware/work.hpp"

#include <algorithm>
#include <ctime>

#include "sys/json_fields.hpp"
#include "sys/process.hpp"

namespace gpuslot {

GPUSLOT_JSON_FIELDS(WorkCounter, value, slack)

GPUSLOT_SPARSE_JSON(, WorkSigns, obstacle, is_busy, counters, misses_brief_processes, process_list, reach, time)

void WorkSigns::add(const std::string& prefix, const WorkSigns& other) {
  if (obstacle.empty()) obstacle = other.obstacle;
  is_busy = is_busy || other.is_busy;
  for (const auto& [name, counter] : other.counters) counters[prefix + name] = counter;
  misses_brief_processes = misses_brief_processes || other.misses_brief_processes;
  process_list += other.process_list;
  if (other.reach) reach = std::min(reach.value_or(*other.reach), *other.reach);
  if (other.time) time = std::min(time.value_or(*other.time), *other.time);
}

Activity activity_between(const WorkSigns& before, const WorkSigns& now) {
  if (now.is_busy) return Activity::busy;
  if (!now.obstacle.empty() || (!before.obstacle.empty() && !now.counters.empty())) return Activity::unknown;
  const auto stands_still = [](const auto& earlier, const auto& later) {
    return earlier.first == later.first &&
           distance_between(earlier.second.value, later.second.value) <= later.second.slack;
  };
  if (before.is_busy || !std::ranges::equal(before.counters, now.counters, stands_still)) return Activity::busy;
  const bool has_gap = now.reach && now.time && before.time && *now.time - *before.time > *now.reach;
  return has_gap ? Activity::unknown : Activity::idle;
}

std::uint64_t engine_time(std::string_view fdinfo) {
  std::uint64_t sum = 0;
  for (const auto& line : split(fdinfo, '\n')) {
    const Strings parts = split(line, ':');
    if (parts.size() == 2 && line.starts_with("drm-engine-") && line.ends_with(" ns"))
      sum += parse_number<std::uint64_t>(split(trim(parts[1]), ' ')[0]).value_or(0);
  }
  return sum;
}

std::optional<ProcessCost> cost_of_process(pid_t pid) {
  const std::string text = read_proc(pid, "stat").value_or("");
  const Strings fields = split(text.substr(text.rfind(')') + 1), ' ');  // the process's name may contain ")"
  if (fields.size() < 16) return std::nullopt;
  const auto sum_of = [&](std::size_t first, std::size_t count) {
    std::uint64_t sum = 0;
    for (std::size_t at = first; at < first + count; ++at) sum += parse_number<std::uint64_t>(fields[at]).value_or(0);
    return sum;
  };
  return ProcessCost{
      .ticks = sum_of(12, 4), .page_faults = sum_of(8, 4), .childrens_page_faults = sum_of(9, 1) + sum_of(11, 1)};
}

std::optional<std::uint64_t> run_time_of(pid_t pid) {
  clockid_t clock{};
  timespec time{};
  if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &time) < 0) return std::nullopt;
  return static_cast<std::uint64_t>(time.tv_sec) * 1'000'000'000 + static_cast<std::uint64_t>(time.tv_nsec);
}

std::uint64_t bytes_moved_by(pid_t pid) {
  std::uint64_t sum = 0;
  for (const auto& line : split(read_proc(pid, "io").value_or(""), '\n')) {
    // Pages of a mapped file count only in read_bytes.
    if (line.starts_with("rchar:") || line.starts_with("wchar:") || line.starts_with("read_bytes:"))
      sum += parse_number<std::uint64_t>(trim(line.substr(line.find(':') + 1))).value_or(0);
  }
  return sum;
}

}  // namespace gpuslot
