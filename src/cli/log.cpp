#include <algorithm>
#include <nlohmann/json.hpp>
#include <span>

#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "discovery/gpu.hpp"
#include "history/history.hpp"
#include "sys/lists.hpp"

namespace gpuslot::cli {
namespace {

bool is_about(const Event& event, const std::string& slot) {
  const auto id = GpuId::parse(slot);
  const auto overlaps = [&](const std::string& text) {
    const auto other = GpuId::parse(text);
    return id && other && id->overlaps(*other);
  };
  return contains(event.slots, slot) || contains(event.requests, slot) || std::ranges::any_of(event.gpus, overlaps);
}

bool matches(const Event& event, const LogFilter& filter) {
  return (filter.slot.empty() || is_about(event, filter.slot)) && (filter.user.empty() || event.user == filter.user) &&
         event.container.starts_with(filter.container) && (filter.job.empty() || event.job == filter.job) &&
         (filter.events.empty() || contains(filter.events, event.type)) &&
         (!filter.since || event.time >= unix_time() - *filter.since);
}

}  // namespace

int log(const LogFilter& filter, bool json) {
  std::vector<Event> events = read_history().events;
  std::erase_if(events, [&](const Event& event) { return !matches(event, filter); });
  std::string text;
  for (const Event& event : std::span(events).last(std::min(events.size(), filter.last.value_or(events.size())))) {
    text += json ? dump_json(event_json(event)) : printable(event_text(event)) + "\n";
  }
  print(text);
  return 0;
}

}  // namespace gpuslot::cli
