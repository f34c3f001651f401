#include "leases/totals.hpp"

#include <set>

#include "leases/file_format.hpp"
#include "sys/clock.hpp"

namespace gpuslot {

Totals current_totals(const TableContents& contents) {
  History history = read_history();
  // A lease's end is logged before it leaves the table, and may have been since the table was read.
  std::set<std::string> counted;
  for (const Event& event : history.events) {
    if (event.type == "released") counted.insert(event.id);
  }
  for (const Leases* list : {&contents.leases, &contents.ended}) {
    for (const Lease& lease : *list) {
      if (!is_logged(lease) || !lease.nesting.root.empty() || !counted.insert(lease.id).second) continue;
      for (const auto& slot : lease.held.slots)
        history.totals["busy_seconds"][slot] += in_seconds(uptime() - lease.since);
    }
  }
  return std::move(history.totals);
}

}  // namespace gpuslot
