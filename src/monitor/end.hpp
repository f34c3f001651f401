// The end of a lease, whatever its holder was and whoever ends it.
#pragma once

#include "confine/processes.hpp"
#include "faults/verdict.hpp"

namespace gpuslot {

struct LeaseEnd {
  /// Work whose result is not known counts as failed.
  enum class Work { unjudged, passed, failed };

  Work work = Work::unjudged;
  std::optional<int> exit_code;
  std::string message;  ///< for the log
};
inline LeaseEnd::Work work_of(std::optional<int> exit_code) {
  return exit_code == 0 ? LeaseEnd::Work::passed : LeaseEnd::Work::failed;
}

/// Takes the steps of policy/end.hpp, for a lease whose main process has ended or gives it back. Returns the verdict;
/// nothing if a step cannot be done yet, and the lease is still held.
std::optional<Verdict> end_lease(const Inventory& inventory, Lease lease, const LeaseEnd& end);

/// Whether what the command of `run` has left behind keeps its lease. A process does so while it has one of the GPUs
/// open, or may have; with `any_process`, while it lives.
bool is_held_by_leftovers(const Inventory& inventory, const Lease& lease, bool any_process = false);

/// Logs and removes those of these dead leases that are ours to end. Their GPUs may be others' by now, so they get no
/// verdict.
void sweep(const Leases& ended);

/// Ends the abandoned ones among these live leases, or has the health service do so. Returns whether one has gone.
bool end_abandoned(const Inventory& inventory, const Leases& leases);

}  // namespace gpuslot
