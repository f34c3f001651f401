// The one way in which the hooks and the commands get GPUs: ask, wait, and take the offer.
#pragma once

#include <functional>

#include "client/connection.hpp"
#include "inventory/store.hpp"

namespace gpuslot {

struct Acquired {
  Inventory inventory;  ///< as it was when the lease was given, with what had changed since `setup`
  Selection gpus;
  Lease lease;
  bool is_new = true;  ///< false if the process already held it
  Strings notes;       ///< for the log
};

/// What else ends a wait.
struct Interruptions {
  std::vector<ProcessId> processes;                        ///< one of these ends
  std::vector<int> descriptors;                            ///< one of these has input, or hangs up
  std::string why = "it ended while it waited for a GPU";  ///< if one of those processes has
};

/// Thrown by FrontEnd::before_taking if it may work a moment later, as when the user cannot fork.
class NotNow : public Error {
 public:
  using Error::Error;
};

/// Where a request comes from.
struct FrontEnd {
  /// The holder's process; none for `run`.
  pid_t process = 0;
  /// The process that the request is for, and then its ancestors, whose variables tell its job and its allocation.
  /// With none, it joins no job.
  std::vector<pid_t> ancestors;
  /// Called once, while the service looks at the request, for work that may save time later.
  std::function<void()> while_asking;
  /// Called once, if the GPUs cannot be had at once. It may throw to give up, and returns what else ends the wait.
  std::function<Interruptions()> before_waiting;
  /// Called after one of those descriptors has had input. It may throw to give up.
  std::function<void()> after_input;
  /// Called once it has a place in the queue.
  std::function<void()> queued;
  /// Called for each offer, with the caller's own signal mask. It fills in how the holder is to be fenced, and returns
  /// the pid of the command for `run`, or else 0. It may throw to give up.
  std::function<pid_t(const Acquired& offered, request::Take& take)> before_taking;
};

/// A request with a new id. With no `wait`, it waits without limit.
request::Ask new_request(HolderKind kind, Strings requests, std::optional<Duration> wait);

/// Takes a lease, waiting its turn. It keeps its place while the service is restarted.
Acquired acquire(Connection& service, StoredInventory stored, request::Ask ask, const FrontEnd& front_end);

/// The holder starts now, which the service logs with these notes.
void begin_lease(Connection& service, const Acquired& held, Strings notes = {});

/// After an error at any point of a request: has the refusal logged, and gives back what the request has got.
/// It never throws.
void give_up(Connection& service, const request::Ask& ask, const std::exception& error);

/// For root: has leftovers that do not use these GPUs give them up, and waits a few seconds for that.
void reclaim_from_leftovers(const Inventory& inventory, const Selection& gpus);

/// For root: a lease with no wait for a probe's process, on these GPUs. They are those of the lease `inside`, or else
/// nobody may hold them.
Lease hold_for_probe(pid_t probe, const std::string& name, const Inventory& inventory, const Selection& gpus,
                     const std::string& inside = "");
/// Gives back a probe's lease. One that is stuck in the kernel keeps it for as long as it lives. It never throws.
void end_probes_lease(const Lease& lease, bool is_stuck = false);

}  // namespace gpuslot
