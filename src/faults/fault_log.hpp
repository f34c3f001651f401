// Logging each fault once, and its end once, whichever process notices it first. The log itself is the record of which
// faults are known already.
#pragma once

#include "policy/capacity.hpp"

namespace gpuslot {

/// Returns why the slot is unhealthy or missing, according to the marks and to the results of the quick checks in
/// `cards`. Returns nullopt if the slot has no fault.
std::optional<std::string> fault_of(const Inventory& inventory, const Conditions& cards, const Slot& slot);

/// Announces each slot of these GPUs that has become faulty or works again. `note` says why a slot works again. A new
/// fault is logged against `holder`, or if that is null, against the slot's present holder. Only root may call this.
void log_health(const Inventory& inventory, const Conditions& cards, const Selection& gpus,
                const std::string& note = "", const Lease* holder = nullptr);

/// Logs this fault against this holder too, unless the log has such an event already. A container's owner looks for the
/// fault among the container's own events. Only root may call this.
void log_fault_for(const Lease& holder, const Inventory& inventory, const Slot& slot, const std::string& fault);

/// Returns each slot that is faulty according to the log, with the time since 1970 at which it became faulty.
std::map<std::string, Duration> logged_faults();

}  // namespace gpuslot
