// The spells of foreign use of free GPUs that still go on: the log has their start, but not yet their end. Only root
// changes their file.
#pragma once

#include "leases/foreign_process.hpp"

namespace gpuslot {

struct ForeignSpell {
  ForeignProcess user;
  Duration first_seen{};  ///< uptime
  Duration last_seen{};
};

/// Returns the stored spells, or an empty list if their file is missing or damaged.
std::vector<ForeignSpell> read_foreign_spells();
/// Replaces the stored spells. If the list is empty, removes their file.
void store_foreign_spells(const std::vector<ForeignSpell>& spells);

/// Makes the event that says that the spell has ended at the uptime `end`.
Event end_of(const ForeignSpell& spell, Duration end);

}  // namespace gpuslot
