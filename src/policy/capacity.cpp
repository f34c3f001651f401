#include "policy/capacity.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "policy/tree.hpp"
#include "sys/lists.hpp"

namespace gpuslot {
namespace {

/// Counts a lease that shares its GPU by memory. Of a job and the leases inside it, only the first to be counted adds a
/// share, and only one has had its use read.
void count_share(const Lease& lease, bool is_new_holder, Capacity& capacity) {
  const VramShare& share = lease.share.value();
  if (is_new_holder) capacity.add_share(lease.needs.vram);
  Sharing& sharing = capacity.sharing;
  sharing.promised += std::max(share.used.value_or(0), lease.needs.vram) - lease.needs.vram;
  sharing.room = std::min(sharing.room, share.room);
  sharing.is_closed = sharing.is_closed || share.is_unreadable;
}

}  // namespace

Capacities idle_capacities(const Inventory& inventory) {
  Capacities capacities(inventory.gpus.size());
  for (const Slot& slot : inventory.slots) {
    for (const std::size_t gpu : slot.gpus) {
      capacities[gpu].shares = slot.shares;
      capacities[gpu].sharing = {.most_holders = slot.vram_shares, .room = inventory.gpus[gpu].vram};
    }
  }
  return capacities;
}

Capacities leased_capacities(const Inventory& inventory, const Leases& leases, Duration at) {
  Capacities capacities = idle_capacities(inventory);
  std::set<std::pair<std::size_t, HolderKey>> counted;
  for (const Lease& lease : leases) {
    if (lease.ends && *lease.ends <= at) continue;
    const bool exclusive = lease.needs.every_share || lease.holder.kind == HolderKind::probe;
    for (const std::size_t gpu : held_gpus(inventory, lease)) {
      Capacity& capacity = capacities[gpu];
      const bool is_new = counted.emplace(gpu, holder_key(lease, leases)).second;
      if (lease.share) {
        count_share(lease, is_new, capacity);
        continue;
      }
      if (is_new) capacity.holders += 1;
      if (exclusive) capacity.holders = std::max(capacity.holders, capacity.shares);
      capacity.sharing.is_closed = true;
    }
  }
  return capacities;
}

Capacities capacities_for(const Needs& needs, Capacities capacities, const Conditions& conditions) {
  for (std::size_t gpu = 0; gpu < capacities.size(); ++gpu) {
    const Condition& condition = conditions[gpu];
    const auto is_own = [&](pid_t pid) { return contains(needs.own_processes, pid); };
    const bool has_only_own_use = condition.state == State::foreign && !needs.own_processes.empty() &&
                                  std::ranges::all_of(condition.foreign_processes, is_own);
    capacities[gpu].usable = condition.state == State::free || has_only_own_use;
    capacities[gpu].last_failure = condition.last_failure;
    Sharing& sharing = capacities[gpu].sharing;
    if (capacities[gpu].holders == 0 && capacities[gpu].usable)
      sharing.room -= std::min(sharing.room, condition.idle_vram);
    if (condition.hides_memory) sharing.most_holders = 1;
    if (needs.for_probe || needs.every_share) capacities[gpu].shares = std::min(capacities[gpu].shares, 1U);
    if (!needs.for_probe) continue;
    // A probe may have an unhealthy GPU, since passing a probe is how that GPU returns to service.
    if (condition.state == State::unhealthy || (needs.even_offline && condition.state == State::offline)) {
      capacities[gpu].usable = condition.foreign_processes.empty() && !condition.drained;
    }
  }
  return capacities;
}

Inventory as_observed(Inventory inventory, const Conditions& conditions) {
  for (std::size_t index = 0; index < conditions.size(); ++index) {
    if (!conditions[index].left_its_driver) continue;
    const Gpu left = std::exchange(inventory.gpus[index], as_missing(inventory.gpus[index]));
    for (Gpu& gpu : inventory.gpus) {
      if (left.host_index && gpu.vendor == left.vendor && gpu.host_index > left.host_index) --*gpu.host_index;
    }
  }
  for (std::size_t index = 0; index < conditions.size(); ++index) {
    if (conditions[index].host_index) inventory.gpus[index].host_index = conditions[index].host_index;
  }
  return inventory;
}

}  // namespace gpuslot
