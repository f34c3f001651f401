// The service's core, with no processes, files or clock. A step is one event on the host, one message of a client's, or
// half of one of the core's actions. So anything can happen between a look and its result, and the service can be
// killed between any two of them.
#pragma once

#include <functional>

#include "host.hpp"

namespace gpuslot::simulation {

/// A test spoils one of these, to see that the oracle notices.
struct Faults {
  std::function<void(Inventory&)> tell_inventory;   ///< changes what the core is told
  std::function<void(LeaseRequest&)> tell_request;  ///< likewise
  std::function<void(Memory&)> recall;              ///< changes what it finds after a restart
  bool has_no_timer = false;
  bool misses_pauses = false;
  bool leaves_fences_open = false;
  bool skips_verdicts = false;
  bool misses_leftovers = false;
};

struct Outcome {
  std::string broken;  ///< the first promise that was broken, with the seed and the step; "" for none
  std::uint64_t steps = 0;
  std::uint64_t grants = 0;
  std::uint64_t gaps = 0;  ///< the grants of reserved GPUs
  std::uint64_t timeouts = 0;
  std::uint64_t pauses = 0;
  std::uint64_t kills = 0;
  std::set<std::size_t> killed_during;  ///< the kinds of Action, by their indices
};

/// The same seed gives the same run. It goes on to a new random host every few thousand steps.
Outcome simulate(std::uint64_t seed, std::uint64_t steps, const Faults& faults = {});

}  // namespace gpuslot::simulation
