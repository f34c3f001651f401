// The readings of a card that reports show. No pick depends on them.
#pragma once

#include <map>

#include "hardware/vendor_tools.hpp"
#include "inventory/inventory.hpp"
#include "leases/table.hpp"
#include "observe/use.hpp"
#include "policy/overview.hpp"

namespace gpuslot {

using Readings = std::map<GpuId, Reading>;

/// Takes the readings of each card that is in a slot and passes the quick checks. A card that sleeps is not woken, and
/// counts as not busy.
Readings take_readings(const Inventory& inventory);

/// Returns text such as "0000:09:00.0: MODEL; driver NAME; kernel VERSION; firmware VERSIONS".
std::string describe_versions(const Gpu& gpu);

/// Asks every vendor's library who uses its GPUs.
VendorUsage ask_libraries(const UseQuery& query);
/// Lets this program load the vendors' libraries, by setting ask_linked_libraries and read_work_by_library. The hook
/// must not call this, as it is linked statically and so cannot load libraries.
void use_vendor_libraries();

/// The whole host, for a report.
struct HostStatus {
  Inventory inventory;
  Leases leases;
  std::vector<Waiter> queue;
  Conditions conditions;

  [[nodiscard]] Overview overview() const { return {inventory, conditions, leases}; }
};

/// Reads the status of the whole host. Works for any user, and takes no lock.
HostStatus observe_host();

}  // namespace gpuslot
