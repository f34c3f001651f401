// Probing one slot: its turn on the host, the choice of probe, what a failure proves, and the marks that follow.
#pragma once

#include "faults/kernel_faults.hpp"
#include "faults/probe.hpp"

namespace gpuslot {

struct SlotResult {
  /// The values go from best to worst. A slot gets the worst that holds for any of its GPUs.
  enum class End {
    passed,
    unusable,       ///< the built-in probe has failed where it has never passed, or cannot be tried
    no_result,      ///< the probe was cancelled, or the host was at fault
    put_off,        ///< the probe did not get its turn, or gave way; it may be tried again
    misconfigured,  ///< the operator's probe cannot be started
    faulty,         ///< the probe has failed, or has passed but cannot lift the slot's mark
  };
  End end = End::passed;
  std::string text;  ///< why the probe has not passed, followed by the end of its output
  Strings notes;
  bool is_outage = false;  ///< the result is `faulty` through the host's fault, and not the card's
};

struct SlotProbing {
  enum class Purpose {
    verdict,
    /// The operator has asked for this slot by name, so their probe gets another chance even where it is a misfit.
    named,
    trial,          ///< only to learn where the probes pass; a failure sets no mark
    beside_others,  ///< other holders could make the probe fail, so only a pass counts
  };
  Purpose purpose = Purpose::verdict;
  /// The uptime at which the probe was asked for. Any probe of the slot that has begun since then serves as well.
  Duration asked = uptime();
  /// Returns true if the probe is to stop and give way. It is called a few times a second, and once more before a
  /// failure counts.
  std::function<bool()> give_way;
};

/// Returns the name for the lease of the slot's probe, which is the name of the probe's program.
std::string probe_name(const Inventory& inventory, const Slot& slot);

/// Probes these GPUs. The caller must be root, and `lease` must hold the GPUs and name the probe's process. The GPUs'
/// marks are set and lifted while that lease lasts, so that no waiter can slip onto a card that has just failed.
SlotResult probe_slot(Probe& probe, const Inventory& inventory, const Selection& gpus, const Lease& lease,
                      KernelLog& log, const SlotProbing& how);

/// Returns whether a probe that gave a result has begun on each of these GPUs since the uptime `time`.
bool is_probed_since(const Inventory& inventory, const Selection& gpus, Duration time);

/// Returns the longest time that a verdict on this many GPUs takes, with the waits for resets and for its turn, and the
/// probes themselves.
Duration time_for_verdict(const Inventory& inventory, std::size_t gpus);

}  // namespace gpuslot
