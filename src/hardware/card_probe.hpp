// The outcomes of the built-in probe. The probe's process exits with one of them as its code.
#pragma once

#include "hardware/gpu.hpp"
#include "sys/error.hpp"

namespace gpuslot {

enum class ProbeOutcome {
  worked = 0,     ///< the card has done a piece of work, and its result was right
  failed = 1,     ///< counts against the card only where the probe has passed before
  answered = 3,   ///< the driver offers no way to give the card work, but has opened it and answered a query
  condemned = 4,  ///< the driver itself says that the card needs a reset or a reboot
  host_down = 5,  ///< no program could use the card, as when the driver's library is absent or of another version
  unusable = 69,  ///< the probe cannot be tried, though other programs may be able to use the card
  put_off = 75,   ///< the host is short of memory, or the card is full or taken
};

/// An exception that ends a probe with a given outcome. Any other exception stands for `failed`.
class ProbeEnd : public Error {
 public:
  ProbeEnd(ProbeOutcome why, const std::string& cause) : Error(cause), outcome(why) {}
  ProbeOutcome outcome;
};

}  // namespace gpuslot
