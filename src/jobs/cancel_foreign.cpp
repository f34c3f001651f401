#include "jobs/cancel_foreign.hpp"

#include <poll.h>

#include "faults/trespass.hpp"
#include "leases/log.hpp"
#include "leases/trust.hpp"
#include "monitor/termination.hpp"
#include "sys/error.hpp"
#include "sys/lists.hpp"
#include "sys/users.hpp"

namespace gpuslot {
namespace {

std::string how_to_end(const std::string& who, bool is_ours, const std::string& target) {
  return fmt::format("To end {}: {}gpuslot cancel {}", who, is_ours ? "" : "sudo ", target);
}

bool ends_within(const Process& process, Duration time) {
  const Duration deadline = uptime() + time;
  for (pollfd entry{process.pidfd.get(), POLLIN, 0}; !process.has_ended() && uptime() < deadline;)
    poll(&entry, 1, poll_timeout(deadline));
  return process.has_ended();
}

}  // namespace

void require_no_foreign_use(const Inventory& inventory, const Selection& gpus, const Leases& holders,
                            const std::string& target) {
  ForeignProcesses strangers;
  if (holders.empty()) strangers = find_foreign_use(inventory, gpus, full_search()).processes;
  for (const Trespass& trespass : look_for_trespass(inventory, gpus))
    add_foreign_process(strangers, trespass.trespasser);
  if (strangers.empty()) return;
  Strings sentences{fmt::format("{} has {}, so nobody was ended", quote(target),
                                holders.empty() ? "foreign use but no holder" : "a trespasser")};
  for (const ForeignProcess& each : strangers) {
    sentences.push_back(
        how_to_end(each.describe(), is_real_root() || each.uid == host_uid(), std::to_string(each.process.pid)));
  }
  for (const Lease& lease : holders) {
    sentences.push_back(how_to_end(fmt::format("the holder, {} of {}", lease.describe(), user_name(lease.holder.uid)),
                                   may_end(lease.holder), lease.short_id()));
  }
  throw Error(join(sentences, ". "), holders.empty() ? Exit::failed : Exit::usage);
}

std::optional<std::string> cancel_foreign_process(const Inventory& inventory, pid_t pid) {
  // It is known before the search and checked after it, so the use that is found is not that of another with its pid.
  const auto id = attempt([&] { return identify(pid); });
  if (!id) return std::nullopt;
  const ForeignUse use = find_foreign_use(inventory, inventory.offered(), full_search());
  const auto found = std::ranges::find(use.processes, *id, &ForeignProcess::process);
  if (found == use.processes.end()) return std::nullopt;
  std::ranges::for_each(trespasses_in(inventory, use), note_trespass);
  const auto process = process_of_user(*id, host_uid());
  if (!process && is_alive(*id)) {
    throw Error(found->describe() + " is not yours to end",
                is_real_root() ? "" : fmt::format("sudo gpuslot cancel {}", pid));
  }
  if (process) {
    Event event = foreign_event("cancelled", *found);
    event.message += ", by " + user_name(geteuid());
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
