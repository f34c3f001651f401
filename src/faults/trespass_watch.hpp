// How those that are about other business look out for trespassers: the service, and a report.
#pragma once

#include <set>

#include "faults/trespass.hpp"
#include "policy/capacity.hpp"

namespace gpuslot {

/// For the service's picks, which look again and again: follows up each foreign process once for each holder.
class TrespassWitness {
 public:
  void follow_up(const Inventory& inventory, const Conditions& conditions, const Leases& leases);

 private:
  std::set<std::pair<std::string, pid_t>> seen_;  ///< with the lease's id, or "" on a free GPU
};

/// For a report: the trespassers among the foreign processes of these conditions. It has the service note any
/// foreign use that is new.
ForeignProcesses present_trespassers(const Inventory& inventory, const Conditions& conditions, const Leases& leases);

}  // namespace gpuslot
