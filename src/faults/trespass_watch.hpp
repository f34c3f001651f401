// How those that are about other business look out for trespassers: a monitor, a waiter and a report.
#pragma once

#include <set>

#include "faults/trespass.hpp"
#include "policy/capacity.hpp"

namespace gpuslot {

/// For a monitor. No driver sends an event when a process starts to use a GPU.
class TrespassPatrol {
 public:
  /// Both must outlast it.
  TrespassPatrol(const Inventory& inventory, const Lease& lease);

  /// The uptime of the next look; nothing if this lease needs none.
  [[nodiscard]] std::optional<Duration> next_look() const { return next_look_; }
  /// It never throws, loads no library and does not wait for the health service.
  void look_if_due();

 private:
  void look();

  const Inventory& inventory_;
  const Lease& lease_;
  std::optional<Duration> next_look_;
  unsigned looks_ = 0;
};

/// For a request, which looks again and again: follows up each foreign process on a leased GPU once. It never throws.
class TrespassWitness {
 public:
  void follow_up(const Inventory& inventory, const Conditions& conditions, const Leases& leases);

 private:
  std::set<std::pair<std::string, pid_t>> seen_;  ///< with the lease's id
};

/// For a report: the trespassers among the foreign processes of these conditions. It notes them, if this user may.
ForeignProcesses present_trespassers(const Inventory& inventory, const Conditions& conditions, const Leases& leases);

}  // namespace gpuslot
