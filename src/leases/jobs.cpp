#include "leases/jobs.hpp"

#include <algorithm>

#include "health/card.hpp"
#include "leases/confinement.hpp"
#include "sys/error.hpp"
#include "sys/lists.hpp"

namespace gpuslot {
namespace {

const Claim* job_with_id(const std::vector<Claim>& leases, const std::string& id) {
  const auto job = std::ranges::find_if(leases, [&](const Claim& lease) {
    return lease.is_job() && lease.id == id && (lease.uid == host_uid() || is_real_root());
  });
  return job == leases.end() ? nullptr : &*job;
}

}  // namespace

const Claim* find_job(const std::vector<Claim>& leases, pid_t pid, const std::string& named) {
  if (std::ranges::none_of(leases, &Claim::is_job)) return nullptr;
  if (const Claim* job = job_with_id(leases, named)) return job;
  for (const pid_t ancestor : lineage(pid)) {
    const auto is_ancestor = [&](const ProcessId& process) { return is_same_process(process, ancestor); };
    // The newest first: a job's command can itself become `gpuslot run`.
    const auto job = std::find_if(leases.rbegin(), leases.rend(), [&](const Claim& lease) {
      return lease.is_job() && std::ranges::any_of(lease.processes, is_ancestor);
    });
    if (job != leases.rend()) return &*job;
  }
  return job_with_id(leases, variable_of(pid, job_variable));
}

Selection pick_within(const Inventory& inventory, const std::vector<Claim>& leases, const Claim& job,
                      const Claim& claim) {
  Selection held = inventory.find(job.gpus);
  if (claim.allocation) {  // the job may be the scheduler itself
    const Selection given = inventory.find(claim.allocation->gpus);
    std::erase_if(held, [&](std::size_t gpu) { return !contains(given, gpu); });
  }
  Rooms rooms(inventory.gpus.size(), {.shares = std::numeric_limits<unsigned>::max()});
  for (const Claim& lease : leases) {
    if (lease.parent != job.id) continue;
    for (const std::size_t gpu : inventory.find(lease.gpus)) ++rooms[gpu].holders;
  }
  const auto selection = pick_among(inventory, rooms, claim.requests, held);
  if (!selection) {
    throw Error(quote(join(claim.requests, " ")) + " can never be met inside " + job.holder() + ", which holds only " +
                    join(job.slots, ", "),
                Exit::never);
  }
  // A job may finish on a GPU that has gone offline, but a node that is gone may be another card's by now.
  for (const std::size_t gpu : *selection) {
    const Gpu& now = inventory.gpus[gpu];
    if (now.id.partition && !now.compute.empty() && !contains(job.nodes, now.compute.back().number)) {
      throw Error("the job's " + inventory.describe({gpu}) + " is another MIG device than when the job began");
    }
    if (const Condition card = check_card(inventory.gpus[gpu]); card.state == State::missing) {
      throw Error("the job's " + inventory.describe({gpu}) + " is missing: " + card.reason);
    }
  }
  return *selection;
}

}  // namespace gpuslot
