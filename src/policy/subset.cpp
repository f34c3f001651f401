#include "policy/subset.hpp"

#include <algorithm>
#include <limits>

#include "hardware/vendor.hpp"
#include "policy/tree.hpp"
#include "sys/error.hpp"
#include "sys/lists.hpp"

namespace gpuslot {
namespace {

Inventory cut_down(Inventory inventory, const Selection& gpus) {
  for (Slot& slot : inventory.slots) std::erase_if(slot.gpus, [&](std::size_t gpu) { return !contains(gpus, gpu); });
  std::erase_if(inventory.slots, [](const Slot& slot) { return slot.gpus.empty(); });
  // Whatever the configured pool `any` is, a job's `any` finds the job's GPUs.
  std::erase_if(inventory.pools, [&](const NamedPool& pool) {
    return pool.name == "any" &&
           std::ranges::none_of(inventory.slots, [&](const Slot& slot) { return contains(pool.slots, slot.name); });
  });
  return inventory;
}

/// Picks as pick() does, but `any` and `all` range over these GPUs alone. Returns nullopt if these GPUs do not suffice.
std::optional<Selection> pick_among(const Inventory& inventory, const Capacities& capacities, const Needs& needs,
                                    const Selection& gpus) {
  for (const auto& request : needs.requests) {
    const Selection named = lower(request) == "all" ? Selection{} : resolve_widely(inventory, {request}).gpus;
    if (!std::ranges::all_of(named, [&](std::size_t gpu) { return contains(gpus, gpu); })) return std::nullopt;
  }
  const Inventory within = cut_down(inventory, gpus);
  const auto demand = if_possible([&] { return resolve(within, needs.requests, needs.min_vram); });
  return demand ? pick(within, capacities, *demand) : std::nullopt;
}

/// Throws if the job's healthy GPUs can never meet the needs. No probe can return a card to service while the job holds
/// it, so there is nothing to wait for.
void require_sound_gpus(const Inventory& inventory, const Conditions& conditions, Capacities capacities,
                        const Needs& needs, const Selection& held) {
  for (Capacity& capacity : capacities) capacity.holders = 0;
  const auto faulty = std::ranges::find_if(held, [&](std::size_t gpu) { return !capacities[gpu].usable; });
  if (faulty == held.end() || pick_among(inventory, capacities, needs, held)) return;
  const std::string& reason = conditions[*faulty].reason;
  throw Error(
      fmt::format("the job's {} is unhealthy: {}", inventory.describe({*faulty}), reason.substr(0, reason.find('\n'))),
      "end that job, and start it again");
}

Demand demand_for_whole_gpus(const Inventory& inventory, const Needs& needs, uid_t uid) {
  if (!needs.allocation) return resolve(inventory, needs.requests, needs.min_vram, uid);
  const Selection gpus = inventory.find(needs.allocation->gpus);
  const auto first_choice = pick_among(inventory, idle_capacities(inventory), needs, gpus);
  if (!first_choice) {
    const std::string given = inventory.describe(gpus);
    throw Error(
        fmt::format("'{}' can never be met inside this job, to which {} has given {}", join(needs.requests, " "),
                    needs.allocation->scheduler, given.empty() ? "no slot's GPU" : "only " + given),
        "ask it for more GPUs, or ask here for fewer", Exit::never);
  }
  // A pool consists of whole slots. So if the allocation has only part of a slot, the demand is for exactly the first
  // choice.
  const Inventory within = cut_down(inventory, gpus);
  Demand demand = resolve(within, needs.requests, needs.min_vram, uid);
  for (Pool& pool : demand.pools) {
    for (std::size_t& slot : pool.slots) {
      const auto whole = std::ranges::find(inventory.slots, within.slots[slot].gpus, &Slot::gpus);
      if (whole == inventory.slots.end()) return {*first_choice};
      slot = static_cast<std::size_t>(whole - inventory.slots.begin());
    }
  }
  return demand;
}

}  // namespace

Demand demand_of(const Inventory& inventory, const Needs& needs, uid_t uid) {
  if (needs.vram == 0) return demand_for_whole_gpus(inventory, needs, uid);
  Needs large_enough = needs;
  large_enough.min_vram = std::max(needs.min_vram, needs.vram);
  Demand demand = demand_for_whole_gpus(inventory, large_enough, uid);
  if (demand.size(inventory) > 1) {
    throw Error(fmt::format("--vram is for a share of one GPU, and '{}' asks for several", join(needs.requests, " ")),
                "ask for one, or use --min-vram for whole GPUs", Exit::usage);
  }
  demand.vram = needs.vram;
  return demand;
}

std::optional<Selection> pick_within_job(const Inventory& inventory, const Conditions& conditions, const Leases& leases,
                                         const Lease& job, const Needs& needs,
                                         const std::optional<Selection>& exclusive_of) {
  Selection held = inventory.find(job.held.gpus);
  if (needs.allocation) {  // the job may be the scheduler itself
    const Selection given = inventory.find(needs.allocation->gpus);
    std::erase_if(held, [&](std::size_t gpu) { return !contains(given, gpu); });
  }
  Capacities capacities(inventory.gpus.size(), {.shares = std::numeric_limits<unsigned>::max()});
  for (const Lease& lease : leases) {
    if (!is_inside(lease, job, leases)) continue;
    for (const std::size_t gpu : inventory.find(lease.held.gpus)) ++capacities[gpu].holders;
  }
  auto selection = pick_among(inventory, capacities, needs, held);
  if (!selection) {
    throw Error(fmt::format("'{}' can never be met inside {}, which holds only {}", join(needs.requests, " "),
                            job.describe(), join(job.held.slots, ", ")),
                "start that job with the GPUs that this needs", Exit::never);
  }
  if (exclusive_of) {
    for (Capacity& capacity : capacities) capacity.shares = 1;
    for (const std::size_t gpu : held) capacities[gpu].usable = conditions[gpu].state != State::unhealthy;
    require_sound_gpus(inventory, conditions, capacities, needs, held);
    for (const std::size_t gpu : *exclusive_of) capacities[gpu].usable = false;
    selection = pick_among(inventory, capacities, needs, held);
    if (!selection) return std::nullopt;
  }
  // A job may finish on a GPU that has gone offline. A GPU that has gone is refused, as its node may be another card's
  // by now.
  for (const std::size_t gpu : *selection) {
    const Gpu& current = inventory.gpus[gpu];
    if (current.is_instance() && !contains(job.held.nodes, current.compute.back().number)) {
      throw Error(fmt::format("the job's {} is another {} than when the job began", inventory.describe({gpu}),
                              vendor_of(current).partition_name),
                  "start the job again");
    }
    if (conditions[gpu].state == State::missing) {
      throw Error(fmt::format("the job's {} is missing: {}. See: gpuslot status", inventory.describe({gpu}),
                              conditions[gpu].reason));
    }
  }
  return selection;
}

}  // namespace gpuslot
