#include "leases/endings.hpp"

#include <csignal>

#include "leases/ledger.hpp"
#include "leases/log.hpp"
#include "leases/table.hpp"
#include "sys/lists.hpp"
#include "sys/paths.hpp"
#include "sys/users.hpp"

namespace gpuslot {
namespace {

Ending with_exit_code(int code) { return {code, fmt::format("ended with exit code {}", code)}; }

const Ending unknown_ending{1, "ended, and its exit code is not known"};

/// Returns the ending of a lost job. The status is never 0, since a job that has saved its work and exited with 0 has
/// still not finished.
Ending lost_ending(std::optional<int> exit_code, const std::string& why) {
  return {exit_code == 0 ? 128 + SIGTERM : exit_code.value_or(128 + SIGKILL), "was lost" + why, true};
}

std::optional<Ending> ending_of(const Event& event) {
  if (event.type == EventType::released && !event.requeued) {
    Ending ending = event.exit_code ? with_exit_code(*event.exit_code) : unknown_ending;
    if (!event.message.empty()) ending.how += ": " + event.message;
    return ending;
  }
  if (event.type == EventType::refused) return Ending{std::max(event.code, 1), "was refused: " + event.message};
  if (event.type == EventType::lost) return lost_ending(event.exit_code, ": " + event.message);
  // Cancellation ends only a waiter, which has no slots. A cancelled holder's end follows in a line of its own.
  if (event.type == EventType::cancelled && event.slots.empty())
    return Ending{128 + SIGTERM, "was cancelled " + event.message};
  return std::nullopt;
}

std::optional<Ending> ending_of(const LedgerEntry& entry) {
  using enum LedgerEntry::Type;
  const int failure = std::max(entry.exit_code.value_or(1), 1);
  if (entry.type == lost || entry.type == lost_waiter) return lost_ending(entry.exit_code, "");
  if (entry.is_job() || entry.type == inner) {
    Ending ending = entry.exit_code ? with_exit_code(*entry.exit_code) : unknown_ending;
    ending.is_cancelled = entry.type == cancelled;
    return ending;
  }
  if (entry.type == refusal) return Ending{failure, "was refused"};
  if (entry.type == waiter) return Ending{failure, "was cancelled while it waited"};
  return std::nullopt;
}

/// Finds the end of the job whose id starts with a given prefix. A caller chooses its job's id, and could choose that
/// of another user's job that has ended. So the reader's own jobs are preferred, and then those of the user who had the
/// id first.
class EndingSearch {
 public:
  explicit EndingSearch(std::string id) : id_(std::move(id)) {}

  void offer(std::string_view id, std::string_view user, bool is_readers, const Ending& ending) {
    const std::size_t common = std::min(id.size(), id_.size());
    if (id.size() < short_id_length || id.substr(0, common) != std::string_view(id_).substr(0, common)) return;
    if (found && user != user_ && !is_readers) return;
    // Only the ledger's line says that a job was cancelled, so the log's line must not overwrite that fact.
    const bool was_cancelled = found && found->is_cancelled && user == user_;
    user_ = user;
    found = ending;
    found->is_cancelled = found->is_cancelled || was_cancelled;
  }

  std::optional<Ending> found;

 private:
  std::string id_;
  std::string user_;
};

}  // namespace

std::vector<std::optional<Ending>> find_endings(const Strings& ids, uid_t owner) {
  std::vector<EndingSearch> searches(ids.begin(), ids.end());
  std::multimap<std::string, EndingSearch*, std::less<>> by_start;
  for (std::size_t index = 0; index < ids.size(); ++index)
    by_start.emplace(ids[index].substr(0, shortest_id), &searches[index]);
  const Strings reader{user_name(owner), std::to_string(owner)};
  const auto consider = [&](const auto& record) {
    const auto [first, last] = by_start.equal_range(std::string_view(record.id).substr(0, shortest_id));
    const auto ending = first == last ? std::nullopt : ending_of(record);
    if (!ending) return;
    const auto uid = parse_number<uid_t>(record.user);
    const std::string user = uid ? user_name(*uid) : std::string(record.user);
    for (auto each = first; each != last; ++each) each->second->offer(record.id, user, contains(reader, user), *ending);
  };
  // The ledger goes back further. The log says more, so it is read last and its endings replace the ledger's.
  constexpr std::size_t most_searches = 16;  // for more ids than this, it is quicker to parse every line
  if (ids.size() <= most_searches) {
    const Strings starts = mapped(ids, [](const std::string& id) { return id.substr(0, shortest_id); });
    const std::string lines = lines_with_any(read_ledger(), starts);
    for_each_entry(lines, consider);
    std::ranges::for_each(events_with_any(starts), consider);
  } else {
    for_each_entry(read_ledger(), consider);
    std::ranges::for_each(read_history().events, consider);
  }
  return mapped(searches, std::mem_fn(&EndingSearch::found));
}

void record_lost_jobs() {
  std::vector<Event> events = read_history().events;
  std::map<std::string, Event*> unended;
  for (Event& event : events) {
    if ((event.type == EventType::queued || event.type == EventType::leased) && !event.id.empty())
      unended[event.id] = &event;
    if (ending_of(event) || event.requeued) unended.erase(event.id);
  }
  for (const char* directory : {paths::leases, paths::queue}) {
    for (const auto& id : stored_ids(directory)) unended.erase(id);
  }
  for (Event& event : events) {
    if (const auto found = unended.find(event.id); found == unended.end() || found->second != &event) continue;
    event.message =
        fmt::format("the host was restarted while it {}", event.type == EventType::queued ? "waited" : "ran");
    event.type = EventType::lost;
    event.time = unix_time();
    event.waited.reset();
    event.exit_code = 128 + SIGKILL;
    record(event);
  }
}

}  // namespace gpuslot
