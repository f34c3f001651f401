#include "leases/report.hpp"

#include <unordered_map>

#include "leases/foreign_spells.hpp"
#include "leases/ledger.hpp"
#include "leases/log.hpp"
#include "leases/table.hpp"
#include "sys/process.hpp"
#include "sys/users.hpp"

namespace gpuslot {
namespace {

using Type = LedgerEntry::Type;

void add(Usage& usage, const LedgerEntry& entry, double gpu_seconds) {
  if (entry.type == Type::foreign) {
    usage.foreign_gpu_seconds += gpu_seconds;
    return;
  }
  usage.gpu_seconds += gpu_seconds;
  // The ledger does not say when a job was idle, so the counted time gets its share of the idle time. A holder inside a
  // job is observed only once that job has ended.
  if (entry.observed > Duration(0)) {
    const double seconds = gpu_seconds / static_cast<double>(std::max<std::size_t>(entry.gpus, 1));
    const double whole =
        entry.type == Type::nested ? std::max(seconds, in_seconds(entry.observed)) : in_seconds(entry.held);
    usage.observed_gpu_seconds += gpu_seconds * in_seconds(entry.observed) / whole;
    usage.idle_gpu_seconds += gpu_seconds * in_seconds(entry.idle) / whole;
  }
  usage.refusals += entry.type == Type::refusal ? 1 : 0;
  usage.faults += entry.type == Type::fault ? 1 : 0;
  if (!entry.is_job()) return;
  usage.jobs += 1;
  usage.cancelled += entry.type == Type::cancelled ? 1 : 0;
  usage.failures += entry.type != Type::cancelled && entry.exit_code.value_or(0) != 0 ? 1 : 0;
  usage.wait_seconds += in_seconds(entry.waited);
  usage.longest_wait_seconds = std::max(usage.longest_wait_seconds, in_seconds(entry.waited));
}

std::string lines_of_what_goes_on() {
  const Leases leases = live_leases();
  std::string lines;
  for (const Lease& lease : leases) {
    if (lease.is_logged()) lines += ledger_line(release_event(lease), lease, leases);
  }
  for (const ForeignSpell& spell : read_foreign_spells())
    lines += ledger_line(end_of(spell, is_alive(spell.user.process) ? uptime() : spell.last_seen));
  return lines;
}

/// Shortens the entries of foreign use, so that a user's processes that are on the same GPUs at the same time count
/// once.
void remove_overlaps(std::vector<LedgerEntry>& foreign) {
  std::ranges::sort(foreign, {}, [](const LedgerEntry& entry) { return entry.end - entry.held; });
  std::map<std::pair<std::string_view, std::string_view>, Duration> counted_until;
  for (LedgerEntry& entry : foreign) {
    Duration& until = counted_until[{entry.user, entry.slots}];
    entry.held = std::clamp(entry.end - until, Duration(0), entry.held);
    until = std::max(until, entry.end);
  }
}

}  // namespace

Report make_report(ReportBy by, Duration since) {
  Report report;
  const auto row = [&](std::string_view key) -> Usage& {
    const auto found = report.rows.find(key);
    return found != report.rows.end() ? found->second : report.rows[std::string(key)];
  };
  // A user who is not in /etc/passwd is stored by number, and may have been stored by name at other times.
  std::unordered_map<std::string_view, Usage*> users_rows;
  const auto row_of_user = [&](std::string_view stored) -> Usage& {
    Usage*& known = users_rows[stored];
    if (known == nullptr) {
      const auto uid = parse_number<uid_t>(stored);
      known = uid ? &row(user_name(*uid)) : &row(stored);
    }
    return *known;
  };
  const std::string text = read_ledger() + lines_of_what_goes_on();
  // A nested holder that outlasts its job counts from the end of that job, or from the end of the job's previous nested
  // holder on the same slots.
  std::unordered_map<std::string_view, Duration> job_ends;
  std::map<std::pair<std::string_view, std::string_view>, Duration> nested_ends;
  const auto count = [&](const LedgerEntry& entry) {
    if (entry.end < since || entry.is_waiter() || entry.type == Type::inner) return;
    Duration start = std::max(entry.end - entry.held, since);
    if (entry.is_job()) job_ends[entry.id] = entry.end;
    if (entry.type == Type::nested) {
      Duration& nested_end = nested_ends[{entry.id, entry.slots}];
      start = std::max({start, job_ends[entry.id], nested_end});
      nested_end = entry.end;
    }
    const double gpu_seconds = in_seconds(std::max(entry.end - start, Duration(0))) * static_cast<double>(entry.gpus);
    add(report.total, entry, gpu_seconds);
    if (by == ReportBy::user) {
      add(row_of_user(entry.user), entry, gpu_seconds);
    } else if (by == ReportBy::name) {
      add(row(entry.name), entry, gpu_seconds);
    } else if (entry.slots.find(',') == std::string_view::npos) {
      add(row(entry.slots), entry, gpu_seconds);
    } else {
      const Strings slots = split(entry.slots, ',');
      for (const auto& slot : slots) add(row(slot), entry, gpu_seconds / static_cast<double>(slots.size()));
    }
  };
  std::vector<LedgerEntry> foreign;
  for_each_entry(text, [&](const LedgerEntry& entry) {
    if (entry.type == Type::foreign) {
      foreign.push_back(entry);
    } else {
      count(entry);
    }
  });
  remove_overlaps(foreign);
  std::ranges::for_each(foreign, count);
  return report;
}

}  // namespace gpuslot
