#include "leases/totals.hpp"

#include <set>

#include "leases/file_format.hpp"
#include "sys/clock.hpp"
#include "sys/process.hpp"

namespace gpuslot {

Totals current_totals(const TableContents& contents) {
  History history = read_history();
  // A lease may have left the table a moment before its end is logged, or been logged as ended since the table was
  // read.
  std::set<std::string> counted;
  for (const Event& event : history.events) {
    if (event.type == "released") counted.insert(event.lease_file);
  }
  const Leases logged = history.live_leases();
  for (const Leases* list : {&contents.leases, &contents.ended, &logged}) {
    for (const Lease& lease : *list) {
      if (list == &logged && !is_surely_alive(lease.holder.processes.back())) continue;
      if (!is_logged(lease) || !lease.root.empty() || !counted.insert(lease.file).second) continue;
      for (const auto& slot : lease.slots) history.totals["busy_seconds"][slot] += in_seconds(uptime() - lease.since);
    }
  }
  return std::move(history.totals);
}

}  // namespace gpuslot
