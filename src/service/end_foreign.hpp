// Ending a process that uses a slot's GPU with no lease.
#pragma once

#include "inventory/inventory.hpp"
#include "sys/process_id.hpp"

namespace gpuslot {

/// For a child of the service: ends that one process with the rights of the user who asks, and returns what to report.
/// Returns "" if it is not in foreign use of a slot's GPU right now.
std::string end_foreign_process(const Inventory& inventory, const ProcessId& id, uid_t user);

}  // namespace gpuslot
