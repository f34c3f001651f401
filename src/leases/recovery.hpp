#pragma once

#include "leases/table.hpp"

namespace gpuslot {

/// For `setup`: writes again, from the log, the leases of live holders whose files are damaged or gone.
/// What `acquire` took may have been given back with the log line lost, so that comes back only if `table_was_lost`.
void recover_leases(const Table& table, bool table_was_lost);

}  // namespace gpuslot
