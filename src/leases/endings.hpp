// How jobs have ended, as far as the log and the ledger tell.
#pragma once

#include "leases/table.hpp"
#include "sys/users.hpp"

namespace gpuslot {

struct Ending {
  int status = 1;   ///< the status with which `run` would have exited
  std::string how;  ///< "ended with exit code 3"
  bool is_lost = false;
  bool is_cancelled = false;  ///< a cancelled job may still have exited with 0
};

/// Returns the ending of each job whose id starts with one of `ids`, in the same order, with nullopt where no end is
/// known. If the jobs of several users match, a job of `owner` is preferred.
std::vector<std::optional<Ending>> find_endings(const Strings& ids, uid_t owner = host_uid());

/// Logs as lost each job that has no end in the log and is no longer a lease or a waiter. The first `setup` of a boot
/// calls this.
void record_lost_jobs();

}  // namespace gpuslot
