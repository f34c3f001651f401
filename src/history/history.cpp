#include "history/history.hpp"

#include <nlohmann/json.hpp>

#include "sys/error.hpp"
#include "sys/file.hpp"
#include "sys/lists.hpp"
#include "sys/lock.hpp"
#include "sys/paths.hpp"
#include "sys/process.hpp"

namespace gpuslot {
namespace {

constexpr int history_format = 1;
/// When the log reaches this size, it replaces the old log and starts again.
constexpr std::size_t turnover_size = 2 * mebibyte;
constexpr std::size_t longest_message = 8192;
constexpr Duration patience(250);

Event read_event(const Json& json) {
  const auto duration = [&](const char* key) -> std::optional<Duration> {
    if (!json.contains(key)) return std::nullopt;
    return Duration(std::llround(std::clamp(json.at(key).get<double>(), 0.0, 1e12) * 1000));
  };
  return {.type = json.at("event"),
          .message = text_member(json, "message"),
          .holder = text_member(json, "holder"),
          .user = text_member(json, "user"),
          .container = text_member(json, "container"),
          .job = text_member(json, "job"),
          .requests = json.value("requests", Strings{}),
          .slots = json.value("slots", Strings{}),
          .gpus = json.value("gpus", Strings{}),
          .waited = duration("waited_seconds"),
          .held = duration("held_seconds"),
          .nested = json.value("nested", false),
          .code = json.value("code", 0),
          .time = duration("unix_time").value_or(Duration(0)),
          .lease_file = text_member(json, "lease_file"),
          .lease = text_member(json, "lease")};
}

void count(const Event& event, Totals& totals) {
  if (event.type == "refused") totals["refusals"][std::to_string(event.code)] += 1;
  if (event.nested) return;
  if (event.type == "leased") {
    totals["waits"][""] += 1;
    totals["wait_seconds"][""] += in_seconds(event.waited.value_or(Duration(0)));
  }
  for (const auto& slot : event.slots) {
    if (event.type == "leased") totals["leases"][slot] += 1;
    if (event.type == "released" && event.held) totals["busy_seconds"][slot] += in_seconds(*event.held);
  }
}

/// Adds a log's lines to `history`. A "totals" line stands for all that came before it.
void replay(std::string_view text, History& history) {
  for (const auto& line : split(text, '\n')) {
    try {
      const Json json = parse_stored(line, paths::history, history_format);
      if (json.contains("totals")) {
        history.totals = json["totals"].get<Totals>();
      } else {
        count(history.events.emplace_back(read_event(json)), history.totals);
      }
    } catch (const std::exception&) {
      continue;  // cut short by a full disk or a crash
    }
  }
}

/// Any member of the group can write these files, so only their ends are read, whatever their size.
std::string read_end(const Fd& file) {
  const auto size = static_cast<std::size_t>(stat_of(file).st_size);
  std::string text(std::min(size, 2 * turnover_size), '\0');
  const ssize_t length = pread(file.get(), text.data(), text.size(), static_cast<off_t>(size - text.size()));
  text.resize(static_cast<std::size_t>(check(length, "read", paths::history)));
  return text;
}

/// Copies and truncates rather than renames, as only root can change the folder.
void turn_over(const Fd& log) {
  const std::string text = read_end(log);
  History history;
  replay(text, history);
  const Fd old = open_path(paths::old_history, O_WRONLY | O_TRUNC | O_NOFOLLOW);
  write_all(old.get(), text, paths::old_history);
  check(ftruncate(log.get(), 0), "truncate", paths::history);
  write_all(log.get(), dump_json({{"format", history_format}, {"totals", history.totals}}), paths::history);
}

const std::string user_folders = "/run/user/";
const std::string outsider_file = "/gpuslot-refusal.json";

/// A user outside the group cannot write to the log, and so keeps their last refusal in their own runtime folder.
void record_outsider(const std::string& line) {
  const std::string path = user_folders + std::to_string(host_uid()) + outsider_file;
  write_all(open_path(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW, 0644).get(), line, path);
}

void add_outsiders(std::vector<Event>& events) {
  for (const auto& uid : list_folder(user_folders)) {
    const std::string path = std::string(user_folders).append(uid).append(outsider_file);
    const Fd file(open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
    if (!file || !S_ISREG(stat_of(file).st_mode)) continue;
    History theirs;
    replay(read_end(file), theirs);
    if (theirs.events.size() != 1 || theirs.events[0].type != "refused") continue;
    Event& event = theirs.events[0];
    event.user = user_name(stat_of(file).st_uid);
    event.time = std::min(event.time, Duration(std::chrono::seconds(stat_of(file).st_ctime + 1)));
    const auto later = std::ranges::find_if(events, [&](const Event& other) { return other.time > event.time; });
    events.insert(later, std::move(event));
  }
}

}  // namespace

const Strings& event_types() {
  static const Strings types{"leased", "released", "refused", "fault", "recovered", "offline", "online"};
  return types;
}

Event gpu_event(const std::string& type, const Inventory& inventory, const Selection& gpus,
                const std::string& message) {
  return {.type = type,
          .message = message,
          .slots = mapped(inventory.slots_of(gpus), [](const Slot* slot) { return slot->name; }),
          .gpus = mapped(gpus, [&](std::size_t gpu) { return inventory.gpus[gpu].id.str(); })};
}

std::string event_text(const Event& event) {
  std::string text = format_time(event.time) + " " + event.type;
  text.resize(std::max<std::size_t>(text.size(), 30), ' ');
  Strings parts;
  if (!event.slots.empty()) parts.push_back(join(event.slots, ",") + " (" + join(event.gpus, ",") + ")");
  if (event.slots.empty() && !event.requests.empty()) parts.push_back(join(event.requests, ","));
  if (!event.holder.empty()) parts.push_back(event.holder + " of " + event.user);
  if (event.waited > Duration(0)) parts.push_back("waited " + format_duration(*event.waited));
  if (event.held) parts.push_back("held " + format_duration(*event.held));
  return text + " " + join(parts, ", ") + (event.message.empty() ? "" : ": " + event.message);
}

Json event_json(const Event& event) {
  Json json{{"time", format_time(event.time)}, {"unix_time", in_seconds(event.time)}, {"event", event.type}};
  const auto add = [&](const char* key, const auto& value) {
    if (!value.empty()) json[key] = value;
  };
  add("slots", event.slots);
  add("gpus", event.gpus);
  add("requests", event.requests);
  add("holder", event.holder);
  add("user", event.user);
  add("container", event.container);
  add("job", event.job);
  if (event.waited) json["waited_seconds"] = in_seconds(*event.waited);
  if (event.held) json["held_seconds"] = in_seconds(*event.held);
  if (event.nested) json["nested"] = true;
  if (event.code != 0) json["code"] = event.code;
  add("message", event.message.substr(0, longest_message));
  return json;
}

void record(const Event& event) noexcept {
  try {
    Json json = event_json(event);
    json["format"] = history_format;
    if (!event.lease_file.empty()) json["lease_file"] = event.lease_file;
    if (!event.lease.empty()) json["lease"] = event.lease;
    const Fd log(open(paths::history, O_RDWR | O_APPEND | O_NOFOLLOW | O_CLOEXEC));
    if (!log) return event.type == "refused" ? record_outsider(dump_json(json)) : void();
    const FileLock lock(log, patience);
    const off_t size = stat_of(log).st_size;
    char last = '\n';
    const bool cut_short = size > 0 && pread(log.get(), &last, 1, size - 1) == 1 && last != '\n';
    write_all(log.get(), (cut_short ? "\n" : "") + dump_json(json), paths::history);
    // Any reader can keep the lock, and must not be able to lift the bound with it.
    if (static_cast<std::size_t>(size) > (lock ? turnover_size : turnover_size * 3 / 2)) turn_over(log);
  } catch (const std::exception&) {
    return;
  }
}

History read_history() {
  History history;
  if (!exists(paths::history)) return history;
  const Fd log = open_path(paths::history, O_RDONLY);
  std::string older;
  std::string newer;
  {
    const FileLock lock(log, patience);
    if (exists(paths::old_history)) older = read_end(open_path(paths::old_history, O_RDONLY));
    newer = read_end(log);
  }
  replay(older, history);
  replay(newer, history);
  add_outsiders(history.events);
  return history;
}

}  // namespace gpuslot
