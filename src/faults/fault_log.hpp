// Logging each fault once, and its end once, whoever notices them first. The log itself says what is known already.
#pragma once

#include "policy/capacity.hpp"

namespace gpuslot {

/// Why the slot is unhealthy or missing, by these results of the quick checks and by the marks.
std::optional<std::string> fault_of(const Inventory& inventory, const Conditions& cards, const Slot& slot);

/// For root: announces each slot of these GPUs that has become faulty, or works again. `note` says why it does.
/// A new fault counts for `holder`, or else for whoever holds the slot.
void log_health(const Inventory& inventory, const Conditions& cards, const Selection& gpus,
                const std::string& note = "", const Lease* holder = nullptr);

/// For root: makes sure that the log has this fault for this holder too, as that is where a container's owner looks.
void log_fault_for(const Lease& holder, const Inventory& inventory, const Slot& slot, const std::string& fault);

/// For each slot that the log has as faulty, the time since 1970 at which it became so.
std::map<std::string, Duration> logged_faults();

}  // namespace gpuslot
