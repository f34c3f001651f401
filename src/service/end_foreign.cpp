#include "service/end_foreign.hpp"

#include <poll.h>

#include "faults/trespass.hpp"
#include "leases/log.hpp"
#include "sys/clock.hpp"
#include "sys/process.hpp"
#include "sys/users.hpp"

namespace gpuslot {
namespace {

bool ends_within(const Process& process, Duration time) {
  const Duration deadline = uptime() + time;
  pollfd entry{process.pidfd.get(), POLLIN, 0};
  while (!process.has_ended() && uptime() < deadline) poll(&entry, 1, poll_timeout(deadline));
  return process.has_ended();
}

}  // namespace

// The process is identified before the search and checked after it, so the use that the search finds cannot be that of
// another process with the same pid.
std::string end_foreign_process(const Inventory& inventory, const ProcessId& id, uid_t user) {
  const ForeignUse use = find_foreign_use(inventory, inventory.offered(), full_search());
  const auto found = std::ranges::find(use.processes, id, &ForeignProcess::process);
  if (found == use.processes.end()) return "";
  for (const Trespass& trespass : trespasses_in(inventory, use)) note_trespass(inventory, trespass);
  const auto process = process_of_user(id, user);
  if (!process && is_alive(id)) {
    throw Error(found->describe() + " is not yours to end",
                user == 0 ? "" : fmt::format("sudo gpuslot cancel {}", id.pid));
  }
  if (process) {
    Event event = foreign_event(EventType::cancelled, *found);
    event.message += ", by " + user_name(user);
    record(event);
    process->signal(SIGTERM);
    process->signal(SIGCONT);
    if (!ends_within(*process, time_to_end)) process->signal(SIGKILL);
    if (!ends_within(*process, time_to_die))
      throw Error(found->describe() + " has not ended: it is stuck in the kernel, or frozen");
  }
  return fmt::format("{} no longer uses {}", found->describe(), join(found->slots, ", "));
}

}  // namespace gpuslot
