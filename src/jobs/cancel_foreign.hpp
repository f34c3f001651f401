// What `cancel` does about a process that uses a slot's GPU with no lease.
#pragma once

#include "policy/lease.hpp"

namespace gpuslot {

/// Throws if these GPUs have foreign use. Whoever cancels a slot with a trespasser may mean the holder or the
/// trespasser, so the error says how to name each. If `holders` is empty, it says how to name the foreign processes.
void require_no_foreign_use(const Inventory& inventory, const Selection& gpus, const Leases& holders,
                            const std::string& target);

/// Has the service end this one process, and returns the text to report. Returns nullopt if the process is not in
/// foreign use of a slot's GPU right now.
std::optional<std::string> cancel_foreign_process(pid_t pid);

}  // namespace gpuslot
