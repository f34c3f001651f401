// One request's way to its lease: observe, decide, commit, and in between sleep.
#pragma once

#include <functional>

#include "inventory/store.hpp"
#include "leases/sleeper.hpp"
#include "leases/table.hpp"
#include "observe/use.hpp"

namespace gpuslot {

/// Where a request comes from. None of its functions runs under the lock.
struct FrontEnd {
  std::vector<pid_t>
      ancestors;  ///< the process that asks, and then its ancestors, which tell its job and its allocation
  std::string named_job;
  UseSearch search;
  /// Called once, if the GPUs cannot be had at once. It may throw to give up, and returns what else ends a sleep.
  std::function<Interruptions()> before_waiting;
  /// Called before each further look. It may throw to give up.
  std::function<void()> after_sleeping;
  /// Called once it has a place in the queue.
  std::function<void()> queued;
  /// Called once, before the first try at a lease, to name the request's processes and cgroup if they are made only
  /// then. The signal mask is the caller's own meanwhile.
  std::function<void(const Inventory&, LeaseRequest&)> before_taking;
  /// Whether to say on standard error what the wait is for.
  bool announce = false;
};

struct Acquired {
  Inventory inventory;  ///< as it was when the lease was given, with what had changed since `setup`
  Selection gpus;
  Lease lease;
  bool is_new = true;  ///< false if the process already held it
  /// Closing it takes the kernel milliseconds, which are better spent once the GPU has been put to work.
  Sleeper sleeper;
};

/// A request of this user that arrives now. With no `wait`, it waits without limit.
LeaseRequest new_request(Holder holder, Needs needs, std::optional<Duration> wait);

/// Takes a lease, waiting its turn.
Acquired acquire(const Table& table, StoredInventory stored, LeaseRequest request, const FrontEnd& front_end);

/// Returns once acquire() would not have to wait. Takes nothing, and no place in the queue.
void await(const Table& table, StoredInventory stored, LeaseRequest request, const FrontEnd& front_end);

}  // namespace gpuslot
