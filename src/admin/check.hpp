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

/// Checks and probes the named slot, or every idle slot if `name` is "", and reports on each as it is done. Returns the
/// worst of the slots' exit codes. Only root may call this.
Exit check_slots(const std::string& name, std::optional<Duration> wait,
                 const std::function<void(const std::string& slot, const CheckResult&)>& report);
/// Has the service check the named slots for a member, and reports as check_slots does. The slots must be idle.
Exit check_as_member(const std::string& name,
                     const std::function<void(const std::string& slot, const CheckResult&)>& report);
/// Checks one idle slot in the service, on behalf of check_as_member. It runs no recovery.
Verdict examine_idle_slot(const std::string& name);

/// Probes the idle slots of these GPUs, and puts each slot that passes back in service. The service calls this.
void recheck_slots(const Inventory& inventory, const Selection& gpus);
/// Runs health.recover on these GPUs' cards where it is due, and then probes the cards. The service calls this.
void recover_slots(const Inventory& inventory, const Selection& gpus);

/// Reads the kernel's log, and runs each probe on the idle slots where that probe has yet to show that it can pass. A
/// failure sets no mark. Only root may call this.
void try_out_probes();

/// What came of the operator's command that mends a faulty card.
struct Recovery {
  Selection gpus;  ///< all the GPUs of the cards concerned
  bool succeeded = false;
  std::string text;
};

/// Runs health.recover on each unhealthy card of the slot, if nothing holds or uses any part of that card and the pause
/// since its last attempt is over. `at_once` ignores the pause and an offline mark. Returns nullopt if there is no such
/// command or no such card. Only root may call this.
std::optional<Recovery> recover(const Inventory& inventory, const Slot& slot, bool at_once);

/// Sets space aside, so that an attempt can be counted on a full disk. The caller must hold the operator's lock.
void prepare_recoveries();

/// Forgets the attempts on these GPUs' cards, so that their next fault gets an attempt with no pause. The caller must
/// hold the operator's lock.
void forget_recoveries(const Inventory& inventory, const Selection& gpus);

}  // namespace gpuslot
