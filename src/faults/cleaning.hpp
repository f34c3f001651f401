// Clearing what one user's work has left in a GPU, before another user gets it.
#pragma once

#include "policy/lease.hpp"

namespace gpuslot {

/// Why this GPU's local memory is never cleared: "" if it is, and nothing if its vendor has no such thing.
std::optional<std::string> why_never_cleaned(const HealthSettings& health, const Gpu& gpu);

/// For a new lease whose holder has not started. It warns of what could not be done, and never throws.
void clean_for_new_user(const Inventory& inventory, const Lease& lease);

/// Root's side of that. Returns what went wrong, which it also logs.
Strings clean_gpus(const Inventory& inventory, const Lease& lease);

}  // namespace gpuslot
