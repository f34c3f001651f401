// One line of the log.
#pragma once

#include <array>
#include <optional>

#include "policy/lease.hpp"
#include "sys/clock.hpp"
#include "sys/json.hpp"

namespace gpuslot {

enum class EventType {
  leased,
  released,
  refused,
  fault,
  recovered,
  offline,
  online,
  cancelled,
  drained,
  resumed,
  recovery,
  trespass,
  queued,
  lost,
  uncleared,
  foreign,
  foreign_end,
  changed
};
/// The names that the log has for the types, in the order of the enum.
constexpr std::array event_names{"leased", "released",  "refused",   "fault",   "recovered",   "offline",
                                 "online", "cancelled", "drained",   "resumed", "recovery",    "trespass",
                                 "queued", "lost",      "uncleared", "foreign", "foreign-end", "changed"};
inline std::string event_name(EventType type) { return event_names.at(static_cast<std::size_t>(type)); }

struct Event {
  EventType type{};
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
  std::string lease_file;  ///< what the log of release 0.2 has in the place of an id
  std::string id;          ///< of the lease or the waiter
  std::string name;        ///< the holder's
  std::optional<int> exit_code;
  pid_t pid = 0;                     ///< of a process with no lease, whose user is then `user`
  std::string command;               ///< that process's name
  std::optional<Duration> observed;  ///< the part of `held` in which the GPUs' use could be read
  std::optional<Duration> idle;      ///< the part of that in which they had none
  bool repeated = false;             ///< a fault that has been logged already, and is here for another holder
  bool requeued = false;             ///< the end of an attempt that another follows
};

/// An event about these GPUs rather than about a holder.
Event gpu_event(EventType type, const Inventory& inventory, const Selection& gpus, const std::string& message);
/// An event about a holder, with its user's local name.
Event holder_event(EventType type, const std::string& id, const Holder& holder, const Strings& requests);
Event request_event(EventType type, const LeaseRequest& request, const std::string& message);
Event lease_event(EventType type, const Lease& lease);

/// As `log --json` prints it.
Json event_json(const Event& event);
/// Throws on anything malformed.
Event parse_event(const Json& json);
/// Its message on one line, with only the start of what follows the reason.
std::string brief_message(const Event& event);
/// One line, not yet made safe for a terminal.
std::string event_text(const Event& event, bool in_local_time = false);

}  // namespace gpuslot
