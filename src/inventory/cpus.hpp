#pragma once

#include "hardware/host_files.hpp"
#include "inventory/inventory.hpp"

namespace gpuslot {

/// Splits the CPUs near each GPU among the slots there that have `cpus: local` (listed in `local`), in whole cores,
/// and takes CPUs that the host lacks out of every other slot's list.
void assign_cpus(Inventory& inventory, const std::vector<std::size_t>& local, const HostFiles& host, Strings& warnings);

}  // namespace gpuslot
