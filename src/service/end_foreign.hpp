// Ending a process that uses a slot's GPU with no lease.
#pragma once

#include "inventory/inventory.hpp"
#include "sys/process_id.hpp"

namespace gpuslot {

/// Ends one process, with the rights of the user who asks, and returns the text to report. Returns "" if the process is
/// not making foreign use of a slot's GPU right now. Runs in a worker.
std::string end_foreign_process(const Inventory& inventory, const ProcessId& id, uid_t user);

}  // namespace gpuslot
