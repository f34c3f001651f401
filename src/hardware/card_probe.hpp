// What the built-in probe can find. Its process exits with one of these.
#pragma once

#include "hardware/gpu.hpp"
#include "sys/error.hpp"

namespace gpuslot {

enum class ProbeOutcome {
  worked = 0,     ///< the card has done a piece of work, and its result was right
  failed = 1,     ///< counts against the card only where the probe has passed before
  answered = 3,   ///< its driver offers no work, but has opened it and answered a query
  condemned = 4,  ///< its driver itself says that it needs a reset or a reboot
  host_down = 5,  ///< no program could use the card, as where the driver's library is absent or of another version
  unusable = 69,  ///< the probe cannot be tried, which says nothing of other programs
  put_off = 75,   ///< the host is short of memory, or the card is full or taken
};

/// Ends a probe with another outcome than `failed`, which any other exception stands for.
class ProbeEnd : public Error {
 public:
  ProbeEnd(ProbeOutcome why, const std::string& cause) : Error(cause), outcome(why) {}
  ProbeOutcome outcome;
};

}  // namespace gpuslot
