// Logging when the foreign use of a free GPU starts, and when it ends. All of this is for root.
#pragma once

#include "observe/foreign.hpp"

namespace gpuslot {

/// Logs what is new in a search's result. `surely_searched` has the GPUs on which it could have missed nothing, so that
/// any use which it has not found there is over.
void log_foreign_use(const Inventory& inventory, const ForeignUse& use, const Selection& surely_searched = {});

/// Logs the end of the use of those processes that have ended. With `is_just_now`, they have done so in this moment.
void log_ended_foreign_use(bool is_just_now);

}  // namespace gpuslot
