// The actions that the core asks the service to carry out. Where an action has a result, its comment names the event of
// Core that brings the result back.
#pragma once

#include <variant>

#include "policy/lease.hpp"
#include "sys/error.hpp"

namespace gpuslot {

/// The time from SIGTERM to SIGKILL, and the time from SIGKILL until a process is given up as stuck.
constexpr Duration time_to_end = std::chrono::seconds(10);
constexpr Duration time_to_die = std::chrono::seconds(20);

/// The least time between two looks at a card's work, since each look asks the card's firmware.
constexpr Duration shortest_measure = std::chrono::seconds(1);

/// The exit code of a job that was ended at a limit, as with timeout(1).
constexpr int code_at_limit = 124;

/// What a search for a holder's processes has found.
struct Remains {
  std::size_t count = 0;
  Strings names;                  ///< the first few processes, as "PID (NAME)"
  bool may_use_gpu = false;       ///< a process has the GPU open or is exiting, or the search may have missed one
  bool encloses_a_lease = false;  ///< closing the fence would cut off a lease inside this one
  std::vector<ProcessId> strays;
};

/// The part of a verdict that affects how a lease ends.
struct Ruling {
  Strings lines;  ///< what the holder is told
  bool blames_host = false;
  bool had_trespasser = false;
  Strings owed;       ///< the slots on which work has failed, and that cannot be probed yet
  std::string cause;  ///< the first fault that was found on a card, or ""
  /// After a failure, the memory that each holder on the same GPU uses, by lease id.
  std::map<std::string, std::uint64_t> memory_used;
};

/// What a client that waits for a lease's end is told.
struct Aftermath {
  Ruling ruling;
  std::optional<Termination> termination;
  Strings leftovers;  ///< as Remains::names, if leftovers keep the lease
  std::size_t leftover_count = 0;
  std::optional<Duration> unused_for;  ///< how long the GPUs were held, if that was long and no use was seen
  bool is_requeued = false;            ///< `run` is to ask again
};

/// What a look at the use of a holder's GPUs has found.
struct UseReading {
  enum class Kind { unknown, idle, busy };
  Kind kind = Kind::unknown;                 ///< the use since the previous look
  std::string obstacle;                      ///< why the use cannot be read
  bool is_final = false;                     ///< the obstacle is permanent
  Duration least_pause{};                    ///< the least time until the next look
  bool is_costly = false;                    ///< a look needs a vendor's library, which is slow to start
  bool is_stalled = false;                   ///< the holder has done no work, on a GPU or elsewhere
  Duration age{};                            ///< the reading's age, if it was made for another holder of the card
  std::optional<std::uint64_t> memory_used;  ///< the bytes used by a holder that shares its GPU by memory, if known
};

/// How a job that others wait for has ended.
struct PredecessorsEnd {
  Predecessor job;
  std::string failure;  ///< such as "ended with exit code 3"; "" if the job has passed
  bool is_lost = false;
};

/// A fault of a GPU that somebody holds.
struct CardFault {
  GpuId gpu;
  std::string cause;  ///< one line that names the slot
};

namespace action {

/// Finds the condition of every GPU, and looks for foreign use of those in `searched`. Result: Core::observed or
/// Core::cannot_observe.
struct Observe {
  Selection searched;
  bool asks_libraries = false;
  std::vector<LeaseRequest> with_own_work;  ///< the requests to which some foreign use may be no obstacle
  bool asks_for_memory = false;             ///< also fill in Condition::idle_vram and Condition::hides_memory
};

/// Tells a waiter that these GPUs are kept for it. Result: Core::take, Core::put_off or Core::pause.
struct Offer {
  Lease lease;
  Selection gpus;
  unsigned number = 0;  ///< tells this offer from earlier ones
};
/// Answers a request that takes nothing, because its process has the lease already or because it only watches.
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
/// Finds out whether a waiter can still act. Result, only if the waiter cannot: Core::pause or Core::leave.
struct CheckWaiter {
  std::string id;
};
/// Finds out from the log how these jobs have ended. Result: Core::found_endings.
struct FindEndings {
  std::vector<Predecessor> jobs;
};
/// Ends the wait of a job whose predecessor has not passed.
struct Dismiss {
  LeaseRequest request;
  std::string why;
  bool is_lost = false;  ///< the predecessor was lost, so this job counts as lost too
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

/// Finds out the exit code of the holder's main process. Result: Core::found_exit.
struct FindExit {
  Lease lease;
};
/// Looks for the processes that the main process has left behind. Result: Core::found_remains.
struct Inspect {
  Lease lease;
};
/// Signals every process of a lease that is being terminated, and of the leases inside it. Result: Core::found_remains.
struct Signal {
  enum class Kind { none, term, kill };
  Lease lease;
  Leases inside;
  Kind kind = Kind::none;
};
/// Makes sure that nothing in the lease's cgroup can open a GPU any more. Result: Core::fence_closed.
struct CloseFence {
  Lease lease;
  bool only_if_empty = false;
};
/// Gets the verdict on the lease's GPUs. Result: Core::judged.
struct Judge {
  Lease lease;
  bool failed = false;
};
/// Looks at the use of the lease's GPUs. Result: Core::measured.
struct Measure {
  Lease lease;
};
/// Looks for foreign use of every GPU.
struct Patrol {};
/// Reads on in the kernel's log, and makes the quick checks of the leased cards. Result: Core::watched.
struct WatchCards {};
/// Runs `health.recover` on these GPUs' cards, which have had a fault and which their holders have left.
struct Recover {
  std::vector<GpuId> gpus;
};
/// Probes the GPUs that an outage of the host has closed. Result: Core::rechecked.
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
