// What the core has the service do. The comment on each names the event of Core that brings its result back.
#pragma once

#include <variant>

#include "policy/lease.hpp"
#include "sys/error.hpp"

namespace gpuslot {

/// From SIGTERM to SIGKILL, and from then until a process is given up as stuck.
constexpr Duration time_to_end = std::chrono::seconds(10);
constexpr Duration time_to_die = std::chrono::seconds(20);

/// The least time between two looks at a card's work, each of which asks its firmware.
constexpr Duration shortest_measure = std::chrono::seconds(1);

/// The exit code of a job that was ended at a limit, as with timeout(1).
constexpr int code_at_limit = 124;

/// What a search for a holder's processes has found.
struct Remains {
  std::size_t count = 0;
  Strings names;                  ///< of the first few, as "PID (NAME)"
  bool may_use_gpu = false;       ///< one has the GPU open or is still exiting, or the search could have missed one
  bool encloses_a_lease = false;  ///< closing the fence would cut off a lease inside this one
  std::vector<ProcessId> strays;
};

/// As much of a verdict as bears on a lease's end.
struct Ruling {
  Strings lines;  ///< as the holder is told
  bool blames_host = false;
  bool had_trespasser = false;
  Strings owed;       ///< the slots on which work has failed, and that cannot be probed yet
  std::string cause;  ///< the first fault of a card's, if there is one
  std::map<std::string, std::uint64_t> memory_used;  ///< after a failure: by those that share its GPU, by their ids
};

/// What the one who waits for a lease's end is told.
struct Aftermath {
  Ruling ruling;
  std::optional<Termination> termination;
  Strings leftovers;  ///< as in Remains, if they keep the lease
  std::size_t leftover_count = 0;
  std::optional<Duration> unused_for;  ///< how long it held its GPUs, if that was long and no use of them was seen
  bool is_requeued = false;            ///< `run` is to ask again
};

/// What a look at the use of a holder's GPUs has found.
struct UseReading {
  enum class Kind { unknown, idle, busy };
  Kind kind = Kind::unknown;                 ///< since the look before
  std::string obstacle;                      ///< why it cannot be read
  bool is_final = false;                     ///< that obstacle lasts
  Duration least_pause{};                    ///< until the next look, if that must not come soon
  bool is_costly = false;                    ///< it takes a vendor's library, which is slow to start
  bool is_stalled = false;                   ///< the holder has done no work, on a GPU or elsewhere
  Duration age{};                            ///< of what was read, if that was read for another holder of the card
  std::optional<std::uint64_t> memory_used;  ///< by a holder that shares its GPU by memory, if that can be read
};

/// How a job has ended that others wait for.
struct PredecessorsEnd {
  Predecessor job;
  std::string failure;  ///< "ended with exit code 3"; "" if it has passed
  bool is_lost = false;
};

/// A fault of a GPU that somebody holds.
struct CardFault {
  GpuId gpu;
  std::string cause;  ///< one line that names the slot
};

namespace action {

/// Finds the condition of every GPU, and looks for foreign use of some. Core::observed or Core::cannot_observe.
struct Observe {
  Selection searched;
  bool asks_libraries = false;
  std::vector<LeaseRequest> with_own_work;  ///< those to which some foreign use may be no obstacle
  bool asks_for_memory = false;             ///< what Condition has for requests that share a GPU by memory
};

/// Tells a waiter that these GPUs are kept for it. Core::take, Core::put_off or Core::pause.
struct Offer {
  Lease lease;
  Selection gpus;
  unsigned number = 0;  ///< tells it from the offers before
};
/// Answers a request that takes nothing: its process has that lease already, or it only watches.
struct Satisfy {
  std::string id;
  Offer offer;
};

/// Stores a waiter, and tells it that it has a place.
struct KeepPlace {
  LeaseRequest request;
};
struct ForgetPlace {
  std::string id;
};
struct Announce {
  std::string id;
  std::string text;
};
struct Reject {
  LeaseRequest request;
  Error error;
};
/// Finds out whether a waiter can still act. Core::pause or Core::leave, if not.
struct CheckWaiter {
  std::string id;
};
/// Finds out from the log how these jobs have ended. Core::found_endings.
struct FindEndings {
  std::vector<Predecessor> jobs;
};
/// Ends the wait of a job whose predecessor has not passed.
struct Dismiss {
  LeaseRequest request;
  std::string why;
  bool is_lost = false;  ///< as that one is
};

struct Store {
  Lease lease;
};
struct LogStart {
  Lease lease;
  Strings notes;
};
struct LogTermination {
  Lease lease;
  std::string why;
};
struct Warn {
  Lease lease;
  std::string text;
};

/// Core::found_exit.
struct FindExit {
  Lease lease;
};
/// Looks for what the main process has left behind. Core::found_remains.
struct Inspect {
  Lease lease;
};
/// Signals every process of a lease that is being terminated, and of those inside it. Core::found_remains.
struct Signal {
  enum class Kind { none, term, kill };
  Lease lease;
  Leases inside;
  Kind kind = Kind::none;
};
/// Makes sure that nothing in the lease's cgroup can open a GPU any more. Core::fence_closed.
struct CloseFence {
  Lease lease;
  bool only_if_empty = false;
};
/// Gets the verdict on the lease's GPUs. Core::judged.
struct Judge {
  Lease lease;
  bool failed = false;
};
/// Core::measured.
struct Measure {
  Lease lease;
};
/// Looks for foreign use of every GPU.
struct Patrol {};
/// Reads on in the kernel's log, and makes the quick checks of the leased cards. Core::watched.
struct WatchCards {};
/// Runs `health.recover` on these GPUs' cards, which have had a fault and which their holders have left.
struct Recover {
  std::vector<GpuId> gpus;
};
/// Probes the GPUs that an outage of the host has closed. Core::rechecked.
struct Recheck {
  std::vector<GpuId> gpus;
};

struct TellEnd {
  Lease lease;
  Aftermath aftermath;
};
/// Logs the end, and removes the lease's file.
struct Release {
  Lease lease;
};

}  // namespace action

using Action = std::variant<action::Observe, action::Offer, action::Satisfy, action::KeepPlace, action::ForgetPlace,
                            action::Announce, action::Reject, action::CheckWaiter, action::Store, action::LogStart,
                            action::LogTermination, action::Warn, action::FindExit, action::Inspect, action::Signal,
                            action::CloseFence, action::Judge, action::Measure, action::Patrol, action::WatchCards,
                            action::Recover, action::Recheck, action::TellEnd, action::Release, action::FindEndings,
                            action::Dismiss>;
using Actions = std::vector<Action>;

}  // namespace gpuslot
