#include "faults/examination.hpp"

#include <algorithm>

#include "faults/holder_work.hpp"
#include "faults/kernel_faults.hpp"
#include "faults/live_work.hpp"
#include "faults/slot_probe.hpp"
#include "faults/trespass.hpp"
#include "hardware/vfio.hpp"
#include "inventory/store.hpp"
#include "leases/log.hpp"
#include "leases/table.hpp"
#include "observe/marks.hpp"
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
  const auto mark = unhealthy_mark(inventory, slot.gpus);
  return mark ? std::optional(mark->reason) : std::nullopt;
}

/// When the lease began, though no earlier than its file was written.
Duration proven_start(const Lease& lease) {
  const FileVersion file = version_of(fmt::format("{}/{}", paths::leases, lease.file).c_str());
  const Duration age = unix_time() - Duration(file.changed_ns / 1000000);
  return std::max(lease.since, uptime() - age - std::chrono::seconds(1));
}

/// The probe has a lease of its own inside the holder's, so the slot stays taken if the holder is killed meanwhile, or
/// the probe cannot be. That changes no count of holders, and so takes no lock. On a full disk the holder's must do.
SlotResult probe_within(const Inventory& inventory, const Slot& slot, const Lease& lease, KernelLog& log, bool in_job,
                        ForeignWork& foreign) {
  const Table table(Table::Access::change);
  Probe probe(probe_name(inventory, slot), in_job);
  Lease own = lease_for(probe, inventory, slot.gpus);
  own.nesting = nesting_in(lease);
  attempt([&] { table.store(own); });
  const SlotProbing how{
      .give_way = [&] { return find_live_work(inventory, slot, lease).is_there() || foreign.has_begun(slot, own); }};
  SlotResult result{SlotResult::End::put_off, "its lease has ended"};
  if (still_holds(lease)) result = probe_slot(probe, inventory, slot.gpus, own, log, how);
  if (!probe.is_stuck()) table.remove(own.file);
  return result;
}

/// Returns false if the slot cannot be probed yet.
bool try_to_probe(const Inventory& inventory, const Slot& slot, const Lease& lease, KernelLog& log, bool in_job,
                  ForeignWork& foreign, Verdict& verdict) {
  // No probe is owed for this, as it may go on for days. The slot is not handed out meanwhile, and `check` follows.
  for (const ForeignProcess& process : foreign.at_first().processes) {
    if (!contains(process.slots, slot.name)) continue;
    add_once(verdict.notes, fmt::format("{} was not probed, as a process with no lease is using it", slot.name));
    return true;
  }
  if (const LiveWork work = find_live_work(inventory, slot, lease); work.is_there()) {
    for (const pid_t pid : work.own) add_once(verdict.working, pid);
    return false;
  }
  const SlotResult result = probe_within(inventory, slot, lease, log, in_job, foreign);
  for (const auto& note : result.notes) add_once(verdict.notes, note);
  const std::string cause = result.text.substr(0, result.text.find('\n'));
  if (result.end == SlotResult::End::unusable) {
    add_once(verdict.notes,
             fmt::format("{} was not probed, as the built-in probe is unusable there. See: gpuslot doctor", slot.name));
  } else if (result.end != SlotResult::End::passed && result.end != SlotResult::End::faulty) {
    add_once(verdict.notes, fmt::format("{} was not probed: {}", slot.name, cause));
  }
  return result.end != SlotResult::End::put_off;
}

/// What a probe starts would wait for that probe's own turn to end.
bool is_part_of_a_probe(const Lease& lease) {
  const Leases leases = live_leases();
  return std::ranges::any_of(leases, [&](const Lease& other) {
    return other.holder.kind == HolderKind::probe && other.holder.uid == 0 && is_inside(lease, other, leases);
  });
}

}  // namespace

void require_rightful(const Inventory& inventory, const Lease& lease) {
  const Leases leases = live_leases();
  const uid_t owner = lease.holder.uid;
  for (const std::size_t gpu : owner == 0 ? Selection{} : inventory.find(lease.held.gpus)) {
    const auto admits_owner = [&](const Slot* slot) { return slot->admits(owner); };
    if (!std::ranges::all_of(inventory.slots_of({gpu}), admits_owner) ||
        rightful_holder(inventory, lease, gpu, leases) != nullptr)
      throw Error(fmt::format("{} is not {}'s to examine", inventory.describe({gpu}), local_user_name(owner)));
  }
}

Examined examine_holder(const Lease& lease, Examination examination, bool in_job) {
  const Inventory inventory = load_inventory();
  require_rightful(inventory, lease);
  const Selection gpus = inventory.find(lease.held.gpus);
  if (examination == Examination::work) return {{.work = read_work_of_cards(inventory, gpus)}};
  Examined found;
  ForeignWork foreign(inventory, gpus);
  found.verdict.trespassers = trespassers_of(lease, trespasses_in(inventory, foreign.at_first()));
  KernelLog log;
  log.await_resets(inventory, gpus);
  log.count(inventory);
  if (examination != Examination::look && !is_part_of_a_probe(lease)) {
    const Conditions cards = check_cards(inventory);
    for (const Slot* slot : inventory.slots_of(gpus)) {
      // A probe must fail on a card that a virtual machine has.
      if (!inventory.has_probe(slot->gpus) || fault_of(inventory, cards, *slot) ||
          !find_vfio_use({inventory.gpus, slot->gpus}).empty())
        continue;
      if (!try_to_probe(inventory, *slot, lease, log, in_job, foreign, found.verdict) &&
          examination == Examination::after)
        found.owed.push_back(slot->name);
    }
    log.count(inventory);
  }
  found.verdict.messages = log.messages_about(inventory, gpus, proven_start(lease));
  found.verdict.faults = report_faults(inventory, lease, examination);
  return found;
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
