// Clearing what one user's work has left in a GPU, before another user gets it.
#pragma once

#include "policy/lease.hpp"

namespace gpuslot {

/// Why this GPU's local memory is never cleared: "" if it is, and nothing if its vendor has no such thing.
std::optional<std::string> why_never_cleaned(const HealthSettings& health, const Gpu& gpu);

/// Whether a new lease has a GPU that another user had last, and that may need cleaning. It reads nothing of a
/// driver's.
bool may_need_cleaning(const Inventory& inventory, const Lease& lease);

/// For root, before the holder of a new lease starts. Returns what went wrong, which it also logs.
Strings clean_for_new_user(const Inventory& inventory, const Lease& lease);

}  // namespace gpuslot
