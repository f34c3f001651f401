// Which holders and waiters `cancel` means.
#pragma once

#include "jobs/commands.hpp"

namespace gpuslot {

struct Targets {
  Leases leases;
  std::vector<Waiter> waiters;  ///< in order of arrival
  Strings unknown;              ///< targets that name no slot, holder or waiter
  Strings errors;               ///< why further targets cannot be cancelled
};

Targets find_targets(const Inventory& inventory, const CancelChoice& choice);

/// Returns the holders and waiters that one target names, whichever user they belong to.
Targets find_target(const Inventory& inventory, const std::string& target);

}  // namespace gpuslot
