#include "cli/shown_host.hpp"

#include "faults/fault_log.hpp"
#include "faults/trespass_watch.hpp"
#include "policy/tree.hpp"
#include "sys/clock.hpp"
#include "sys/lists.hpp"

namespace gpuslot::cli {

ShownHost look_at_host() {
  ShownHost host{observe_host()};
  host.trespassers = present_trespassers(host.inventory, host.conditions, host.leases);
  if (std::ranges::any_of(host.conditions, &Condition::fails_checks)) host.logged_faults = logged_faults();
  host.outlooks = forecast({host.inventory, host.conditions, host.leases, host.queue, uptime(), {}, stored_served()});
  return host;
}

std::optional<Duration> ShownHost::since(const Slot& slot, const SlotStatus& status) const {
  const auto logged = logged_faults.find(slot.name);
  const bool is_faulty = status.state == State::unhealthy || status.state == State::missing;
  if (!status.since && is_faulty && logged != logged_faults.end()) return logged->second;
  return status.since;
}

const Lease& ShownHost::measured(const Lease& lease) const {
  const auto job = std::ranges::find(leases, lease.nesting.counted_in, &Lease::id);
  return job != leases.end() && is_inside(lease, *job, leases) ? *job : lease;
}

std::vector<pid_t> ShownHost::foreign_pids(const Slot& slot) const {
  std::vector<pid_t> pids;
  for (const std::size_t gpu : slot.gpus) {
    for (const pid_t pid : conditions[gpu].foreign_processes) add_once(pids, pid);
  }
  return pids;
}

Strings ShownHost::rules() const {
  Strings all;
  const QueueSettings& settings = inventory.settings.queue;
  if (settings.order == QueueOrder::fair) all.emplace_back("fair order");
  if (settings.per_user != 0)
    all.push_back(fmt::format("at most {} slot{} for one user", settings.per_user, settings.per_user == 1 ? "" : "s"));
  if (!settings.backfill) all.emplace_back("no backfill");
  std::map<std::string, Strings, std::greater<>> slots_by_rule;
  for (const Slot& slot : inventory.slots) {
    if (slot.time_limit) slots_by_rule["time limit " + format_duration(*slot.time_limit)].push_back(slot.name);
    if (slot.idle_limit) slots_by_rule["idle limit " + format_duration(*slot.idle_limit)].push_back(slot.name);
    if (!slot.users.empty()) slots_by_rule["only " + join(slot.users, ", ")].push_back(slot.name);
    if (slot.shares > 1) slots_by_rule[fmt::format("{} holders", slot.shares)].push_back(slot.name);
  }
  for (const auto& [rule, slots] : slots_by_rule)
    all.push_back(slots.size() == inventory.slots.size() ? rule : fmt::format("{} on {}", rule, join(slots, ", ")));
  return all;
}

}  // namespace gpuslot::cli
