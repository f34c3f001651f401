// Which holders and waiters `cancel` means.
#pragma once

#include "jobs/commands.hpp"

namespace gpuslot {

struct Targets {
  Leases leases;
  std::vector<Waiter> waiters;  ///< in order of arrival
  Strings unknown;              ///< targets that name no slot, holder or waiter
  Strings errors;               ///< why others cannot be cancelled
};

Targets find_targets(const Inventory& inventory, const CancelChoice& choice);

/// Those that one target names, whoever's they are.
Targets find_target(const Inventory& inventory, const std::string& target);

}  // namespace gpuslot
