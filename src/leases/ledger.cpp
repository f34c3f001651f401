#include "leases/ledger.hpp"

#include "leases/log_files.hpp"
#include "policy/tree.hpp"
#include "sys/error.hpp"
#include "sys/file.hpp"
#include "sys/paths.hpp"

namespace gpuslot {
namespace {

using Type = LedgerEntry::Type;

constexpr std::string_view header =
    "# gpuslot's jobs, format 1: type, end, held, waited, GPUs, exit code, id, user, slots, name, observed, idle";
constexpr const char* passed_with_no_code = "+";
constexpr std::size_t largest_ledger = 256 * mebibyte;
constexpr std::size_t ledger_reserve = std::size_t{16} << 10;

std::string line_of(Type type, const Event& event, std::string_view id, Duration waited, bool has_passed = false) {
  const std::optional<int> code = type == Type::refusal ? event.code : event.exit_code;
  std::string result = has_passed ? passed_with_no_code : "-";
  if (code) result = std::to_string(*code);
  // Each line starts with a newline, so that a line that was cut short cannot spoil the next.
  std::string line = fmt::format("\n{}\t{}\t{}\t{}\t{}\t{}\t{}\t{}\t{}\t{}\t", static_cast<char>(type),
                                 event.time.count(), event.held.value_or(Duration(0)).count(), waited.count(),
                                 event.gpus.size(), result, printable(id.substr(0, 12)), printable(event.user),
                                 printable(join(event.slots, ",")), printable(event.name));
  if (event.observed)
    line += fmt::format("{}\t{}\t", event.observed->count(), event.idle.value_or(Duration(0)).count());
  return line;
}

void append_line(const std::string& line) {
  const Fd file = open_path(paths::ledger, O_WRONLY | O_APPEND | O_NOFOLLOW);
  const off_t before = stat_of(file).st_size;
  if (write(file.get(), line.data(), line.size()) != std::ssize(line)) {
    // The caller keeps the whole line to append later, so a part that stayed here would be in the ledger twice.
    check(ftruncate(file.get(), before), "truncate", paths::ledger);
    fail_errno("write", paths::ledger, ENOSPC);
  }
  const auto size = static_cast<std::size_t>(lseek(file.get(), 0, SEEK_CUR));
  if (size % ledger_reserve < line.size())
    fallocate(file.get(), FALLOC_FL_KEEP_SIZE, static_cast<off_t>(size), 2 * ledger_reserve);
}

std::string_view take(std::string_view& text, char end) {
  const std::string_view part = text.substr(0, text.find(end));
  text.remove_prefix(std::min(text.size(), part.size() + 1));
  return part;
}

std::optional<LedgerEntry> entry_in(std::string_view line) {
  const auto fields = std::ranges::count(line, '\t');
  if (fields < 10 || fields > 12 || line.find('\t') != 1) return std::nullopt;
  LedgerEntry entry{static_cast<Type>(take(line, '\t')[0])};
  const auto number = [&] {
    return std::clamp<std::int64_t>(parse_number<std::int64_t>(take(line, '\t')).value_or(0), 0, std::int64_t{1} << 44);
  };
  for (Duration* time : {&entry.end, &entry.held, &entry.waited}) *time = Duration(number());
  entry.gpus = static_cast<std::size_t>(number());
  const std::string_view result = take(line, '\t');
  entry.exit_code = parse_number<std::uint8_t>(result);
  entry.has_passed = entry.exit_code == 0 || result == passed_with_no_code;
  for (std::string_view* field : {&entry.id, &entry.user, &entry.slots, &entry.name}) *field = take(line, '\t');
  if (fields == 12) {
    entry.observed = std::min(Duration(number()), entry.held);
    entry.idle = std::min(Duration(number()), entry.observed);
  }
  return entry;
}

}  // namespace

std::string ledger_line(const Event& event) {
  if (event.type == EventType::fault && !event.repeated) return line_of(Type::fault, event, event.id, {});
  if (event.type == EventType::foreign_end) {
    Event use = event;
    use.name = event.command;
    return line_of(Type::foreign, use, "", {});
  }
  if (event.type == EventType::refused) return line_of(Type::refusal, event, event.id, {});
  if (event.type == EventType::lost && !event.slots.empty() && !event.nested)
    return line_of(Type::lost, event, event.id, {});
  if (event.type == EventType::lost && event.slots.empty()) return line_of(Type::lost_waiter, event, event.id, {});
  return event.type == EventType::cancelled && event.slots.empty() ? line_of(Type::waiter, event, event.id, {}) : "";
}

std::string ledger_line(const Event& event, const Lease& lease, const Leases& live) {
  if (lease.standby) return "";
  if (lease.nesting.counted_in.empty()) {
    Type type = event.type == EventType::lost ? Type::lost : Type::job;
    if (lease.termination && lease.termination->by && type != Type::lost) type = Type::cancelled;
    if (lease.is_replaced) type = Type::requeued;
    return line_of(type, event, lease.id, lease.waited, lease.result && lease.result->kind == WorkResult::Kind::passed);
  }
  const bool job_lives = std::ranges::any_of(
      live, [&](const Lease& job) { return job.id == lease.nesting.counted_in && is_inside(lease, job, live); });
  // A job that ran inside another gets a line of its own, since `wait` accepts its id too.
  const std::string own = lease.is_run() && !lease.is_replaced ? line_of(Type::inner, event, lease.id, {}) : "";
  return job_lives ? own : own + line_of(Type::nested, event, lease.nesting.counted_in, {});
}

void append_to_ledger(const std::string& line) {
  const std::string kept = read_file(paths::spare_ledger, largest_ledger).value_or("");
  try {
    append_line(kept + line);
  } catch (const Error& error) {
    note_failure("write to the ledger on disk", error);
    const Fd spare = open_path(paths::spare_ledger, O_WRONLY | O_CREAT | O_APPEND, 0644);
    write_all(spare.get(), line, paths::spare_ledger);
    return;
  }
  if (!kept.empty()) remove_file(paths::spare_ledger);
}

std::string read_ledger() {
  const std::string stored =
      exists(paths::ledger) ? read_end(open_path(paths::ledger, O_RDONLY), 0, largest_ledger, paths::ledger) : "";
  return stored + read_file(paths::spare_ledger, largest_ledger).value_or("");
}

void for_each_entry(std::string_view text, const std::function<void(const LedgerEntry&)>& visit) {
  while (!text.empty()) {
    if (const auto entry = entry_in(take(text, '\n'))) visit(*entry);
  }
}

void for_each_entry_backwards(std::string_view text, const std::function<bool(const LedgerEntry&)>& visit) {
  while (!text.empty()) {
    const auto entry = entry_in(take_last_line(text));
    if (entry && !visit(*entry)) return;
  }
}

std::string new_ledger(const std::vector<Event>& events) {
  std::string text(header);
  std::map<std::string, Duration> waits;
  for (const Event& event : events) {
    if (event.type == EventType::leased) waits[event.id + event.lease_file] = event.waited.value_or(Duration(0));
    if (event.type == EventType::released && !event.nested)
      text += line_of(Type::job, event, event.job, waits[event.id + event.lease_file]);
    text += ledger_line(event);
  }
  return text;
}

void trim_ledger(unsigned jobs) {
  const Fd file = open_path(paths::ledger, O_RDONLY | O_NOFOLLOW);
  const std::string text = read_end(file, 0, largest_ledger, paths::ledger);
  // Refusals can come by the thousand. They are dropped with the jobs around them, or once the ledger has ten lines for
  // each job that it is to keep.
  std::size_t start = 0;
  std::size_t count = 0;
  std::size_t lines = 0;
  const auto is_past = [&](std::size_t limit) { return count >= limit || lines >= 10 * limit; };
  for (std::size_t at = text.size(); at > 0 && !is_past(jobs + jobs / 4 + 1); ++lines) {
    at = text.rfind('\n', at - 1);
    if (at == std::string::npos) break;
    if (!is_past(jobs)) start = at;
    count += LedgerEntry{static_cast<Type>(text[at + 1])}.is_job() ? 1 : 0;
  }
  if (!is_past(jobs + jobs / 4 + 1)) return;
  const std::string draft_path = fmt::format("{}.new", paths::ledger);
  const Fd draft = open_path(draft_path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW, 0600);
  try {
    write_all(draft.get(), fmt::format("{}{}", header, std::string_view(text).substr(start)), draft_path);
    check(fchmod(draft.get(), 0644), "chmod", draft_path);
    check(fsync(draft.get()), "sync", draft_path);
    with_log_lock([&](bool has_lock) {
      if (!has_lock) return;
      write_all(draft.get(), read_end(file, text.size(), largest_ledger, paths::ledger), draft_path);
      check(rename(draft_path.c_str(), paths::ledger), "replace", paths::ledger);
    });
  } catch (const Error&) {
    unlink(draft_path.c_str());
    throw;
  }
  unlink(draft_path.c_str());
}

}  // namespace gpuslot
