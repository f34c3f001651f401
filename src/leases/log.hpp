// The event log: who had which card, and why a start was refused. crun hides what a hook prints, so this is where
// the reason can be read. Any member can write it, so nothing that decides a grant or a kill is read back from it.
#pragma once

#include <map>

#include "leases/event.hpp"
#include "leases/log.hpp"
#include "leases/table.hpp"

namespace gpuslot {

/// Appends to the log. Never throws and never waits long: a full disk loses the line and nothing else.
void record(const Event& event) noexcept;

/// For a lease whose holder really has its GPUs.
void record_lease(const Lease& lease, Strings warnings = {});
/// As in Event.
struct IdleTime {
  Duration idle{};
  Duration observed{};
};
void record_release(const Lease& lease, const std::string& message = "", std::optional<int> exit_code = std::nullopt,
                    IdleTime use = {});
/// `event` says whose request it was.
void record_refusal(Event event, const std::exception& error);

/// Running totals, by metric and label, that outlive the events that they count.
using Totals = std::map<std::string, std::map<std::string, double>>;

struct History {
  std::vector<Event> events;  ///< oldest first
  Totals totals;              ///< of these and of all earlier events
};

/// Lines that are damaged are left out.
History read_history();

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

/// The log's totals, with the time of the leases whose end it does not have yet. `contents` must have been read first.
Totals current_totals(const TableContents& contents);

}  // namespace gpuslot
