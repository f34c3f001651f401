#include "leases/confinement.hpp"

#include <algorithm>

#include "sys/error.hpp"
#include "sys/lists.hpp"

namespace gpuslot {
namespace {

Inventory cut_down(Inventory inventory, const Selection& gpus) {
  for (Slot& slot : inventory.slots) std::erase_if(slot.gpus, [&](std::size_t gpu) { return !contains(gpus, gpu); });
  std::erase_if(inventory.slots, [](const Slot& slot) { return slot.gpus.empty(); });
  return inventory;
}

}  // namespace

std::optional<Selection> pick_among(const Inventory& inventory, const Rooms& rooms, const Strings& requests,
                                    const Selection& gpus) {
  for (const auto& request : requests) {
    const Selection named = lower(request) == "all" ? Selection{} : resolve(inventory, {request}).gpus;
    if (!std::ranges::all_of(named, [&](std::size_t gpu) { return contains(gpus, gpu); })) return std::nullopt;
  }
  const Inventory within = cut_down(inventory, gpus);
  try {
    return pick(within, rooms, resolve(within, requests));
  } catch (const Error&) {
    return std::nullopt;
  }
}

Demand demand_of(const Inventory& inventory, const Claim& claim) {
  if (!claim.allocation) return resolve(inventory, claim.requests);
  const Selection gpus = inventory.find(claim.allocation->gpus);
  const auto first_choice = pick_among(inventory, idle_rooms(inventory), claim.requests, gpus);
  if (!first_choice) {
    const std::string given = inventory.describe(gpus);
    throw Error(quote(join(claim.requests, " ")) + " can never be met inside this job, to which " +
                    claim.allocation->scheduler + " has given " + (given.empty() ? "no slot's GPU" : "only " + given),
                Exit::never);
  }
  // A pool is of whole slots, so where the allocation has only part of one there is no choice.
  const Inventory within = cut_down(inventory, gpus);
  Demand demand = resolve(within, claim.requests);
  for (Pool& pool : demand.pools) {
    for (std::size_t& slot : pool.slots) {
      const auto whole = std::ranges::find(inventory.slots, within.slots[slot].gpus, &Slot::gpus);
      if (whole == inventory.slots.end()) return {*first_choice};
      slot = static_cast<std::size_t>(whole - inventory.slots.begin());
    }
  }
  return demand;
}

}  // namespace gpuslot
