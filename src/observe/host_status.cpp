#include "observe/host_status.hpp"

#include "inventory/store.hpp"
#include "observe/observe.hpp"

namespace gpuslot {

VendorUsage ask_libraries(const UseQuery& query) {
  VendorUsage usage;
  for (const VendorTools& vendor : vendor_tools()) {
    if (vendor.ask_library != nullptr) vendor.ask_library(query, usage);
  }
  return usage;
}

HostStatus observe_host() {
  const Table table(Table::Access::read);
  HostStatus host{load_inventory()};
  host.conditions = observe_conditions(table, host.inventory, host.inventory.offered(), {ask_libraries});
  host.table = table.read();
  host.queue = in_order(host.inventory, host.table.leases, host.table.served, table.read_queue(host.table));
  return host;
}

}  // namespace gpuslot
