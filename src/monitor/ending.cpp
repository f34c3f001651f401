#include "monitor/ending.hpp"

#include <poll.h>
#include <sys/resource.h>

#include <csignal>
#include <set>

#include "inventory/store.hpp"
#include "leases/log.hpp"
#include "sys/clock.hpp"
#include "sys/error.hpp"
#include "sys/file.hpp"
#include "sys/lists.hpp"
#include "sys/paths.hpp"
#include "sys/warn.hpp"

namespace gpuslot {
namespace {

/// A process that is stuck in a driver does not die of SIGKILL.
constexpr Duration time_to_die = std::chrono::seconds(20);

/// The lease, in whatever file it is by now, and those inside it. Any member can copy an id, so where two owners have
/// the same, nothing counts as inside.
Leases with_nested(const Lease& lease) {
  const Leases live = Table(Table::Access::read).read().leases;
  Leases found;
  Strings ids{lease.id};
  const bool is_copied =
      std::ranges::any_of(live, [&](const Lease& other) { return other.id == lease.id && other.owner != lease.owner; });
  for (const Lease& other : live) {  // oldest first, so a job comes before what is inside it
    const bool is_inside = !is_copied && (contains(ids, other.parent) || other.root == lease.id);
    if (other.damaged || !(is_inside || (other.id == lease.id && other.owner == lease.owner))) continue;
    ids.push_back(other.id);
    found.push_back(other);
  }
  return found;
}

bool is_verdicts_probe(const Lease& lease) { return lease.holder.kind == HolderKind::probe && !lease.parent.empty(); }

/// `run` and its keeper end by themselves once the rest has gone, and must outlast it to log the job. A container that
/// is starting names its engine, which may serve others.
std::vector<Process> processes_to_end(const Lease& lease) {
  if (lease.restored || lease.holder.kind == HolderKind::starting || is_verdicts_probe(lease)) return {};
  std::vector<Process> processes = proven_processes(lease.holder, lease.owner);
  add_descendants(processes, Containers::included);
  const std::span supervisors = std::span(lease.holder.processes).subspan(1);
  std::erase_if(processes, [&](const Process& process) {
    const bool supervises = std::ranges::count(supervisors, process.pid, &ProcessId::pid) > 0;
    if (supervises) process.signal(SIGCONT);
    return supervises;
  });
  return processes;
}

}  // namespace

bool end_processes(const std::function<std::vector<Process>()>& find, Containers containers) {
  rlimit descriptors{};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  descriptors.rlim_cur = descriptors.rlim_max;
  setrlimit(RLIMIT_NOFILE, &descriptors);

  // Those that were found once are kept, as a process can no longer be found when its parent has ended.
  std::vector<Process> known;
  for (const Duration start = uptime(); uptime() < start + time_to_end + time_to_die; poll(nullptr, 0, 20)) {
    std::erase_if(known, std::mem_fn(&Process::has_ended));
    // Only those that are there at first get SIGTERM: what they start to tidy up has the rest of the ten seconds.
    const bool is_first = known.empty();
    std::set<pid_t> pids;
    for (const Process& process : known) pids.insert(process.pid);
    for (Process& process : find()) {
      if (pids.insert(process.pid).second) known.push_back(std::move(process));
    }
    add_descendants(known, containers);
    std::erase_if(known, [](const Process& process) { return process.pid == getpid(); });
    if (known.empty()) return true;
    for (const Process& process : known) {
      if (uptime() >= start + time_to_end) process.signal(SIGKILL);
      if (!is_first) continue;
      process.signal(SIGTERM);
      process.signal(SIGCONT);
    }
  }
  return false;
}

std::vector<Process> proven_processes(const Holder& holder, uid_t owner) {
  std::vector<Process> processes;
  for (const ProcessId& id : holder.processes) {
    // With a pid alone, or a start time that cannot be compared, the process may be a later one.
    const bool is_exact = id.pidfs_id != 0 || (id.start != 0 && id.time_namespace == our_namespace("time"));
    Process process{id.pid, check_liveness(id).pidfd};
    if (is_exact && process.pidfd && id.pid != 1 && (owner == 0 || belongs_to(process, owner)))
      processes.push_back(std::move(process));
  }
  return processes;
}

std::string end_holder(const Lease& lease, const std::string& why) {
  if (lease.damaged || lease.restored) {
    return fmt::format(
        "{} is not known for sure to be process {}'s, as it is damaged or was restored from the log. Fix: look at that "
        "process, and kill it",
        lease.describe(), lease.holder.processes.front().pid);
  }
  Event event = lease_event("cancelled", lease);
  event.message = why;
  record(event);
  const auto find = [&] {
    std::vector<Process> processes;
    for (const Lease& each : with_nested(lease))
      std::ranges::move(processes_to_end(each), std::back_inserter(processes));
    return processes;
  };
  const Table table(Table::Access::read);
  const Duration for_verdict =
      exists(paths::inventory) ? load_inventory().settings.health.time_to_probe(lease.slots.size()) : Duration(0);
  const Duration deadline = uptime() + time_to_end + time_to_die + for_verdict;
  for (bool ended = true; ended && uptime() < deadline; poll(nullptr, 0, 20)) {
    ended = end_processes(find, Containers::included);
    Leases left = with_nested(lease);
    std::erase_if(left, [&](const Lease& each) {
      if (contains(mapped(each.holder.processes, std::mem_fn(&ProcessId::pid)), getpid())) return true;
      if (each.watcher && each.watcher->pid == getpid() && !is_alive(each.holder.processes.front())) return true;
      // In another pid namespace nothing can be told.
      const bool is_false = std::ranges::any_of(each.holder.processes, is_surely_alive) &&
                            proven_processes(each.holder, each.owner).empty();
      return is_false && table.release(each, "its processes are not its owner's, and were left alone");
    });
    if (left.empty() && ended) return "";
  }
  return lease.describe() +
         " has not ended: a process of its is stuck in the kernel, frozen, out of sight or another user's. See: "
         "gpuslot status";
}

void end_overdue_holders() {
  for (const Lease& lease : Table(Table::Access::read).read().leases) {
    if (!lease.ends || uptime() < *lease.ends + 2 * time_to_end || !is_live(lease)) continue;
    if (const std::string left = end_holder(lease, time_is_up); !left.empty()) warn(left);
  }
}

std::vector<Process> leftovers_of(const Lease& lease) {
  const std::vector<ProcessId>& processes = lease.holder.processes;
  if (lease.holder.kind != HolderKind::job || processes.size() < 3 || is_alive(processes[0])) return {};
  return descendants_of(processes[1], Containers::left_out);
}

}  // namespace gpuslot
