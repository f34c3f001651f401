// Probing one slot: its turn on the host, the choice of probe, what a failure proves, and the marks that follow.
#pragma once

#include "faults/kernel_faults.hpp"
#include "faults/probe.hpp"

namespace gpuslot {

struct SlotResult {
  /// A slot has the last of these that holds for any of its GPUs.
  enum class End {
    passed,
    unusable,       ///< the built-in probe has failed where it has never passed, or cannot be tried
    no_result,      ///< it was cancelled, or the host was at fault
    put_off,        ///< it did not get its turn, or gave way; it may be tried again
    misconfigured,  ///< the operator's probe cannot be started
    faulty,         ///< it has failed, or has passed and cannot lift the slot's mark
  };
  End end = End::passed;
  std::string text;  ///< why it has not passed, then the end of its output
  Strings notes;
  bool is_outage = false;  ///< it is `faulty` through the host's fault, and not the card's
};

struct SlotProbing {
  enum class Purpose {
    verdict,
    named,  ///< the operator has asked for this slot, so their probe gets another chance on a vendor that it did not
            ///< fit
    trial,  ///< only to learn where the probes pass; a failure sets no mark
    beside_others,  ///< other holders may be why it fails, so only a pass counts
  };
  Purpose purpose = Purpose::verdict;
  /// A probe of the slot that has begun since this uptime serves as well.
  Duration asked = uptime();
  /// Asked a few times a second, and once more before a failure counts.
  std::function<bool()> give_way;
};

/// The name of its lease.
std::string probe_name(const Inventory& inventory, const Slot& slot);

/// For root, under a lease on these GPUs that names the probe. It sets and lifts their marks, so that no waiter can
/// slip onto a card that has just failed.
SlotResult probe_slot(Probe& probe, const Inventory& inventory, const Selection& gpus, const Lease& lease,
                      KernelLog& log, const SlotProbing& how);

/// Whether a probe with a result has begun on each of these GPUs since this uptime.
bool is_probed_since(const Inventory& inventory, const Selection& gpus, Duration time);

/// The longest that the verdict on so many GPUs takes: resets, its turn, and its probes.
Duration time_for_verdict(const Inventory& inventory, std::size_t gpus);

}  // namespace gpuslot
