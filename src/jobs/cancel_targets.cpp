#include "jobs/cancel_targets.hpp"

#include <pwd.h>

#include <set>

#include "jobs/cancel_foreign.hpp"
#include "leases/table.hpp"
#include "policy/tree.hpp"
#include "sys/error.hpp"
#include "sys/lists.hpp"
#include "sys/process.hpp"
#include "sys/users.hpp"

namespace gpuslot {
namespace {

bool is_named(const std::string& id, const Holder& holder, const std::string& target) {
  const bool is_prefix =
      target.size() >= shortest_id && (id.starts_with(target) || holder.container.starts_with(target));
  const bool is_container = !holder.container.empty() && holder.name == target;
  const auto has_pid = [&](const std::optional<ProcessId>& process) {
    return process && process->pid == parse_number<pid_t>(target) && is_same_process(*process, process->pid);
  };
  return is_prefix || is_container || has_pid(holder.processes.main) || has_pid(holder.processes.caller);
}

/// Returns the leases that are inside none of the others. A lease inside a job ends with that job.
Leases outermost(const Leases& named) {
  return without(named, [&](const Lease& lease) {
    return std::ranges::any_of(
        named, [&](const Lease& job) { return is_inside(lease, job, named) && !is_inside(job, lease, named); });
  });
}

/// Returns the holders and waiters in `all` that the target names. The result is empty if the target names no slot,
/// holder or waiter.
Targets named_by(const Targets& all, const Inventory& inventory, const std::string& target) {
  Targets found{all.leases};
  const auto slot = std::ranges::find(inventory.slots, target, &Slot::name);
  if (const Selection gpus = slot != inventory.slots.end() ? slot->gpus : gpus_named(inventory.gpus, target);
      !gpus.empty()) {
    std::erase_if(found.leases, [&](const Lease& lease) {
      const Selection held = held_gpus(inventory, lease);
      return !overlap(held, gpus);
    });
    found.leases = outermost(found.leases);
    require_no_foreign_use(inventory, gpus, found.leases, target);
    if (found.leases.empty()) throw Error(fmt::format("nobody holds {}. See: gpuslot status", quote(target)));
    return found;
  }
  std::erase_if(found.leases, [&](const Lease& lease) { return !is_named(lease.id, lease.holder, target); });
  std::ranges::copy_if(all.waiters, std::back_inserter(found.waiters),
                       [&](const Waiter& waiter) { return is_named(waiter.id, waiter.holder, target); });
  // An earlier attempt of a job that was queued again has been ended already.
  if (found.leases.size() + found.waiters.size() > 1) std::erase_if(found.leases, std::mem_fn(&Lease::is_replaced));
  const std::size_t count = found.leases.size() + found.waiters.size();
  if (count > 1)
    throw Error(fmt::format("{} names {} holders or waiters", quote(target), count), "give an id from: gpuslot status",
                Exit::usage);
  return found;
}

void require_right_to_cancel(const Holder& holder, const std::string& who, const std::string& target) {
  if (!may_end(holder))
    throw Error(fmt::format("{} belongs to {}", who, user_name(holder.uid)),
                "sudo gpuslot cancel " + shell_word(target));
}

uid_t chosen_user(const std::string& name) {
  const passwd* entry = getpwnam(name.c_str());
  const auto uid = entry != nullptr ? std::optional(entry->pw_uid) : parse_number<uid_t>(name);
  if (!uid) throw Error(quote(name) + " is no user", Exit::usage);
  if (!may_end({.uid = *uid}))
    throw Error("only root can cancel another user's jobs", "sudo gpuslot cancel --user " + shell_word(name));
  return *uid;
}

/// Removes from `found` every holder and waiter that the targets do not name.
void keep_named(Targets& found, const Inventory& inventory, const Strings& targets) {
  std::set<std::string> ids;
  for (const auto& target : targets) {
    try {
      const Targets named = named_by(found, inventory, target);
      if (named.leases.empty() && named.waiters.empty()) found.unknown.push_back(target);
      for (const Lease& lease : named.leases) require_right_to_cancel(lease.holder, lease.describe(), target);
      for (const Waiter& waiter : named.waiters) require_right_to_cancel(waiter.holder, waiter.describe(), target);
      for (const Lease& lease : named.leases) ids.insert(lease.id);
      for (const Waiter& waiter : named.waiters) ids.insert(waiter.id);
    } catch (const Error& error) {
      if (targets.size() == 1) throw;
      found.errors.emplace_back(error.what());
    }
  }
  std::erase_if(found.leases, [&](const Lease& lease) { return !ids.contains(lease.id); });
  std::erase_if(found.waiters, [&](const Waiter& waiter) { return !ids.contains(waiter.id); });
}

Targets all_targets() {
  // The queue is read first, so that a waiter which gets its lease meanwhile is not missed.
  Targets all{.waiters = read_queue()};
  all.leases = live_leases();
  drop_served(all.waiters, all.leases);
  return all;
}

}  // namespace

Targets find_target(const Inventory& inventory, const std::string& target) {
  return named_by(all_targets(), inventory, target);
}

Targets find_targets(const Inventory& inventory, const CancelChoice& choice) {
  const std::optional<uid_t> user = choice.user ? std::optional(chosen_user(*choice.user)) : std::nullopt;
  Targets found = all_targets();
  if (!choice.targets.empty()) keep_named(found, inventory, choice.targets);
  const auto is_spared = [&](const Holder& holder) {
    return !may_end(holder) || (user && holder.uid != *user) || (choice.name && holder.name != *choice.name) ||
           (choice.targets.empty() && holder.kind == HolderKind::probe);
  };
  std::erase_if(found.waiters, [&](const Waiter& waiter) { return is_spared(waiter.holder); });
  // The process of a `starting` lease is its engine, which may be a service with other containers.
  found.leases = outermost(without(found.leases, [&](const Lease& lease) {
    return choice.waiting || is_spared(lease.holder) ||
           (choice.targets.empty() && lease.holder.kind == HolderKind::starting);
  }));
  return found;
}

}  // namespace gpuslot
