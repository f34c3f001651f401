// Logging when the foreign use of a free GPU starts, and when it ends. Only root may call these functions.
#pragma once

#include "observe/foreign.hpp"

namespace gpuslot {

/// Logs the foreign use that has started or ended, according to the result of a search. `surely_searched` lists the
/// GPUs on which the search can have missed nothing, so that any earlier use which it has not found there is over.
void log_foreign_use(const Inventory& inventory, const ForeignUse& use, const Selection& surely_searched = {});

/// Logs the end of the foreign use of each process that has exited. With `is_just_now`, the use is taken to have ended
/// at this moment, and otherwise when it was last seen.
void log_ended_foreign_use(bool is_just_now);

}  // namespace gpuslot
