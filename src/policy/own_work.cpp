#include "policy/own_work.hpp"

#include "inventory/request.hpp"
#include "policy/capacity.hpp"
#include "sys/error.hpp"
#include "sys/lists.hpp"

namespace gpuslot {
namespace {

/// A request that leaves a choice.
struct OpenRequest {
  PoolName name;
  Selection candidates;
};

}  // namespace

Strings requests_around(const Inventory& inventory, const Needs& needs, pid_t process, const Selection& in_use) {
  Strings requests;
  Selection named;
  std::vector<OpenRequest> open;
  for (const auto& text : needs.requests) {
    const Demand demand = resolve(inventory, {text}, needs.min_vram);
    const auto pool = PoolName::parse(lower(text), mapped(inventory.pools, std::mem_fn(&NamedPool::name)));
    if (pool && !demand.pools.empty()) {
      // The process has already chosen its GPU, so even a GPU that the pool would normally pass over will do.
      open.push_back({*pool, without(resolve_widely(inventory, {text}).candidates(inventory),
                                     [&](std::size_t gpu) { return !has_vram(inventory.gpus[gpu], needs.min_vram); })});
    } else {
      requests.push_back(text);
      std::ranges::copy(demand.candidates(inventory), std::back_inserter(named));
    }
  }
  std::ranges::stable_sort(open, {}, [](const OpenRequest& each) { return each.candidates.size(); });
  for (const std::size_t gpu : in_use) {
    if (contains(named, gpu)) continue;
    const auto fits = [&](const OpenRequest& each) { return contains(each.candidates, gpu); };
    if (std::ranges::none_of(open, fits)) {
      throw Error(fmt::format("process {} is computing on {} already, which '{}'{} does not ask for", process,
                              inventory.describe({gpu}), join(needs.requests, " "),
                              needs.min_vram == 0 ? "" : " with that --min-vram"),
                  "ask for the GPUs that it uses, or for any", Exit::never);
    }
    const auto met =
        std::ranges::find_if(open, [&](const OpenRequest& each) { return fits(each) && each.name.count > 0; });
    if (met != open.end()) --met->name.count;
    const Slot& slot = *inventory.slots_of({gpu}).at(0);
    requests.push_back(slot.name);
    std::ranges::copy(slot.gpus, std::back_inserter(named));
  }
  for (const auto& [name, candidates] : open) {
    if (name.count > 0)
      requests.push_back(name.count == 1 ? name.family : fmt::format("{}-{}", name.family, name.count));
  }
  return requests;
}

void require_room_for_own_work(const Inventory& inventory, const Leases& leases, const LeaseRequest& request) {
  if (request.in_use.empty()) return;
  // A probe is soon over, so the request may wait for one.
  const Leases holders = without(leases, [](const Lease& lease) { return lease.holder.kind == HolderKind::probe; });
  const Capacities capacities = leased_capacities(inventory, holders);
  for (const Lease& lease : holders) {
    for (const std::size_t gpu : inventory.find(request.in_use)) {
      if (capacities[gpu].has_room() || !contains(held_gpus(inventory, lease), gpu)) continue;
      throw Error(fmt::format("process {} is computing on {}, which {} holds", request.holder.processes.main.pid,
                              inventory.describe({gpu}), lease.describe()),
                  "end that work, and start it again with: gpuslot run -- COMMAND", Exit::never);
    }
  }
}

}  // namespace gpuslot
