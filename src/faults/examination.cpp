#include "faults/examination.hpp"

#include <algorithm>
#include <set>

#include "faults/kernel_faults.hpp"
#include "faults/operator_lock.hpp"
#include "faults/probe.hpp"
#include "hardware/vfio.hpp"
#include "leases/job_search.hpp"
#include "leases/log.hpp"
#include "observe/marks.hpp"
#include "observe/observe.hpp"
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

/// The other live leases, but for the jobs around this one and what is inside it.
Leases unrelated_leases(const Lease& lease, pid_t process) {
  Leases others = Table(Table::Access::read).read().leases;  // oldest first, so a job comes before what is inside it
  std::set<std::string> related{lease.file};
  Strings inside{lease.id};
  for (const Lease& other : others) {
    if (!contains(inside, other.parent) || (other.owner != lease.owner && other.owner != 0 && lease.owner != 0))
      continue;
    related.insert(other.file);
    inside.push_back(other.id);
  }
  std::string around = lease.parent;
  std::ranges::reverse(others);
  for (const Lease& other : others) {
    const bool may_join =
        other.owner == lease.owner || lease.owner == 0 || (other.owner == 0 && runs_under(other, process));
    if (other.id != around || !may_join) continue;
    related.insert(other.file);
    around = other.parent;
  }
  std::erase_if(others, [&](const Lease& other) { return related.contains(other.file); });
  return others;
}

/// When the lease began, though no earlier than its file was written.
Duration proven_start(const Lease& lease) {
  const FileVersion file = version_of(fmt::format("{}/{}", paths::leases, lease.file).c_str());
  const Duration age = unix_time() - Duration(file.changed_ns / 1000000);
  return std::max(lease.since, uptime() - age - std::chrono::seconds(1));
}

/// The probe has a lease of its own inside the holder's, so the slot stays taken if the holder is killed meanwhile, or
/// the probe cannot be. That changes no count of holders, and so takes no lock.
void probe_within(const Inventory& inventory, const Slot& slot, const Lease& lease, Verdict& verdict) {
  const Table table(Table::Access::change);
  Probe probe(inventory.probe_of(slot));
  Lease own = lease_for(probe, inventory, slot.gpus);
  own.parent = lease.id;
  own.root = lease.holder_id();
  table.store(own);
  ProbeResult result{ProbeResult::End::gave_way};
  if (still_holds(lease)) result = probe.run(inventory, slot.gpus, own, inventory.settings.health.timeout);
  if (result.end == ProbeResult::End::failed)
    with_operator_lock([&] { mark_unhealthy(inventory, slot.gpus, result.text); });
  if (result.end == ProbeResult::End::not_started) add_once(verdict.notes, split(result.text, '\n')[0]);
  if (!result.still_running) table.remove(own.file);
}

}  // namespace

Verdict examine_holder(const Lease& claimed, Examination examination, uid_t user, pid_t process) {
  const Inventory inventory = load_inventory();
  const Selection gpus = inventory.find(claimed.gpus);
  Lease lease = claimed;
  lease.owner = user;
  const Leases others = unrelated_leases(lease, process);
  std::vector<const Slot*> unshared;
  for (const Slot* slot : inventory.slots_of(gpus)) {
    bool is_shared = false;
    bool is_anothers = !slot->admits(user);
    for (const Lease& other : others) {
      const Selection held = held_gpus(inventory, other);
      if (std::ranges::find_first_of(held, slot->gpus) == held.end()) continue;
      is_shared = true;
      const bool is_of_its_job =
          other.owner == user || are_cotenants(lease.needs, other.needs) || (other.owner == 0 && !other.root.empty());
      is_anothers = is_anothers || (slot->shares == 1 && user != 0 && !is_of_its_job);
    }
    if (is_anothers)
      throw Error(fmt::format("{} is not {}'s to examine", inventory.describe(slot->gpus), local_user_name(user)));
    if (!is_shared) unshared.push_back(slot);
  }

  Verdict verdict;
  KernelLog log(proven_start(lease));
  log.mark_faults(inventory, gpus);
  if (examination != Examination::look) {
    const Conditions cards = check_cards(inventory);
    // A probe can fail on a card that others keep busy, and must on one that a virtual machine has.
    for (const Slot* slot : unshared) {
      const bool can_probe = !inventory.probe_of(*slot).empty() && find_vfio_use({inventory.gpus, slot->gpus}).empty();
      if (can_probe && !fault_of(inventory, cards, *slot)) probe_within(inventory, *slot, lease, verdict);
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
  for (const Slot* slot : inventory.slots_of(inventory.find(lease.gpus))) {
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
