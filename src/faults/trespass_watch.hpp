// How the service and the reports look out for trespassers in the course of their other work.
#pragma once

#include <set>

#include "faults/trespass.hpp"
#include "policy/capacity.hpp"

namespace gpuslot {

/// Follows up the foreign processes that the service sees when it picks GPUs. The picks look again and again, so each
/// process is followed up only once for each holder.
class TrespassWitness {
 public:
  void follow_up(const Inventory& inventory, const Conditions& conditions, const Leases& leases);

 private:
  std::set<std::pair<std::string, pid_t>> seen_;  ///< each pid with the id of its GPU's lease, or "" on a free GPU
};

/// Returns the trespassers among the foreign processes of these conditions, for a report. Has the service note any
/// foreign use that is new.
ForeignProcesses present_trespassers(const Inventory& inventory, const Conditions& conditions, const Leases& leases);

}  // namespace gpuslot
