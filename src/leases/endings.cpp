#include "leases/endings.hpp"

#include <csignal>

#include "leases/ledger.hpp"
#include "leases/log.hpp"
#include "sys/lists.hpp"

namespace gpuslot {
namespace {

Ending with_exit_code(int code) { return {code, fmt::format("ended with exit code {}", code)}; }

std::optional<Ending> ending_of(const Event& event) {
  if (event.type == "released")
    return event.exit_code ? with_exit_code(*event.exit_code) : Ending{1, "ended, and its exit code is not known"};
  if (event.type == "refused") return Ending{std::max(event.code, 1), "was refused: " + event.message};
  if (event.type == "lost") return Ending{event.exit_code.value_or(128 + SIGKILL), "was lost: " + event.message};
  // A holder's end follows in a line of its own.
  if (event.type == "cancelled" && event.slots.empty()) return Ending{128 + SIGTERM, "was cancelled " + event.message};
  return std::nullopt;
}

}  // namespace

std::vector<std::optional<Ending>> find_endings(const Strings& ids) {
  std::map<std::string, Ending> known;
  const auto find = [&](const std::string& id) -> std::optional<Ending> {
    const auto found = known.lower_bound(id);
    return found != known.end() && found->first.starts_with(id) ? std::optional(found->second) : std::nullopt;
  };
  for (const Event& event : read_history().events) {
    if (const auto ending = ending_of(event)) known[event.id] = *ending;
  }
  auto endings = mapped(ids, find);
  if (std::ranges::all_of(endings, [](const auto& each) { return each.has_value(); })) return endings;
  // The ledger goes back further, and has less of each id.
  known.clear();
  std::size_t kept = std::string::npos;
  for_each_entry(read_ledger(), [&](const LedgerEntry& entry) {
    if (entry.type != LedgerEntry::Type::job || entry.id.size() < short_id_length) return;
    known[std::string(entry.id)] = with_exit_code(entry.exit_code);
    kept = entry.id.size();
  });
  for (std::size_t index = 0; index < ids.size(); ++index) {
    if (!endings[index]) endings[index] = find(ids[index].substr(0, kept));
  }
  return endings;
}

void record_lost_jobs(const Table& table) {
  std::vector<Event> events = read_history().events;
  std::map<std::string, Event*> unended;
  for (Event& event : events) {
    if (event.type == "queued" || (event.type == "leased" && unended.contains(event.id))) unended[event.id] = &event;
    if (ending_of(event)) unended.erase(event.id);
  }
  const TableContents contents = table.read();
  for (const Lease& lease : contents.leases) unended.erase(lease.id);
  for (const Waiter& waiter : table.read_queue(contents)) unended.erase(waiter.id);
  for (Event& event : events) {
    if (const auto found = unended.find(event.id); found == unended.end() || found->second != &event) continue;
    event.message = fmt::format("the host was restarted while it {}", event.type == "queued" ? "waited" : "ran");
    event.type = "lost";
    event.time = unix_time();
    event.waited.reset();
    record(event);
  }
}

}  // namespace gpuslot
