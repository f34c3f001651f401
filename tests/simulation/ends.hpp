// How the simulated holders end. It follows src/monitor/end.cpp, with the policy's own rules and steps.
#pragma once

#include <random>

#include "simulation.hpp"

namespace gpuslot::simulation {

class Ends {
 public:
  Ends(Host& host, std::mt19937_64& dice, const Rules& rules, Outcome& outcome)
      : host_(host), dice_(dice), rules_(rules), outcome_(outcome) {}

  /// Gives a new lease its processes. Most jobs are those of a fenced `run`.
  void add(const Lease& lease);
  /// Something happens to one holder: its main process ends, its leftover does something, or its monitor is hit.
  void disturb();
  /// Those whose end can go a step further now.
  [[nodiscard]] std::vector<std::size_t> ready() const;
  /// Returns the promise that the step broke, or "".
  std::string take_step(std::size_t index);
  /// What a request that has to wait does about the abandoned leases.
  void ask_service();
  /// Works out the host's live leases from the bodies.
  void update_leases();

 private:
  [[nodiscard]] bool one_in(std::size_t count) const { return dice_() % count == 0; }
  void hit_monitor(Body& body);

  Host& host_;
  std::mt19937_64& dice_;
  const Rules& rules_;
  Outcome& outcome_;
};

}  // namespace gpuslot::simulation
