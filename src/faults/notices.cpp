#include "faults/notices.hpp"

#include <syslog.h>

#include "faults/probe.hpp"
#include "leases/log.hpp"
#include "sys/file.hpp"
#include "sys/json_fields.hpp"
#include "sys/lock.hpp"
#include "sys/paths.hpp"
#include "sys/warn.hpp"

namespace gpuslot {
namespace {

constexpr std::string_view notice_suffix = ".json";
/// A trespass is not queued for `notify` once this many events wait. A member can trespass as fast as processes start,
/// and must not keep the news of a dead card waiting for hours.
constexpr std::size_t most_waiting_trespasses = 32;

int priority_of(const Event& event) {
  if (event.type == EventType::fault) return LOG_ERR;
  return event.type == EventType::trespass ? LOG_WARNING : LOG_NOTICE;
}

/// Returns the event's line of the log, without its time.
std::string summary_of(const Event& event) {
  const std::string line = event_text(event);
  const std::string type = event_name(event.type);
  const std::size_t rest = line.find(type) + type.size();
  return printable(fmt::format("{} {}", type, trim(std::string_view(line).substr(rest))));
}

void keep_for_notify(const Event& event) {
  if (event.type == EventType::trespass && list_directory(paths::notices).size() >= most_waiting_trespasses)
    throw Error(
        fmt::format("`notify` is not run for this trespass, as {} events wait for it", most_waiting_trespasses));
  replace_file(fmt::format("{}/{:020}-{:.8}{}", paths::notices, exact_uptime().count(), random_id(), notice_suffix),
               dump_json(event_json(event)));
}

}  // namespace

void announce(const Inventory& inventory, const Event& event) {
  record(event);
  openlog("gpuslot", 0, LOG_DAEMON);
  syslog(priority_of(event), "%s", summary_of(event).c_str());
  closelog();
  if (!inventory.settings.notify.empty()) warn_on_error([&] { keep_for_notify(event); });
}

// A stopped process could hold the lock for ever, so the action runs even if the lock cannot be had. At worst, an event
// is then logged twice.
void with_news_lock(const std::function<void()>& action) {
  const Fd file = open_path(paths::news_lock, O_RDWR | O_CREAT, 0600);
  const FileLock lock(file, std::chrono::seconds(5));
  action();
}

std::string next_notice() {
  for (const auto& name : list_directory(paths::notices)) {
    if (name.ends_with(notice_suffix)) return fmt::format("{}/{}", paths::notices, name);
  }
  return "";
}

void deliver_notice(const Inventory& inventory, const std::string& path) {
  const auto text = read_file(path, mebibyte);
  if (!text || inventory.settings.notify.empty()) return;
  const Event event = parse_event(parse_json(*text, path));
  const ProbeResult result = Probe().run(inventory, {.command = inventory.settings.notify,
                                                     .title = "the command",
                                                     .timeout = inventory.settings.health.timeout,
                                                     .is_unconfined = true,
                                                     .variables = Variables{{"GPUSLOT_EVENT", event_name(event.type)},
                                                                            {"GPUSLOT_SLOT", join(event.slots, ",")},
                                                                            {"GPUSLOT_MESSAGE", summary_of(event)}},
                                                     .input = *text});
  if (result.end != ProbeResult::End::passed) throw Error(fmt::format("{}: {}", event_name(event.type), result.text()));
}

}  // namespace gpuslot
