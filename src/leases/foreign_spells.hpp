// The foreign use of free GPUs whose start is in the log, and whose end is not yet. Only root changes it.
#pragma once

#include "leases/foreign_process.hpp"

namespace gpuslot {

struct ForeignSpell {
  ForeignProcess user;
  Duration first_seen{};  ///< uptime
  Duration last_seen{};
};

/// A damaged file has none.
std::vector<ForeignSpell> read_foreign_spells();
/// With none, there is no file.
void store_foreign_spells(const std::vector<ForeignSpell>& spells);

/// The event for its end at this uptime.
Event end_of(const ForeignSpell& spell, Duration end);

}  // namespace gpuslot
