// Clearing what one user's work has left in a GPU, before another user gets it.
#pragma once

#include "policy/lease.hpp"

namespace gpuslot {

/// Returns why this GPU's local memory is never cleared, or "" if the memory is cleared. Returns nullopt if the GPU's
/// vendor offers no such cleaning for it.
std::optional<std::string> why_never_cleaned(const HealthSettings& health, const Gpu& gpu);

/// Returns whether a new lease has a GPU that another user had last, and that may need cleaning. It asks no driver, and
/// so cannot hang in one.
bool may_need_cleaning(const Inventory& inventory, const Lease& lease);

/// Clears the local memory of a new lease's GPUs. Root calls this before the holder starts. Logs and returns a message
/// for each GPU whose cleaning failed.
Strings clean_for_new_user(const Inventory& inventory, const Lease& lease);

}  // namespace gpuslot
