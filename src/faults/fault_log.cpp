#include "faults/fault_log.hpp"

#include "faults/notices.hpp"
#include "leases/log.hpp"
#include "observe/marks.hpp"
#include "sys/lists.hpp"

namespace gpuslot {
namespace {

Event fault_event(const Inventory& inventory, const Selection& gpus, const std::string& fault, const Lease* holder) {
  Event of_card = gpu_event(EventType::fault, inventory, gpus, fault);
  if (holder == nullptr) return of_card;
  Event event = lease_event(EventType::fault, *holder);
  event.slots = of_card.slots;
  event.gpus = of_card.gpus;
  event.message = of_card.message;
  return event;
}

/// Returns the oldest lease that holds any of these GPUs, or null. Among nested leases, the oldest is the outermost
/// job.
const Lease* holder_of(const Inventory& inventory, const Selection& gpus, const Leases& leases) {
  const auto found = std::ranges::find_if(leases, [&](const Lease& each) {
    return each.is_logged() && each.has_begun && !each.standby && overlap(held_gpus(inventory, each), gpus);
  });
  return found == leases.end() ? nullptr : &*found;
}

}  // namespace

std::optional<std::string> fault_of(const Inventory& inventory, const Conditions& cards, const Slot& slot) {
  for (const std::size_t gpu : slot.gpus) {
    if (cards[gpu].state != State::free) return cards[gpu].reason;
  }
  const auto mark = unhealthy_mark(inventory, slot.gpus);
  return mark ? std::optional(mark->reason) : std::nullopt;
}

std::map<std::string, Duration> logged_faults() {
  std::map<std::string, Duration> faults;
  for (const Event& event : events_of_types({EventType::fault, EventType::recovered, EventType::online})) {
    for (const auto& slot : event.slots) {
      if (event.type != EventType::fault) {
        faults.erase(slot);
      } else if (!event.repeated) {
        faults.emplace(slot, event.time);
      }
    }
  }
  return faults;
}

void log_health(const Inventory& inventory, const Conditions& cards, const Selection& gpus, const std::string& note,
                const Lease* holder) {
  with_news_lock([&] {
    const auto logged = logged_faults();
    // The slots of one card that change for one reason share an event.
    std::map<std::pair<GpuId, std::optional<std::string>>, Selection> changes;
    for (const Slot* slot : inventory.slots_of(gpus)) {
      // A card that has been partitioned differently is about to get new slots.
      if (std::ranges::any_of(slot->gpus, [&](std::size_t gpu) { return cards[gpu].needs_setup; })) continue;
      const auto fault = fault_of(inventory, cards, *slot);
      if (fault.has_value() == logged.contains(slot->name)) continue;
      std::ranges::copy(slot->gpus, std::back_inserter(changes[{inventory.gpus[slot->gpus.front()].id.card(), fault}]));
    }
    const Leases leases = changes.empty() ? Leases{} : live_leases();
    for (const auto& [change, changed] : changes) {
      const auto& fault = change.second;
      const Lease* affected = holder != nullptr ? holder : holder_of(inventory, changed, leases);
      announce(inventory, fault ? fault_event(inventory, changed, *fault, affected)
                                : gpu_event(EventType::recovered, inventory, changed, note));
    }
  });
}

void log_fault_for(const Lease& holder, const Inventory& inventory, const Slot& slot, const std::string& fault) {
  with_news_lock([&] {
    const auto is_same_fault = [&](const Event& event) {
      return (event.id == holder.id || event.job == holder.id) && contains(event.slots, slot.name);
    };
    if (std::ranges::any_of(events_of_types({EventType::fault}), is_same_fault)) return;
    Event event = fault_event(inventory, slot.gpus, fault, &holder);
    event.repeated = true;
    record(event);
  });
}

}  // namespace gpuslot
