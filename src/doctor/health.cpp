// The slots that are out of service, and what keeps the others healthy.
#include "confine/cgroup.hpp"
#include "doctor/examine.hpp"
#include "faults/cleaning.hpp"
#include "faults/holder_work.hpp"
#include "faults/kernel_faults.hpp"
#include "faults/probe.hpp"
#include "faults/probe_record.hpp"
#include "hardware/vendor.hpp"
#include "inventory/store.hpp"
#include "observe/observe.hpp"
#include "policy/overview.hpp"
#include "sys/file.hpp"
#include "sys/lists.hpp"
#include "sys/paths.hpp"

namespace gpuslot {
namespace {

/// Returns the finding on a GPU's probe, if there is one. The caller puts the names of all the slots with the same
/// finding in front of its text.
std::optional<Finding> probe_finding(const HealthSettings& health, const ProbeRecord& record, const Gpu& gpu) {
  const Strings probe = record.probe_of(health, gpu);
  if (probe.empty())
    return Finding{"health.probe is none, so a hung card that still answers on the bus stays in use, and its jobs fail",
                   config_fix, false};
  if (!is_builtin(probe)) return std::nullopt;
  const BuiltinRecord own = record.builtin_on(gpu);
  if (own.tried_with == versions_in_this_boot(gpu))
    return Finding{
        "the built-in probe is unusable, so a hung card stays in use; or the card does not work. " + own.problem,
        "sudo gpuslot check all"};
  if (own.passed_with != versions_for(gpu))
    return Finding{"the built-in probe has not passed with this driver yet, so its failure would not count",
                   "sudo gpuslot check", false};
  if (own.does_work) return Finding{"the built-in probe gives the card work, and checks the result", "", false};
  return Finding{"the built-in probe only opens and queries the card, as its driver offers no work", "", false};
}

void examine_probes(const Inventory& inventory, Findings& findings) {
  const HealthSettings& health = inventory.settings.health;
  const ProbeRecord record = load_probe_record();
  std::vector<std::pair<Finding, Strings>> found;
  const auto add = [&](const Finding& finding, const Slot& slot) {
    const auto same = std::ranges::find(found, finding, &std::pair<Finding, Strings>::first);
    if (same == found.end()) {
      found.emplace_back(finding, Strings{slot.name});
    } else {
      add_once(same->second, slot.name);
    }
  };
  for (const Slot& slot : inventory.slots) {
    for (const std::size_t index : slot.gpus) {
      const Gpu& gpu = inventory.gpus[index];
      if (gpu.vfio || gpu.missing) continue;
      if (record.is_misfit(health, gpu)) {
        add({fmt::format("health.probe passes on {} cards and has never passed on {} cards, so these get the built-in "
                         "probe. To give it for one vendor, write probe: {{{}: COMMAND}}",
                         join(record.passed_on, " and "), sort_of(gpu), split(record.passed_on[0], ' ')[0]),
             config_fix, false},
            slot);
      }
      if (const auto finding = probe_finding(health, record, gpu)) add(*finding, slot);
    }
  }
  for (const auto& [finding, slots] : found)
    findings.push_back({fmt::format("{}: {}", join(slots, ", "), finding.what), finding.fix, finding.blocks});
}

void examine_cleaning(const Inventory& inventory, Findings& findings) {
  std::map<std::string, Strings> slots_by_reason;
  for (const Slot& slot : inventory.slots) {
    for (const std::size_t gpu : slot.gpus) {
      const std::string reason = why_never_cleaned(inventory.settings.health, inventory.gpus[gpu]).value_or("");
      if (!reason.empty()) add_once(slots_by_reason[reason], slot.name);
    }
  }
  for (const auto& [reason, slots] : slots_by_reason)
    findings.push_back(
        {fmt::format("{}: local memory is not cleared between users, as {}", join(slots, ", "), reason), "", false});
}

void examine_idle_limits(const Inventory& inventory, Findings& findings) {
  std::map<std::string, Strings> unreadable;
  for (const Slot& slot : inventory.slots) {
    if (!slot.idle_limit || inventory.gpus[slot.gpus.front()].missing) continue;
    // Where reading the signs of work takes a vendor's library, only a process with the service's rights could tell
    // whether they can be read.
    if (work_takes_a_library(inventory, slot.gpus)) continue;
    if (const WorkSigns signs = read_work_of_cards(inventory, slot.gpus); !signs.obstacle.empty())
      unreadable[signs.obstacle].push_back(slot.name);
  }
  for (const auto& [obstacle, slots] : unreadable) {
    findings.push_back({fmt::format("{}: idle_limit ends nobody, as use cannot be read: {}. A time_limit would act",
                                    join(slots, ", "), obstacle),
                        config_fix, false});
  }
}

}  // namespace

void examine_slots(Findings& findings) {
  const auto inventory = load_inventory_if_any();
  if (!inventory) return;
  const Conditions conditions = observe_conditions(*inventory, {}, {});
  const Leases none;
  const Overview overview(*inventory, conditions, none);
  for (const Slot& slot : inventory->slots) {
    const SlotStatus status = overview.status(slot);
    // examine_gpus reports a GPU that has a problem of its own.
    const bool has_problem =
        std::ranges::any_of(slot.gpus, [&](std::size_t gpu) { return inventory->gpus[gpu].problem.has_value(); });
    if ((status.state != State::unhealthy && status.state != State::missing) || has_problem) continue;
    findings.push_back(
        {fmt::format("{} is {}: {}", inventory->describe(slot.gpus), state_name(status.state), status.reason),
         status.state == State::missing ? "sudo gpuslot setup" : "sudo gpuslot check " + slot.name});
  }
}

void examine_health(const Inventory& inventory, Findings& findings) {
  if (inventory.slots.empty()) return;
  const HealthSettings& health = inventory.settings.health;
  for (const auto& error : unstartable_commands(inventory.settings)) findings.push_back({error, config_fix});
  examine_probes(inventory, findings);
  examine_cleaning(inventory, findings);
  for (const auto& [card, reason] : overruled_faults()) {
    const auto id = GpuId::parse(card);
    findings.push_back({fmt::format("{} has passed the probe since a fault in this boot; {}",
                                    id ? inventory.describe(inventory.find({*id})) : card, reason),
                        "sudo dmesg", false});
  }
  for (const Slot& slot : inventory.slots) {
    if (slot.shares <= 1) continue;
    for (const std::size_t gpu : slot.gpus) {
      auto leak = vendor_of(inventory.gpus[gpu]).examine_sharing(inventory.gpus[gpu]);
      if (leak)
        findings.push_back({fmt::format("{} is shared: {}", inventory.describe({gpu}), leak->what),
                            leak->fix.empty() ? config_fix : leak->fix, false});
    }
  }
  examine_idle_limits(inventory, findings);
  for (const auto& daemon : health.foreign_except) {
    if (exists(cgroup_directory("/" + daemon)) || (daemon.starts_with('/') && exists(daemon))) continue;
    findings.push_back(
        {fmt::format("health.foreign_except names {}, which is no cgroup now and no program's whole path",
                     quote(daemon)),
         config_fix, false});
  }
}

}  // namespace gpuslot
