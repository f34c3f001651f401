#include "faults/examination.hpp"

#include <algorithm>

#include "client/acquire.hpp"
#include "faults/fault_log.hpp"
#include "faults/holder_work.hpp"
#include "faults/kernel_faults.hpp"
#include "faults/live_work.hpp"
#include "faults/slot_probe.hpp"
#include "faults/trespass.hpp"
#include "hardware/vfio.hpp"
#include "inventory/store.hpp"
#include "leases/table.hpp"
#include "leases/trespassers.hpp"
#include "observe/card.hpp"
#include "observe/marks.hpp"
#include "observe/observe.hpp"
#include "policy/tree.hpp"
#include "sys/file.hpp"
#include "sys/lists.hpp"
#include "sys/paths.hpp"
#include "sys/users.hpp"

namespace gpuslot {
namespace {

std::string fault_text(const Inventory& inventory, const Slot& slot, const std::string& fault) {
  return fmt::format("{} is faulty: {}", inventory.describe(slot.gpus), fault);
}

/// Returns whether the slot may be probed while other holders use it. A GPU that is shared by memory may not be idle
/// for days, and admits nobody new while its probe is owed. The built-in probe is brief, and fits in the share of the
/// holder that is being examined.
bool may_probe_beside_others(const Inventory& inventory, const Slot& slot, const Lease& lease) {
  constexpr std::uint64_t room_for_probe = std::uint64_t{1} << 30;
  const auto has_builtin = [&](std::size_t gpu) {
    return is_builtin(inventory.settings.health.probe_of(inventory.gpus[gpu]));
  };
  return lease.share && lease.needs.vram >= room_for_probe && slot.gpus.size() == 1 && has_builtin(slot.gpus[0]);
}

/// Probes one slot of `lease`. The probe gets a lease of its own inside the holder's, so that the slot stays taken if
/// the probe cannot be killed.
SlotResult probe_within(const Inventory& inventory, const Slot& slot, const Lease& lease, KernelLog& log,
                        ForeignWork& foreign, bool is_beside_others) {
  const std::string name = probe_name(inventory, slot);
  Probe probe;
  const Lease own = hold_for_probe(probe.pid(), name, inventory, slot.gpus, lease.id);
  const auto give_way = [&] {
    const LiveWork work = find_live_work(inventory, slot, lease);
    return !work.own.empty() || (work.of_others && !is_beside_others) || foreign.has_begun(slot, own);
  };
  const SlotProbing how{
      .purpose = is_beside_others ? SlotProbing::Purpose::beside_others : SlotProbing::Purpose::verdict,
      .give_way = give_way};
  SlotResult result;
  try {
    result = probe_slot(probe, inventory, slot.gpus, own, log, how);
  } catch (const Error& error) {  // such as a missing probe program, which no further try would mend
    result = {SlotResult::End::no_result, error.what()};
  }
  end_probes_lease(own, probe.is_stuck());
  return result;
}

/// Probes the slot, and adds any notes to `verdict`. Returns false if the probe has to be put off until later.
bool try_to_probe(const Inventory& inventory, const Slot& slot, const Lease& lease, KernelLog& log,
                  ForeignWork& foreign, Verdict& verdict) {
  // Foreign use may go on for days, so the slot is not owed a probe. The slot is not handed out during that use, and
  // `check` probes it afterwards.
  for (const ForeignProcess& process : foreign.at_first().processes) {
    if (!contains(process.slots, slot.name)) continue;
    add_once(verdict.notes, fmt::format("{} was not probed, as a process with no lease is using it", slot.name));
    return true;
  }
  const LiveWork work = find_live_work(inventory, slot, lease);
  if (!work.own.empty() || (work.of_others && !may_probe_beside_others(inventory, slot, lease))) {
    for (const pid_t pid : work.own) add_once(verdict.working, pid);
    return false;
  }
  const SlotResult result = probe_within(inventory, slot, lease, log, foreign, work.of_others);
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

/// Returns whether the lease is inside one of root's probes. Probes take turns, so a probe for such a lease would wait
/// for the end of the very probe that has started its holder.
bool is_part_of_a_probe(const Lease& lease) {
  const Leases leases = live_leases();
  return std::ranges::any_of(leases, [&](const Lease& other) {
    return other.holder.kind == HolderKind::probe && other.holder.uid == 0 && is_inside(lease, other, leases);
  });
}

/// Logs the faults of the lease's slots that fail the quick checks or are marked unhealthy, and returns them as lines.
Strings report_faults(const Inventory& inventory, const Lease& lease, Examination examination) {
  const Conditions cards = check_slots_of(inventory, inventory.find(lease.held.gpus));
  const bool has_held_it = examination != Examination::before && !lease.needs.is_owed;
  Strings lines;
  for (const Slot* slot : inventory.slots_of(inventory.find(lease.held.gpus))) {
    const auto fault = fault_of(inventory, cards, *slot);
    if (!fault) continue;
    const Strings parts = split(fault_text(inventory, *slot, *fault), '\n');
    for (const auto& part : parts)
      lines.push_back(&part == parts.data() ? part : fmt::format("{}: {}", slot->name, part));
    log_health(inventory, cards, slot->gpus, "", has_held_it ? &lease : nullptr);
    if (has_held_it) log_fault_for(lease, inventory, *slot, *fault);
  }
  return lines;
}

/// Returns the slots that may share an outage which the probe has found on a GPU in `probed`, but are not marked yet.
/// An outage is likely to affect all the cards of one vendor.
Strings slots_to_try_for_outage(const Inventory& inventory, const Selection& probed) {
  Strings slots;
  for (const std::size_t gpu : probed) {
    if (!unhealthy_mark(inventory, {gpu}).value_or(Mark{}).is_outage) continue;
    for (const Slot& slot : inventory.slots) {
      const Gpu& first = inventory.gpus[slot.gpus.front()];
      if (first.vendor == inventory.gpus[gpu].vendor && !first.vfio && !first.missing &&
          !unhealthy_mark(inventory, slot.gpus))
        add_once(slots, slot.name);
    }
  }
  return slots;
}

/// Returns whether an owed probe has become needless while it waited, because the slot is marked unhealthy or has been
/// probed since, for example for the verdict on its last holder.
bool is_settled(const Inventory& inventory, const Lease& owed) {
  const Selection gpus = inventory.find(owed.held.gpus);
  return is_probed_since(inventory, gpus, owed.arrival()) || unhealthy_mark(inventory, gpus);
}

bool is_all_well(const Inventory& inventory, const Selection& gpus, KernelLog& news) {
  const bool is_resetting = news.catch_up(inventory);
  const auto passes = [&](std::size_t gpu) { return check_card(inventory.gpus[gpu]).state == State::free; };
  return !is_resetting && std::ranges::all_of(gpus, passes) && !unhealthy_mark(inventory, gpus);
}

}  // namespace

std::vector<CardFault> watch_leased_cards(const Inventory& inventory, KernelLog& news, const IsStuck& is_stuck) {
  news.catch_up(inventory);
  Selection leased;
  for (const Lease& lease : live_leases()) std::ranges::copy(held_gpus(inventory, lease), std::back_inserter(leased));
  const Conditions cards = check_cards(inventory, is_stuck);
  std::vector<CardFault> faults;
  Selection faulty;
  for (const Slot* slot : inventory.slots_of(leased)) {
    for (const std::size_t gpu : slot->gpus) {
      const auto mark = unhealthy_mark(inventory, {gpu});
      const bool fails_checks = cards[gpu].state != State::free && !cards[gpu].needs_setup;
      // An outage keeps programs from starting, but does not affect the programs that are already running.
      if (!fails_checks && (!mark || mark->is_outage)) continue;
      const std::string text = fault_text(inventory, *slot, fails_checks ? cards[gpu].reason : mark->reason);
      faults.push_back({inventory.gpus[gpu].id, text.substr(0, text.find('\n'))});
      if (fails_checks) faulty.push_back(gpu);
    }
  }
  if (!faulty.empty()) log_health(inventory, cards, faulty);
  return faults;
}

Examination examination_after(const HealthSettings& health, bool failed) {
  if (health.after_job == AfterJob::never) return Examination::look;
  if (failed) return Examination::after;
  return health.after_job == AfterJob::always ? Examination::routine : Examination::look;
}

Examined examine_at_end(const Inventory& inventory, const Lease& lease, bool failed, KernelLog& news) {
  const HealthSettings& health = inventory.settings.health;
  if (lease.needs.is_owed && is_settled(inventory, lease)) return {};
  if (!failed && health.after_job != AfterJob::always && is_all_well(inventory, inventory.find(lease.held.gpus), news))
    return {{.trespassers = noted_trespassers(lease)}};
  return examine_holder(inventory, lease, examination_after(health, failed));
}

Examined examine_holder(const Inventory& inventory, const Lease& lease, Examination examination) {
  const Selection gpus = inventory.find(lease.held.gpus);
  Examined found;
  ForeignWork foreign(inventory, gpus);
  found.verdict.trespassers = trespassers_of(inventory, lease, trespasses_in(inventory, foreign.at_first()));
  KernelLog log;
  log.await_resets(inventory, gpus);
  log.count(inventory);
  if (examination != Examination::look && !is_part_of_a_probe(lease)) {
    const Conditions cards = check_slots_of(inventory, gpus);
    for (const Slot* slot : inventory.slots_of(gpus)) {
      // The probe would be sure to fail on a card that a virtual machine is using.
      if (!inventory.has_probe(slot->gpus) || fault_of(inventory, cards, *slot) ||
          !find_vfio_use({inventory.gpus, slot->gpus}).empty())
        continue;
      if (!try_to_probe(inventory, *slot, lease, log, foreign, found.verdict) && examination == Examination::after)
        found.owed.push_back(slot->name);
    }
    log.count(inventory);
    if (!lease.needs.is_owed)
      std::ranges::move(slots_to_try_for_outage(inventory, gpus), std::back_inserter(found.owed));
  }
  found.verdict.messages = log.messages_about(inventory, gpus, lease.since);
  found.verdict.faults = report_faults(inventory, lease, examination);
  return found;
}

}  // namespace gpuslot
