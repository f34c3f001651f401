// Clearing what one user's work has left in a GPU, before another user gets it.
#pragma once

#include "policy/lease.hpp"

namespace gpuslot {

/// For a new lease whose holder has not started. It warns of what could not be done, and never throws.
void clean_for_new_user(const Inventory& inventory, const Lease& lease);

/// Root's side of that. Returns what went wrong.
Strings clean_gpus(const Inventory& inventory, const Selection& gpus);

}  // namespace gpuslot
