// What reports say about a card. No pick reads any of it.
#pragma once

#include <map>

#include "hardware/vendor_tools.hpp"
#include "inventory/inventory.hpp"
#include "leases/table.hpp"
#include "observe/use.hpp"
#include "policy/overview.hpp"

namespace gpuslot {

using Readings = std::map<GpuId, Reading>;

/// Of each card that is in a slot and passes the quick checks. One that sleeps is not woken, and counts as not busy.
Readings take_readings(const Inventory& inventory);

/// "0000:09:00.0: MODEL; driver NAME; kernel VERSION; firmware VERSIONS".
std::string describe_versions(const Gpu& gpu);

/// Asks every vendor's library who uses its GPUs.
VendorUsage ask_libraries(const UseQuery& query);
/// Not for the hook, which is linked statically and so cannot load them.
void use_vendor_libraries();

/// The whole host, for a report.
struct HostStatus {
  Inventory inventory;
  Leases leases;
  std::vector<Waiter> queue;
  Conditions conditions;

  [[nodiscard]] Overview overview() const { return {inventory, conditions, leases}; }
};

/// For any user. It takes no lock.
HostStatus observe_host();

}  // namespace gpuslot
