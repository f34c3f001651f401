#include "faults/trespass.hpp"

#include "confine/membership.hpp"
#include "faults/foreign_log.hpp"
#include "faults/notices.hpp"
#include "leases/file_format.hpp"
#include "leases/trespassers.hpp"
#include "policy/tree.hpp"
#include "schedulers/allocation.hpp"
#include "sys/error.hpp"
#include "sys/lists.hpp"
#include "sys/process.hpp"
#include "sys/users.hpp"

namespace gpuslot {
namespace {

/// Returns whether the lease's scheduler may have given the GPU to this process too. A scheduler decides itself which
/// of its processes share a GPU.
bool is_given_by_scheduler(const Inventory& inventory, const Lease& lease, pid_t pid, std::size_t gpu) {
  const auto& allocation = lease.needs.allocation;
  if (!allocation || !runs_under_scheduler(allocation->scheduler, pid)) return false;
  const auto given = known_allocation_of(pid, inventory);
  return !given || contains(inventory.find(given->gpus), gpu);
}

/// Returns whether a trespass is logged against this lease, which is so for the outermost lease of a holder. While a
/// worker's standby lease has a job inside it, the trespass is logged against that job instead.
bool stands_for_its_holder(const Lease& lease, const Leases& leases) {
  const auto encloses_it = [&](const Lease& job) { return !job.standby && is_inside(lease, job, leases); };
  return std::ranges::none_of(leases, encloses_it) && (!lease.standby || is_idle_standby(lease, leases));
}

}  // namespace

std::vector<Trespass> trespasses_in(const Inventory& inventory, const ForeignUse& use) {
  std::vector<Trespass> found;
  for (const ForeignProcess& process : use.processes) {
    const pid_t pid = process.process.pid;
    const Selection gpus = without(inventory.find(process.gpus), [&](std::size_t gpu) {
      return std::ranges::any_of(use.leases, [&](const Lease& lease) {
        return contains(held_gpus(inventory, lease), gpu) &&
               (lease.holder.processes.main.pid_namespace != process.process.pid_namespace ||
                tie_between(lease, Candidate(pid)) != Tie::none || is_given_by_scheduler(inventory, lease, pid, gpu));
      });
    });
    // What was read of a process that has ended meanwhile proves nothing.
    if (!is_alive(process.process)) continue;
    for (const Lease& lease : use.leases) {
      const Selection held = held_gpus(inventory, lease);
      const Selection both = without(gpus, [&](std::size_t gpu) { return !contains(held, gpu); });
      if (lease.is_logged() && !both.empty())
        found.push_back({lease, on_gpus(process, inventory, both), stands_for_its_holder(lease, use.leases)});
    }
  }
  return found;
}

void note_trespass(const Inventory& inventory, const Trespass& trespass) {
  const Lease& lease = trespass.lease;
  if (!is_real_root() || !note_trespasser(lease, trespass.trespasser) || !trespass.is_logged) return;
  Event event = foreign_event(EventType::trespass, trespass.trespasser);
  event.holder = lease.describe();
  event.container = lease.holder.container;
  event.job = lease.job();
  event.id = lease.id;
  event.name = lease.holder.name;
  announce(inventory, event);
}

std::vector<Trespass> look_for_foreign_use(const Inventory& inventory, const Selection& gpus, const UseSearch& search) {
  const ForeignUse use = find_foreign_use(inventory, gpus, search);
  std::vector<Trespass> found = trespasses_in(inventory, use);
  for (const Trespass& trespass : found) note_trespass(inventory, trespass);
  if (is_real_root()) log_foreign_use(inventory, use, search.depth == UseSearch::Depth::all ? gpus : Selection{});
  return found;
}

ForeignProcesses trespassers_of(const Inventory& inventory, const Lease& lease, const std::vector<Trespass>& found) {
  for (const Trespass& trespass : found) note_trespass(inventory, trespass);
  ForeignProcesses all = noted_trespassers(lease);
  for (const Trespass& trespass : found) {
    if (trespass.lease.id == lease.id) add_foreign_process(all, trespass.trespasser);
  }
  return all;
}

}  // namespace gpuslot
