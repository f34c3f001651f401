// How jobs have ended, as far as the log and the ledger tell.
#pragma once

#include "leases/table.hpp"

namespace gpuslot {

struct Ending {
  int status = 1;   ///< as `run` would have exited
  std::string how;  ///< "ended with exit code 3"
};

/// One for each of these starts of ids; nothing where no end is known.
std::vector<std::optional<Ending>> find_endings(const Strings& ids);

/// For the first `setup` of a boot: logs the jobs that have no end in the log and are not in the table.
void record_lost_jobs();

}  // namespace gpuslot
