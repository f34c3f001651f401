#pragma once

#include <functional>

#include "health/use.hpp"
#include "leases/sleeper.hpp"
#include "leases/table.hpp"

namespace gpuslot {

struct Wish {
  /// The lease to be: its kind, names, requests and processes.
  /// With the id of a `starting` lease, and its GPUs as the requests, it takes that lease over.
  Claim claim;
  std::optional<Duration> wait;  ///< nothing for no limit
  pid_t origin = 0;              ///< the process whose job, if it has one, provides the GPUs
  std::string job;               ///< a job named outright
  /// Called once, with the reason, if the GPUs cannot be had at once. It may throw to give up.
  std::function<void(const std::string&)> before_waiting;
  /// Finds the use that only a vendor's library can see. It is called with no lock held.
  std::function<Sightings(const Inventory&)> ask_vendors;
  bool even_offline = false;  ///< for a probe that the operator asked for by name
};

struct Lease {
  Inventory inventory;  ///< as it was when the lease was given
  Selection gpus;
  Claim claim;

  bool is_new = false;  ///< false if the process already held it
};

/// A claim of this user, now.
Claim new_claim(Kind kind, const Strings& requests, const std::vector<ProcessId>& processes);

/// Takes a lease, waiting its turn. The caller keeps the sleeper, because closing one takes the kernel milliseconds
/// that are better spent after the GPU has been put to work.
Lease acquire(const Table& table, Sleeper& sleeper, Inventory inventory, const Wish& wish);

/// Returns once acquire() would not have to wait. Takes nothing, and no place in the queue.
void await(const Table& table, Inventory inventory, const Wish& wish);

/// For `before_waiting`: say what the wait is for, always or only on a terminal.
void tell_of_wait(const std::string& obstacles);
void tell_terminal_of_wait(const std::string& obstacles);

/// Logs a lease, once its holder really has the GPUs.
void record_lease(const Lease& lease);
/// Logs why a claim was not granted, or was given up.
void record_refusal(const Claim& claim, const std::exception& error);

}  // namespace gpuslot
