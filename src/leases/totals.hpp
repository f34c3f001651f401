#pragma once

#include "leases/log.hpp"
#include "leases/table.hpp"

namespace gpuslot {

/// The log's totals, with the time of the leases whose end it does not have yet. `contents` must have been read first.
Totals current_totals(const TableContents& contents);

}  // namespace gpuslot
