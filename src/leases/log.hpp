// The event log: who had which card, and why a start was refused. crun hides what a hook prints, so the log is where
// the reason can be read. Only root writes the log.
#pragma once

#include <map>

#include "leases/event.hpp"
#include "leases/table.hpp"

namespace gpuslot {

/// What an event adds to the log and to the ledger.
struct LogLines {
  std::string log;
  std::string ledger;  ///< "" for none
};
LogLines lines_for(const Event& event);

/// Appends the lines to the log and the ledger. Needs root, and never throws: on a full disk only the log's line is
/// lost, and that failure is noted.
void write_lines(const LogLines& lines) noexcept;
inline void record(const Event& event) { write_lines(lines_for(event)); }

Event start_event(const Lease& lease, Strings warnings);
/// Makes the event for the end of a lease. A lease that has no result yet is described as if it ended now.
Event release_event(const Lease& lease);
/// Completes `event`, which says whose request was refused, with the present time and the error's message and exit
/// code.
Event refusal_event(Event event, const std::exception& error);

/// Records a refusal that the service cannot be told of. Root writes it to the log. Any other user keeps their last
/// refusal in their own runtime directory, where read_history finds it.
void record_without_service(const Event& refusal) noexcept;

/// Running totals, by metric and label, that outlive the events that they count.
using Totals = std::map<std::string, std::map<std::string, double>>;

struct History {
  std::vector<Event> events;  ///< oldest first
  Totals totals;              ///< counts `events` and all earlier events
};

/// Reads the whole log. Damaged lines are left out.
History read_history();
/// Returns the events whose lines contain any of these texts, with their users as they were logged. No other line is
/// parsed, so this is far quicker than read_history.
std::vector<Event> events_with_any(const Strings& keys);
/// Returns the events of these types in the same way.
std::vector<Event> events_of_types(const std::vector<EventType>& types);

/// Which events to show. An empty field allows any.
struct LogFilter {
  std::string slot;  ///< a slot's name or a PCI address
  std::string user;
  std::string container;  ///< the start of the container's id
  std::string job;        ///< the start of an id
  Strings events;
  std::optional<Duration> since;  ///< time since 1970
  std::optional<std::size_t> last;
};
std::vector<Event> find_events(const LogFilter& filter);

/// Reads the log as it grows, for `log --follow`.
class LogReader {
 public:
  explicit LogReader(LogFilter filter) : filter_(std::move(filter)) {}

  /// Returns the events that match the filter so far, as find_events does.
  std::vector<Event> first_events();
  /// Returns the matching events that have been logged since the last call of first_events or later_events.
  std::vector<Event> later_events();

 private:
  /// Returns the text without an unfinished last line, and remembers the last whole one.
  std::string_view whole_lines_of(std::string_view text);
  [[nodiscard]] std::vector<Event> events_in(std::string_view text) const;
  [[nodiscard]] std::vector<Event> chosen(std::vector<Event> events) const;

  LogFilter filter_;
  std::string last_line_;
};

/// Returns the log's totals, plus the time so far of each lease whose end is not logged yet. Read `leases` before the
/// call, so that a lease that ends meanwhile is not missed.
Totals current_totals(const Leases& leases);

}  // namespace gpuslot
