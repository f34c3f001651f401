#pragma once

#include "leases/table.hpp"
#include "observe/use.hpp"
#include "policy/overview.hpp"

namespace gpuslot {

/// Asks every vendor's library who uses its GPUs.
VendorUsage ask_libraries(const UseQuery& query);

/// The whole host, for a report.
struct HostStatus {
  Inventory inventory;
  TableContents table;
  std::vector<Waiter> queue;
  Conditions conditions;

  [[nodiscard]] Overview overview() const { return {inventory, conditions, table.leases}; }
};

/// For any user. It takes no lock.
HostStatus observe_host();

}  // namespace gpuslot
