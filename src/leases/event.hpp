// An event, which the log stores as one line.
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
  std::string lease_file;  ///< identifies the lease in a log of release 0.2, which has no ids
  std::string id;          ///< the id of the lease or the waiter
  std::string name;        ///< the holder's name
  std::optional<int> exit_code;
  pid_t pid = 0;                     ///< a process with no lease, if any; `user` is then that process's user
  std::string command;               ///< the name of process `pid`
  std::optional<Duration> observed;  ///< the part of `held` in which the GPUs' use could be read
  std::optional<Duration> idle;      ///< the part of `observed` in which the GPUs were idle
  bool repeated = false;             ///< the fault has been logged already, and is repeated for another holder
  bool requeued = false;             ///< the event ends an attempt of a job that is queued again
};

/// Makes an event about these GPUs rather than about a holder.
Event gpu_event(EventType type, const Inventory& inventory, const Selection& gpus, const std::string& message);
/// Makes an event about a holder, giving the holder's user by local name.
Event holder_event(EventType type, const std::string& id, const Holder& holder, const Strings& requests);
Event request_event(EventType type, const LeaseRequest& request, const std::string& message);
Event lease_event(EventType type, const Lease& lease);

/// Returns the event as `log --json` prints it.
Json event_json(const Event& event);
/// Parses what event_json has made. Throws on anything malformed.
Event parse_event(const Json& json);
/// Returns the event's message on one line. The first line, the reason, is kept whole, and the rest is shortened.
std::string brief_message(const Event& event);
/// Formats the event as one line of text. The caller must still make that text safe for a terminal.
std::string event_text(const Event& event, bool in_local_time = false);

}  // namespace gpuslot
