// How jobs have ended, as far as the log and the ledger tell.
#pragma once

#include "leases/table.hpp"
#include "sys/users.hpp"

namespace gpuslot {

struct Ending {
  int status = 1;   ///< as `run` would have exited
  std::string how;  ///< "ended with exit code 3"
  bool is_lost = false;
  bool is_cancelled = false;  ///< though it may have exited with 0
};

/// One for each of these starts of ids; nothing where no end is known. The jobs of `owner` come before others'.
std::vector<std::optional<Ending>> find_endings(const Strings& ids, uid_t owner = host_uid());

/// For the first `setup` of a boot: logs the jobs that have no end in the log and are not in the table.
void record_lost_jobs();

}  // namespace gpuslot
