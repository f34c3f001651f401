#include "leases/jobs.hpp"

#include <algorithm>

#include "health/card.hpp"
#include "leases/picker.hpp"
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

Inventory cut_down(Inventory inventory, const Selection& gpus) {
  for (Slot& slot : inventory.slots) std::erase_if(slot.gpus, [&](std::size_t gpu) { return !contains(gpus, gpu); });
  std::erase_if(inventory.slots, [](const Slot& slot) { return slot.gpus.empty(); });
  return inventory;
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
                      const Strings& requests) {
  const Selection held = inventory.find(job.gpus);
  const auto outside = [&] {
    return Error(quote(join(requests, " ")) + " can never be met inside " + job.holder() + ", which holds only " +
                     join(job.slots, ", "),
                 Exit::never);
  };
  for (const auto& request : requests) {
    const Selection named = lower(request) == "all" ? Selection{} : resolve(inventory, {request}).gpus;
    if (!std::ranges::all_of(named, [&](std::size_t gpu) { return contains(held, gpu); })) throw outside();
  }
  const Inventory within = cut_down(inventory, held);
  Rooms rooms(inventory.gpus.size(), {.shares = std::numeric_limits<unsigned>::max()});
  for (const Claim& lease : leases) {
    if (lease.parent != job.id) continue;
    for (const std::size_t gpu : inventory.find(lease.gpus)) ++rooms[gpu].holders;
  }
  std::optional<Selection> selection;
  try {
    selection = pick(within, rooms, resolve(within, requests));
  } catch (const Error&) {
    throw outside();
  }
  if (!selection) throw outside();
  // A job may finish on a GPU that has gone offline, but a node that is gone may be another card's by now.
  for (const std::size_t gpu : *selection) {
    if (const Condition card = check_card(inventory.gpus[gpu]); card.state == State::missing) {
      throw Error("the job's " + inventory.describe({gpu}) + " is missing: " + card.reason);
    }
  }
  return *selection;
}

}  // namespace gpuslot
