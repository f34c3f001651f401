#include "faults/examination.hpp"

#include <algorithm>

#include "faults/kernel_faults.hpp"
#include "faults/marking.hpp"
#include "hardware/vfio.hpp"
#include "inventory/store.hpp"
#include "leases/log.hpp"
#include "leases/table.hpp"
#include "observe/observe.hpp"
#include "policy/tree.hpp"
#include "sys/file.hpp"
#include "sys/lists.hpp"
#include "sys/paths.hpp"
#include "sys/users.hpp"

namespace gpuslot {
namespace {

std::optional<std::string> fault_of(const Inventory& inventory, const Conditions& cards, const Slot& slot) {
  for (const std::size_t gpu : slot.gpus) {
    if (cards[gpu].state != State::free) return cards[gpu].reason;
  }
  return unhealthy_mark(inventory, slot.gpus);
}

/// When the lease began, though no earlier than its file was written.
Duration proven_start(const Lease& lease) {
  const FileVersion file = version_of(fmt::format("{}/{}", paths::leases, lease.file).c_str());
  const Duration age = unix_time() - Duration(file.changed_ns / 1000000);
  return std::max(lease.since, uptime() - age - std::chrono::seconds(1));
}

/// The probe has a lease of its own inside the holder's, so the slot stays taken if the holder is killed meanwhile, or
/// the probe cannot be. That changes no count of holders, and so takes no lock.
void probe_within(const Inventory& inventory, const Slot& slot, const Lease& lease, Probe::Role role,
                  Verdict& verdict) {
  const Table table(Table::Access::change);
  Probe probe(inventory.probe_of(slot), role);
  Lease own = lease_for(probe, inventory, slot.gpus);
  own.nesting = nesting_in(lease);
  table.store(own);
  ProbeResult result{ProbeResult::End::gave_way};
  if (still_holds(lease)) result = probe.run(inventory, slot.gpus, own, inventory.settings.health.timeout);
  if (result.end == ProbeResult::End::failed)
    with_operator_lock([&] { mark_unhealthy(inventory, slot.gpus, result.text); });
  if (result.end == ProbeResult::End::not_started) add_once(verdict.notes, split(result.text, '\n')[0]);
  if (!result.still_running) table.remove(own.file);
}

}  // namespace

Verdict examine_holder(const Lease& lease, Examination examination, Probe::Role role) {
  const Inventory inventory = load_inventory();
  const Selection gpus = inventory.find(lease.held.gpus);
  const Leases leases = live_leases();
  const uid_t owner = lease.holder.uid;
  for (const std::size_t gpu : owner == 0 ? Selection{} : gpus) {
    const auto admits_owner = [&](const Slot* slot) { return slot->admits(owner); };
    if (!std::ranges::all_of(inventory.slots_of({gpu}), admits_owner) ||
        rightful_holder(inventory, lease, gpu, leases) != nullptr)
      throw Error(fmt::format("{} is not {}'s to examine", inventory.describe({gpu}), local_user_name(owner)));
  }
  std::vector<const Slot*> unshared = inventory.slots_of(gpus);
  for (const Lease& other : leases) {
    if (is_same_lease(other, lease) || is_inside(other, lease, leases) || is_inside(lease, other, leases)) continue;
    std::erase_if(unshared, [&](const Slot* slot) { return overlap(held_gpus(inventory, other), slot->gpus); });
  }

  Verdict verdict;
  KernelLog log(proven_start(lease));
  log.mark_faults(inventory, gpus);
  if (examination != Examination::look) {
    const Conditions cards = check_cards(inventory);
    // A probe can fail on a card that others keep busy, and must on one that a virtual machine has.
    for (const Slot* slot : unshared) {
      const bool can_probe = !inventory.probe_of(*slot).empty() && find_vfio_use({inventory.gpus, slot->gpus}).empty();
      if (can_probe && !fault_of(inventory, cards, *slot)) probe_within(inventory, *slot, lease, role, verdict);
    }
    log.mark_faults(inventory, gpus);
  }
  verdict.messages = log.messages_about(inventory, gpus);
  verdict.faults = report_faults(inventory, lease, examination);
  return verdict;
}

Strings report_faults(const Inventory& inventory, const Lease& lease, Examination examination) {
  const Conditions cards = check_cards(inventory);
  Strings lines;
  for (const Slot* slot : inventory.slots_of(inventory.find(lease.held.gpus))) {
    const auto fault = fault_of(inventory, cards, *slot);
    if (!fault) continue;
    const Strings parts = split(fmt::format("{} is faulty: {}", inventory.describe(slot->gpus), *fault), '\n');
    for (const auto& part : parts)
      lines.push_back(&part == parts.data() ? part : fmt::format("{}: {}", slot->name, part));
    Event event = gpu_event("fault", inventory, slot->gpus, *fault);
    if (examination != Examination::before) {
      if (!find_events({.slot = slot->name, .job = lease.id, .events = {"fault"}}).empty()) continue;
      const Event of_card = std::exchange(event, lease_event("fault", lease));
      std::tie(event.slots, event.gpus, event.message) = std::tie(of_card.slots, of_card.gpus, of_card.message);
    }
    record(event);
  }
  return lines;
}

}  // namespace gpuslot
