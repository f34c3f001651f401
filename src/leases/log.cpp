#include "leases/log.hpp"

#include <csignal>
#include <set>

#include "leases/ledger.hpp"
#include "leases/log_files.hpp"
#include "sys/clock.hpp"
#include "sys/error.hpp"
#include "sys/file.hpp"
#include "sys/ignored_signal.hpp"
#include "sys/json_fields.hpp"
#include "sys/lists.hpp"
#include "sys/paths.hpp"
#include "sys/users.hpp"

namespace gpuslot {
namespace {

constexpr int history_format = 1;

void count(const Event& event, Totals& totals) {
  if (event.type == EventType::refused) totals["refusals"][std::to_string(event.code)] += 1;
  if (event.nested) return;
  if (event.type == EventType::leased) {
    totals["waits"][""] += 1;
    totals["wait_seconds"][""] += in_seconds(event.waited.value_or(Duration(0)));
  }
  for (const auto& slot : event.slots) {
    if (event.type == EventType::leased) totals["leases"][slot] += 1;
    if (event.type == EventType::trespass) totals["trespasses"][slot] += 1;
    if ((event.type == EventType::released || event.type == EventType::lost) && event.held)
      totals["busy_seconds"][slot] += in_seconds(*event.held);
  }
}

/// Adds a log's lines to `history`. A "totals" line stands for all that came before it.
void replay(std::string_view text, History& history) {
  for (const auto& line : without(split(text, '\n'), &std::string::empty)) {
    // A line may have been cut short by a full disk or a crash.
    attempt("read a line of the log", [&] {
      const Json json = parse_stored(line, paths::history, history_format);
      if (json.contains("totals")) {
        history.totals = json["totals"].get<Totals>();
        return;
      }
      history.events.push_back(parse_event(json));
      count(history.events.back(), history.totals);
    });
  }
}

std::string summary_line(const History& history) {
  // The id tells one turnover from the next where nothing was counted between them.
  return dump_json({{"format", history_format}, {"totals", history.totals}, {"id", random_id()}});
}

const std::string user_directories = "/run/user/";
const std::string outsider_file = "/gpuslot-refusal.json";

/// Inserts, in order of time, the refusals that record_without_service has left in users' runtime directories.
void add_outsiders(std::vector<Event>& events) {
  for (const auto& uid : list_directory(user_directories)) {
    const std::string path = fmt::format("{}{}{}", user_directories, uid, outsider_file);
    const Fd file(open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
    if (!file || !S_ISREG(stat_of(file).st_mode)) continue;
    History theirs;
    std::string line(64 << 10, '\0');
    line.resize(static_cast<std::size_t>(std::max<ssize_t>(read(file.get(), line.data(), line.size()), 0)));
    replay(line, theirs);
    if (theirs.events.size() != 1 || theirs.events[0].type != EventType::refused) continue;
    Event& event = theirs.events[0];
    // The user can write any id in this file, and the refusal must not pass for the end of a job.
    event.id.clear();
    event.user = user_name(stat_of(file).st_uid);
    event.time = std::min(event.time, Duration(std::chrono::seconds(stat_of(file).st_ctime + 1)));
    const auto later = std::ranges::find_if(events, [&](const Event& other) { return other.time > event.time; });
    events.insert(later, std::move(event));
  }
}

/// Replaces user ids with names. A user who is not in /etc/passwd is logged by number.
void name_users(std::vector<Event>& events) {
  for (Event& event : events) {
    if (const auto uid = parse_number<uid_t>(event.user)) event.user = user_name(*uid);
  }
}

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
         event.container.starts_with(filter.container) &&
         (event.job.starts_with(filter.job) || event.id.starts_with(filter.job)) &&
         (filter.events.empty() || contains(filter.events, event_name(event.type))) &&
         (!filter.since || event.time >= *filter.since);
}

}  // namespace

LogLines lines_for(const Event& event) {
  Json json = event_json(event);
  json["format"] = history_format;
  return {dump_json(json), ledger_line(event)};
}

void write_lines(const LogLines& lines) noexcept {
  attempt("write to the log", [&] {
    History history;
    const auto summarize = [&](std::string_view text) {
      replay(text, history);
      return summary_line(history);
    };
    with_log_lock([&](bool has_lock) {
      if (!lines.ledger.empty()) attempt("write to the ledger", [&] { append_to_ledger(lines.ledger); });
      append_to_log(lines.log, has_lock, summarize);
    });
  });
}

Event start_event(const Lease& lease, Strings warnings) {
  Event event = lease_event(EventType::leased, lease);
  event.waited = lease.waited;
  if (!lease.passed_over.empty()) warnings.push_back("passed over: " + lease.passed_over);
  event.message = join(warnings, "; ");
  return event;
}

Event release_event(const Lease& lease) {
  Event event = lease_event(lease.result && lease.result->is_lost ? EventType::lost : EventType::released, lease);
  event.held = uptime() - lease.since;
  event.requeued = lease.is_replaced;
  if (lease.result) {
    event.message = lease.result->message;
    event.exit_code = lease.result->exit_code;
  }
  if (lease.idle_time.observed > Duration(0)) {
    event.observed = lease.idle_time.observed;
    event.idle = lease.idle_time.idle;
  }
  return event;
}

Event refusal_event(Event event, const std::exception& error) {
  event.time = unix_time();
  event.message = with_user_names(error.what());
  event.code = static_cast<int>(exit_code_of(error));
  return event;
}

void record_without_service(const Event& refusal) noexcept {
  if (is_real_root()) {
    record(refusal);
    return;
  }
  attempt("keep the refusal", [&] {
    // Past `ulimit -f`, a write would end this process with SIGXFSZ.
    const IgnoredSignal file_too_large(SIGXFSZ);
    const std::string path = user_directories + std::to_string(host_uid()) + outsider_file;
    write_all(open_path(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW, 0644).get(), lines_for(refusal).log, path);
  });
}

History read_history() {
  History history;
  replay(read_log_text(), history);
  add_outsiders(history.events);
  name_users(history.events);
  return history;
}

std::vector<Event> events_with_any(const Strings& keys) {
  History history;
  replay(lines_with_any(read_log_text(), keys), history);
  return std::move(history.events);
}

std::vector<Event> events_of_types(const std::vector<EventType>& types) {
  const Strings keys = mapped(types, [](EventType type) { return fmt::format(R"("event":"{}")", event_name(type)); });
  return events_with_any(keys);
}

std::vector<Event> find_events(const LogFilter& filter) { return LogReader(filter).first_events(); }

std::string_view LogReader::whole_lines_of(std::string_view text) {
  // The last line may still be being written.
  text = text.substr(0, text.rfind('\n') + 1);
  if (!text.empty()) last_line_ = text.substr(text.substr(0, text.size() - 1).rfind('\n') + 1);
  return text;
}

std::vector<Event> LogReader::events_in(std::string_view text) const {
  History history;
  if (filter_.job.empty() || !is_hex(filter_.job)) {
    replay(text, history);
  } else {
    replay(lines_with_any(text, {filter_.job}), history);
  }
  return std::move(history.events);
}

std::vector<Event> LogReader::chosen(std::vector<Event> events) const {
  name_users(events);
  return without(std::move(events), [&](const Event& event) { return !matches(event, filter_); });
}

std::vector<Event> LogReader::later_events() {
  std::string text = read_end_of_log();
  // If the end of the log lacks the last line that was read, the log has been turned over or has grown fast.
  if (last_line_.empty() || text.rfind(last_line_) == std::string::npos) text = read_log_text();
  const std::size_t last = last_line_.empty() ? std::string::npos : text.rfind(last_line_);
  const std::size_t start = last == std::string::npos ? 0 : last + last_line_.size();
  return chosen(events_in(whole_lines_of(std::string_view(text).substr(start))));
}

std::vector<Event> LogReader::first_events() {
  const std::string text = read_log_text();
  std::string_view unread = whole_lines_of(text);
  std::vector<Event> events;
  // The log is parsed from its end, a piece at a time, so that `last` need not pay for all of it.
  while (!unread.empty() && events.size() < filter_.last.value_or(SIZE_MAX)) {
    constexpr std::size_t piece = std::size_t{32} << 10;
    const std::size_t start = filter_.last && unread.size() > piece ? unread.rfind('\n', unread.size() - piece) + 1 : 0;
    std::vector<Event> earlier = chosen(events_in(unread.substr(start)));
    std::ranges::move(events, std::back_inserter(earlier));
    events = std::move(earlier);
    unread = unread.substr(0, start);
  }
  add_outsiders(events);
  events = chosen(std::move(events));
  const std::size_t kept = std::min(events.size(), filter_.last.value_or(events.size()));
  events.erase(events.begin(), events.end() - static_cast<std::ptrdiff_t>(kept));
  return events;
}

Totals current_totals(const Leases& leases) {
  History history = read_history();
  // A lease's end may have been logged since the leases were read.
  std::set<std::string> counted;
  for (const Event& event : history.events) {
    if (event.type == EventType::released || event.type == EventType::lost) counted.insert(event.id);
  }
  for (const Lease& lease : leases) {
    if (!lease.is_logged() || !lease.nesting.root.empty() || counted.contains(lease.id)) continue;
    for (const auto& slot : lease.held.slots)
      history.totals["busy_seconds"][slot] += in_seconds(uptime() - lease.since);
  }
  return std::move(history.totals);
}

}  // namespace gpuslot
