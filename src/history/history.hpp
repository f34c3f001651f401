// The event log: who had which card, and why a start was refused. crun hides what a hook prints, so this is where
// the reason can be read.
#pragma once

#include <map>
#include <optional>

#include "inventory/inventory.hpp"
#include "sys/json.hpp"
#include "sys/text.hpp"
#include "sys/units.hpp"

namespace gpuslot {

struct Event {
  std::string type;  ///< one of event_types()
  std::string message;
  std::string holder;  ///< "container 3f2a91 (web)", "job make"
  std::string user;
  std::string container;
  std::string job;
  Strings requests;
  Strings slots;
  Strings gpus;
  std::optional<Duration> waited;
  std::optional<Duration> held;
  bool nested = false;  ///< inside a job's lease, which already accounts for the GPU's time
  int code = 0;         ///< a refusal's exit code
  Duration time = unix_time();
  std::string lease_file;  ///< stored but not shown: the name and text from which `setup` can restore a lease
  std::string lease;
};

const Strings& event_types();
/// An event about these GPUs rather than about a holder.
Event gpu_event(const std::string& type, const Inventory& inventory, const Selection& gpus, const std::string& message);
Json event_json(const Event& event);
/// One line, not yet made safe for a terminal.
std::string event_text(const Event& event);

/// Appends to the log. Never throws and never waits long: a full disk loses the line and nothing else.
void record(const Event& event) noexcept;

/// Running totals, by metric and label, that outlive the events that they count.
using Totals = std::map<std::string, std::map<std::string, double>>;

struct History {
  std::vector<Event> events;  ///< oldest first
  Totals totals;              ///< of these and of all earlier events
};

/// Lines that are damaged are left out.
History read_history();

}  // namespace gpuslot
