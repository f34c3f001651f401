// The one way in which the hooks and the commands get GPUs: ask, wait, and take the offer.
#pragma once

#include <functional>

#include "client/connection.hpp"
#include "inventory/store.hpp"

namespace gpuslot {

struct Acquired {
  Inventory inventory;  ///< the inventory at the time of the grant, including any changes since `setup`
  Selection gpus;
  Lease lease;
  bool is_new = true;  ///< false if the process already held it
  Strings notes;       ///< for the log
};

/// The events that end a wait early, besides a signal and the deadline.
struct Interruptions {
  std::vector<ProcessId> processes;  ///< the wait ends when any of these exits
  std::vector<int> descriptors;      ///< input or a hang-up on any of these leads to FrontEnd::after_input
  /// The error's text if a process exits.
  std::string why = "it ended while it waited for a GPU";
};

/// Thrown by FrontEnd::before_taking for a failure that may pass in a moment, as when the user cannot fork.
class NotNow : public Error {
 public:
  using Error::Error;
};

/// Describes the hook or command that makes a request, with its callbacks for each stage.
struct FrontEnd {
  /// The holder's process, or 0 for `run`.
  pid_t process = 0;
  /// The process that the request is for, followed by its ancestors. Their environments name the enclosing job and the
  /// scheduler's allocation. If the list is empty, the request joins no job.
  std::vector<pid_t> ancestors;
  /// Called once, while the service looks at the request, for work that may save time later.
  std::function<void()> while_asking;
  /// Called once, if the GPUs cannot be had at once. It may throw to give up, and returns what else ends the wait.
  std::function<Interruptions()> before_waiting;
  /// Called when one of Interruptions::descriptors may have had input. It may throw to give up.
  std::function<void()> after_input;
  /// Called when the request has got a place in the queue.
  std::function<void()> queued;
  /// Called for each offer, with the caller's own signal mask. It fills in how the holder is to be fenced, and returns
  /// the pid of the command for `run`, or else 0. It may throw to give up.
  std::function<pid_t(const Acquired& offered, request::Take& take)> before_taking;
};

/// Returns a request with a new id. If `wait` is nullopt, the request waits without limit.
request::Ask new_request(HolderKind kind, Strings requests, std::optional<Duration> wait);

/// Takes a lease, waiting in the queue if need be. The request keeps its place across a restart of the service.
Acquired acquire(Connection& service, StoredInventory stored, request::Ask ask, const FrontEnd& front_end);

/// Tells the service that the holder is starting. The service logs the start with these notes.
void begin_lease(Connection& service, const Acquired& held, Strings notes = {});

/// Has a refusal logged after an error at any point of a request, and gives back whatever the request has got. Never
/// throws.
void give_up(Connection& service, const request::Ask& ask, const std::exception& error);

/// Makes leftover processes give up these GPUs if they do not use them, and waits a few seconds for their leases to
/// end. Only root may call it.
void reclaim_from_leftovers(const Inventory& inventory, const Selection& gpus);

/// Takes a lease on these GPUs for a probe's process, without waiting. The GPUs must be those of the lease `inside`, or
/// have no holder if `inside` is empty. Only root may call it.
Lease hold_for_probe(pid_t probe, const std::string& name, const Inventory& inventory, const Selection& gpus,
                     const std::string& inside = "");
/// Gives back a probe's lease. A probe that is stuck in the kernel keeps the lease for as long as it lives. Never
/// throws.
void end_probes_lease(const Lease& lease, bool is_stuck = false);

}  // namespace gpuslot
