// The queue and the end of a lease, with no processes, files or clock. A step is one event on the host, or half of one
// look by one process, so that anything can happen between an observation and its commit. A sleeper wakes only for what
// is in its Watch.
#pragma once

#include <functional>

#include "host.hpp"

namespace gpuslot::simulation {

/// What is under test. A test changes one of these to see that the oracle notices.
struct Rules {
  std::function<Decision(const Situation&, const LeaseRequest&)> decide = gpuslot::decide;
  bool a_pause_wakes_waiters = true;
  bool commit_reads_new_leases = true;
  bool commit_checks_the_job = true;
  bool new_rules_wake_every_waiter = true;
  std::vector<EndStep> end_steps{gpuslot::end_steps.begin(), gpuslot::end_steps.end()};
  std::function<bool(const Lease&, const Vitals&)> is_held = gpuslot::is_held;
  std::function<bool(const Lease&, const Vitals&)> is_abandoned = gpuslot::is_abandoned;
};

struct Outcome {
  std::string broken;  ///< the first promise that was broken, with the seed and the step; "" for none
  std::uint64_t steps = 0;
  std::uint64_t grants = 0;
  std::uint64_t timeouts = 0;
  std::uint64_t wakes = 0;
  std::uint64_t pauses = 0;
  std::array<std::uint64_t, end_steps.size() + 1>
      monitors_killed{};  ///< before the holder's end, and before each step of it
};

/// The same seed gives the same run. It goes on to a new random host every few thousand steps.
Outcome simulate(std::uint64_t seed, std::uint64_t steps, const Rules& rules = {});

}  // namespace gpuslot::simulation
