#include "hardware/work.hpp"

#include <algorithm>

#include "sys/json_fields.hpp"
#include "sys/process.hpp"

namespace gpuslot {

GPUSLOT_JSON_FIELDS(WorkCounter, value, slack)

void to_json(Json& json, const WorkSigns& signs) {
  json = {{"obstacle", signs.obstacle}, {"is_busy", signs.is_busy}, {"counters", signs.counters}};
}

void from_json(const Json& json, WorkSigns& signs) {
  json.at("obstacle").get_to(signs.obstacle);
  json.at("is_busy").get_to(signs.is_busy);
  json.at("counters").get_to(signs.counters);
}

void WorkSigns::add(const std::string& prefix, const WorkSigns& other) {
  if (obstacle.empty()) obstacle = other.obstacle;
  is_busy = is_busy || other.is_busy;
  for (const auto& [name, counter] : other.counters) counters[prefix + name] = counter;
}

Activity activity_between(const WorkSigns& before, const WorkSigns& now) {
  if (now.is_busy) return Activity::busy;
  if (!now.obstacle.empty() || (!before.obstacle.empty() && !now.counters.empty())) return Activity::unknown;
  const auto stands_still = [](const auto& earlier, const auto& later) {
    // One may wrap round. One that is worked out from two clocks may also fall a little.
    const auto [low, high] = std::minmax(earlier.second.value, later.second.value);
    return earlier.first == later.first && high - low <= later.second.slack;
  };
  return !before.is_busy && std::ranges::equal(before.counters, now.counters, stands_still) ? Activity::idle
                                                                                            : Activity::busy;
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
  const Strings fields = split(text.substr(text.rfind(')') + 1), ' ');  // the name may hold anything
  if (fields.size() < 16) return std::nullopt;
  const auto sum_of_four = [&](std::size_t first) {
    std::uint64_t sum = 0;
    for (std::size_t at = first; at < first + 4; ++at) sum += parse_number<std::uint64_t>(fields[at]).value_or(0);
    return sum;
  };
  return ProcessCost{.ticks = sum_of_four(12), .page_faults = sum_of_four(8)};
}

}  // namespace gpuslot
