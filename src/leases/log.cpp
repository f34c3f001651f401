#include "leases/log.hpp"

#include <set>

#include "leases/file_format.hpp"
#include "leases/ledger.hpp"
#include "leases/log_files.hpp"
#include "sys/clock.hpp"
#include "sys/error.hpp"
#include "sys/file.hpp"
#include "sys/json_fields.hpp"
#include "sys/lists.hpp"
#include "sys/paths.hpp"
#include "sys/users.hpp"

namespace gpuslot {
namespace {

constexpr int history_format = 1;

void count(const Event& event, Totals& totals) {
  if (event.type == "refused") totals["refusals"][std::to_string(event.code)] += 1;
  if (event.nested) return;
  if (event.type == "leased") {
    totals["waits"][""] += 1;
    totals["wait_seconds"][""] += in_seconds(event.waited.value_or(Duration(0)));
  }
  for (const auto& slot : event.slots) {
    if (event.type == "leased") totals["leases"][slot] += 1;
    if (event.type == "trespass") totals["trespasses"][slot] += 1;
    if (event.type == "released" && event.held) totals["busy_seconds"][slot] += in_seconds(*event.held);
  }
}

/// Adds a log's lines to `history`. A "totals" line stands for all that came before it.
void replay(std::string_view text, History& history) {
  for (const auto& line :
       without(split(text, '\n'), &std::string::empty)) {  // It may have been cut short by a full disk or a crash.
    attempt([&] {
      const Json json = parse_stored(line, paths::history, history_format);
      if (json.contains("totals")) return void(history.totals = json["totals"].get<Totals>());
      count(history.events.emplace_back(parse_event(json)), history.totals);
    });
  }
}

std::string summary_line(const History& history) {
  // The id tells one turnover from the next where nothing was counted between them.
  return dump_json({{"format", history_format}, {"totals", history.totals}, {"id", random_id()}});
}

const std::string user_directories = "/run/user/";
const std::string outsider_file = "/gpuslot-refusal.json";

/// A user outside the group cannot write to the log, and so keeps their last refusal in their own runtime directory.
void record_outsider(const std::string& line) {
  const std::string path = user_directories + std::to_string(host_uid()) + outsider_file;
  write_all(open_path(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW, 0644).get(), line, path);
}

void add_outsiders(std::vector<Event>& events) {
  for (const auto& uid : list_directory(user_directories)) {
    const std::string path = fmt::format("{}{}{}", user_directories, uid, outsider_file);
    const Fd file(open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
    if (!file || !S_ISREG(stat_of(file).st_mode)) continue;
    History theirs;
    std::string line(64 << 10, '\0');
    line.resize(static_cast<std::size_t>(std::max<ssize_t>(read(file.get(), line.data(), line.size()), 0)));
    replay(line, theirs);
    if (theirs.events.size() != 1 || theirs.events[0].type != "refused") continue;
    Event& event = theirs.events[0];
    event.user = user_name(stat_of(file).st_uid);
    event.time = std::min(event.time, Duration(std::chrono::seconds(stat_of(file).st_ctime + 1)));
    const auto later = std::ranges::find_if(events, [&](const Event& other) { return other.time > event.time; });
    events.insert(later, std::move(event));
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
         (filter.events.empty() || contains(filter.events, event.type)) &&
         (!filter.since || event.time >= *filter.since);
}

}  // namespace

void record(const Event& event) noexcept {
  attempt([&] {
    Json json = event_json(event);
    json["format"] = history_format;
    const std::string line = dump_json(json);
    History history;
    const auto summarize = [&](std::string_view text) {
      replay(text, history);
      return summary_line(history);
    };
    if (event.type == "refused" || event.type == "fault") add_to_ledger(event);
    if (!append_to_log(line, summarize) && event.type == "refused") record_outsider(line);
  });
}

void record_lease(const Lease& lease, Strings warnings) {
  Event event = lease_event("leased", lease);
  event.waited = lease.waited;

  if (!lease.passed_over.empty()) warnings.push_back("passed over: " + lease.passed_over);
  event.message = join(warnings, "; ");
  record(event);
}

void record_release(const Lease& lease, const std::string& message, std::optional<int> exit_code, IdleTime use) {
  if (!is_logged(lease)) return;
  Event event = lease_event("released", lease);
  event.held = uptime() - lease.since;
  event.message = message;
  event.exit_code = exit_code;
  if (use.observed > Duration(0)) {
    event.observed = use.observed;
    event.idle = use.idle;
  }
  record(event);
  add_job_to_ledger(event, lease);
}

void record_refusal(Event event, const std::exception& error) {
  event.time = unix_time();
  event.message = error.what();
  event.code = static_cast<int>(exit_code_of(error));
  record(event);
}

History read_history() {
  History history;
  replay(read_log_text(), history);
  add_outsiders(history.events);
  // A user who is not in /etc/passwd is logged by number.
  for (Event& event : history.events) {
    if (const auto uid = parse_number<uid_t>(event.user)) event.user = user_name(*uid);
  }
  return history;
}

std::vector<Event> find_events(const LogFilter& filter) {
  // A waiter that was killed could not log that itself.
  attempt([] {
    const Table table(Table::Access::read);
    table.sweep_queue(table.read());
  });
  std::vector<Event> events =
      without(read_history().events, [&](const Event& event) { return !matches(event, filter); });
  const std::size_t kept = std::min(events.size(), filter.last.value_or(events.size()));
  events.erase(events.begin(), events.end() - static_cast<std::ptrdiff_t>(kept));
  return events;
}

Totals current_totals(const TableContents& contents) {
  History history = read_history();
  // A lease's end is logged before it leaves the table, and may have been since the table was read.
  std::set<std::string> counted;
  for (const Event& event : history.events) {
    if (event.type == "released") counted.insert(event.id);
  }
  for (const Leases* list : {&contents.leases, &contents.ended}) {
    for (const Lease& lease : *list) {
      if (!is_logged(lease) || !lease.nesting.root.empty() || !counted.insert(lease.id).second) continue;
      for (const auto& slot : lease.held.slots)
        history.totals["busy_seconds"][slot] += in_seconds(uptime() - lease.since);
    }
  }
  return std::move(history.totals);
}

}  // namespace gpuslot
