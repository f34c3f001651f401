// The event log: who had which card, and why a start was refused. crun hides what a hook prints, so this is where
// the reason can be read. Only root writes it.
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

/// For root. It never throws: a full disk loses the log's line, which is noted, and nothing else.
void write_lines(const LogLines& lines) noexcept;
inline void record(const Event& event) { write_lines(lines_for(event)); }

Event start_event(const Lease& lease, Strings warnings);
/// For a lease that has its result, or as if it ended now.
Event release_event(const Lease& lease);
/// `event` says whose request it was.
Event refusal_event(Event event, const std::exception& error);

/// For a refusal that the service cannot be told of. Root logs it. Any other user keeps their last one in their own
/// runtime directory, where read_history finds it.
void record_without_service(const Event& refusal) noexcept;

/// Running totals, by metric and label, that outlive the events that they count.
using Totals = std::map<std::string, std::map<std::string, double>>;

struct History {
  std::vector<Event> events;  ///< oldest first
  Totals totals;              ///< of these and of all earlier events
};

/// Lines that are damaged are left out.
History read_history();
/// Only these, with their users as they were logged. It parses no other line, and so is far quicker.
std::vector<Event> events_of_types(const std::vector<EventType>& types);

/// Which events to show. An empty field allows any.
struct LogFilter {
  std::string slot;  ///< or a PCI address
  std::string user;
  std::string container;  ///< the start of its id
  std::string job;        ///< the start of an id
  Strings events;
  std::optional<Duration> since;  ///< time since 1970
  std::optional<std::size_t> last;
};
std::vector<Event> find_events(const LogFilter& filter);

/// For `log --follow`.
class LogReader {
 public:
  explicit LogReader(LogFilter filter) : filter_(std::move(filter)) {}

  /// As find_events.
  std::vector<Event> first_events();
  /// Those that have been logged since the last call of either.
  std::vector<Event> later_events();

 private:
  std::vector<Event> events_in(std::string_view text);
  [[nodiscard]] std::vector<Event> chosen(std::vector<Event> events) const;

  LogFilter filter_;
  std::string last_line_;
};

/// The log's totals, with the time of the leases whose end it does not have yet. Those must have been read first.
Totals current_totals(const Leases& leases);

}  // namespace gpuslot
