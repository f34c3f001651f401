// Ending a holder, at its time limit or by `cancel`.
#pragma once

#include "leases/table.hpp"
#include "monitor/processes.hpp"

namespace gpuslot {

/// From SIGTERM to SIGKILL.
constexpr Duration time_to_end = std::chrono::seconds(10);

/// Ends the processes that `find` gives, and all that they start meanwhile. It returns when `find` has no more, and
/// false if some are still there long after SIGKILL.
bool end_processes(const std::function<std::vector<Process>()>& find, Containers containers);

/// The processes that a lease or a waiter names, as far as its file's owner had the right to name them.
std::vector<Process> proven_processes(const Holder& holder, uid_t owner);

/// Ends a holder whole, with all that is inside its job, and logs why. Where its processes are not its owner's, only
/// the lease is removed. Returns what is left, for a message, or "".
std::string end_holder(const Lease& lease, const std::string& why);

/// For root: ends the holders that are well past their limits, as after their watchers were killed.
void end_overdue_holders();

/// What a finished command has left running, and still holds the job's lease for.
std::vector<Process> leftovers_of(const Lease& lease);

constexpr const char* time_is_up = "its time limit has passed";

}  // namespace gpuslot
