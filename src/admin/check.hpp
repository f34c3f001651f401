#pragma once

#include <functional>

#include "faults/verdict.hpp"
#include "inventory/inventory.hpp"
#include "sys/error.hpp"
#include "sys/units.hpp"

namespace gpuslot {

struct CheckResult {
  Exit code;
  std::string text;
  bool put_off = false;  ///< the slot was busy, so the probe did not run to its end
};

/// For root: checks and probes the named slot, or with "" every idle one, and reports on each as it is done.
/// Returns the worst of their exit codes.
Exit check_slots(const std::string& name, std::optional<Duration> wait,
                 const std::function<void(const std::string& slot, const CheckResult&)>& report);
/// The same for a member, through the service. The named slots must be idle.
Exit check_as_member(const std::string& name,
                     const std::function<void(const std::string& slot, const CheckResult&)>& report);
/// The service's side of that. It runs no recovery.
Verdict examine_idle_slot(const std::string& name);

/// For the service: probes those of these GPUs' slots that are idle, and puts back each that passes.
void recheck_slots(const Inventory& inventory, const Selection& gpus);
/// For the service: runs health.recover where that is due on these GPUs' cards, and then probes them.
void recover_slots(const Inventory& inventory, const Selection& gpus);

/// For root: reads the kernel's log, and runs each probe on the idle slots where it has yet to show that it can pass.
/// A failure sets no mark.
void try_out_probes();

/// What came of the operator's command that mends a faulty card.
struct Recovery {
  Selection gpus;  ///< all of those cards
  bool succeeded = false;
  std::string text;
};

/// For root: runs health.recover on each of the slot's cards that is unhealthy, if nothing holds or uses any part
/// of that card and its pause since the last attempt is over. Nothing if there is no such command or card.
std::optional<Recovery> recover(const Inventory& inventory, const Slot& slot, bool at_once);

/// Under the operator's lock: sets space aside, so that an attempt can be counted on a full disk.
void prepare_recoveries();

/// Under the operator's lock: these GPUs' next fault gets its attempt with no pause.
void forget_recoveries(const Inventory& inventory, const Selection& gpus);

}  // namespace gpuslot
