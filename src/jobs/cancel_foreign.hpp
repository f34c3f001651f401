// What `cancel` does about a process that uses a slot's GPU with no lease.
#pragma once

#include "policy/lease.hpp"

namespace gpuslot {

/// Whoever cancels a slot with a trespasser may mean either side. So this throws, and says how to name each.
/// With no holders, it says how to name the foreign processes.
void require_no_foreign_use(const Inventory& inventory, const Selection& gpus, const Leases& holders,
                            const std::string& target);

/// Ends that one process, and returns what to report. Nothing if it is not in foreign use of a slot's GPU right now.
std::optional<std::string> cancel_foreign_process(pid_t pid);

}  // namespace gpuslot
