#include "faults/live_work.hpp"

#include "confine/cgroup.hpp"
#include "confine/membership.hpp"
#include "confine/processes.hpp"
#include "inventory/host_variables.hpp"
#include "leases/table.hpp"
#include "policy/tree.hpp"
#include "sys/error.hpp"
#include "sys/lists.hpp"

namespace gpuslot {
namespace {

/// Returns the holder's processes that have one of these files open. A process that has been killed is left out: it
/// does no more work, though a hung card may keep it from ending.
std::vector<pid_t> users_of(const Strings& files, const Lease& lease) {
  return without(processes_of_holder(lease),
                 [&](pid_t pid) { return has_open(pid, files) != true || is_ending(pid) || is_stuck(pid); });
}

}  // namespace

std::vector<pid_t> processes_of_holder(const Lease& lease) {
  ProcessSet found(Scope::everything);
  found.add(lease);
  return mapped(found.processes, std::mem_fn(&Process::pid));
}

LiveWork find_live_work(const Inventory& inventory, const Slot& slot, const Lease& lease) {
  const Leases leases = live_leases();
  const Strings files = files_of_gpus(inventory, slot.gpus);
  LiveWork work;
  for (const Lease& other : leases) {
    if (!overlap(held_gpus(inventory, other), slot.gpus) || (other.is_verdict() && other.holder.uid == 0)) continue;
    if (other.id == lease.id || is_inside(other, lease, leases)) {
      for (const pid_t pid : users_of(files, other)) add_once(work.own, pid);
      continue;
    }
    // A holder whose command has ended starts no more work, and only waits for its own verdict.
    const bool may_start_work =
        !is_inside(lease, other, leases) && !is_idle_standby(other, leases) && is_alive(other.holder.processes.main);
    work.of_others = work.of_others || may_start_work || !users_of(files, other).empty();
  }
  return work;
}

ForeignWork::ForeignWork(const Inventory& inventory, const Selection& gpus)
    : inventory_(inventory), at_first_(search(gpus)) {
  search_.depth = UseSearch::Depth::compute;
}

bool ForeignWork::has_begun(const Slot& slot, const Lease& probe) {
  // On a full disk, the probe's lease may not be in the table yet.
  return std::ranges::any_of(search(slot.gpus).processes,
                             [&](const ForeignProcess& each) { return !runs_under(probe, each.process.pid); });
}

ForeignUse ForeignWork::search(const Selection& gpus) {
  constexpr Duration longest_answer = std::chrono::seconds(5);
  const Duration start = uptime();
  ForeignUse found = attempt("look for foreign use", [&] {
                       return find_foreign_use(inventory_, gpus, search_);
                     }).value_or(ForeignUse{});
  // A library that hangs on a dead card must not hold up the verdict each time.
  if (uptime() - start > longest_answer) search_.ask_libraries = nullptr;
  return found;
}

}  // namespace gpuslot
