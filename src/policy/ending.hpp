// What the three parts of a lease's end share: ending.cpp, termination.cpp and leftovers.cpp.
#pragma once

#include <algorithm>

#include "policy/actions.hpp"

namespace gpuslot {

/// How long `run` waits for the rest of its job to go. On a busy host, a container that has exited can take this long.
constexpr Duration time_to_tidy_up = std::chrono::seconds(2);

/// Returns the pause before the next look at a lease's processes. Looks are frequent at first, when most processes end.
inline Duration pause_after(Duration passed) {
  return std::clamp<Duration>(passed / 8, Duration(10), std::chrono::seconds(1));
}

/// Makes the ruling blame the host if the holder was terminated for its card's fault, even if the card has recovered
/// since.
inline void add_termination(const Lease& lease, Ruling& ruling) {
  if (!lease.termination || !lease.termination->blames_host) return;
  ruling.blames_host = true;
  if (ruling.cause.empty()) ruling.cause = lease.fault.value_or("");
}

}  // namespace gpuslot
