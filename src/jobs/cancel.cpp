#include <poll.h>

#include "inventory/store.hpp"
#include "jobs/cancel_foreign.hpp"
#include "jobs/commands.hpp"
#include "leases/log.hpp"
#include "leases/table.hpp"
#include "leases/trust.hpp"
#include "monitor/termination.hpp"
#include "policy/tree.hpp"
#include "sys/error.hpp"
#include "sys/lists.hpp"
#include "sys/users.hpp"

namespace gpuslot {
namespace {

constexpr std::size_t shortest_prefix = 6;

struct Targets {
  Leases leases;
  std::vector<Waiter> waiters;
};

bool is_named(const std::string& id, const Holder& holder, const std::string& target) {
  const bool is_prefix =
      target.size() >= shortest_prefix && (id.starts_with(target) || holder.container.starts_with(target));
  const bool is_container = !holder.container.empty() && holder.name == target;
  const auto has_pid = [&](const ProcessId& process) {
    return process.pid == parse_number<pid_t>(target) && is_same_process(process, process.pid);
  };
  return is_prefix || is_container || std::ranges::any_of(holder.processes.all(), has_pid);
}

/// Those that are inside none of the others. What is inside a job ends with it.
Leases outermost(const Leases& named) {
  return without(named, [&](const Lease& lease) {
    return std::ranges::any_of(
        named, [&](const Lease& job) { return is_inside(lease, job, named) && !is_inside(job, lease, named); });
  });
}

/// None if it names no slot, holder or waiter.
Targets find_targets(const Table& table, const Inventory& inventory, const std::string& target) {
  const TableContents contents = table.read();
  Targets found{contents.leases};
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
  found.waiters = table.read_queue(contents);
  std::erase_if(found.leases, [&](const Lease& lease) { return !is_named(lease.id, lease.holder, target); });
  std::erase_if(found.waiters, [&](const Waiter& waiter) { return !is_named(waiter.id, waiter.holder, target); });
  const std::size_t count = found.leases.size() + found.waiters.size();
  if (count > 1)
    throw Error(fmt::format("{} names {} holders or waiters", quote(target), count), "give an id from: gpuslot status",
                Exit::usage);
  return found;
}

void require_right(const Holder& holder, const std::string& who, const std::string& target) {
  if (!may_end(holder))
    throw Error(fmt::format("{} belongs to {}", who, user_name(holder.uid)),
                "sudo gpuslot cancel " + shell_word(target));
}

void end_waiter(const Table& table, const Waiter& waiter, const std::string& why) {
  Event event = holder_event("cancelled", waiter.holder, waiter.needs.requests);
  event.id = waiter.id;
  event.message = why;
  record(event);
  // As a job of its own, since the process that waits for a container is a hook, and not that container's engine.
  for (Termination termination({.holder = {.uid = waiter.holder.uid, .processes = {waiter.holder.processes.main}}},
                               Scope::leftovers);
       termination.step(); poll(nullptr, 0, 20)) {
    if (termination.is_overdue()) throw Error(waiter.holder.describe() + " has not ended. See: gpuslot status");
  }
  table.remove(waiter.entry.file);
}

}  // namespace

void cancel(const std::string& target, const std::function<void(const std::string&)>& report) {
  const Table table(Table::Access::read);
  const Inventory inventory = load_inventory();
  Targets found = find_targets(table, inventory, target);
  if (found.leases.empty() && found.waiters.empty()) {
    const auto pid = parse_number<pid_t>(target);
    if (const auto ended = pid ? cancel_foreign_process(inventory, *pid) : std::nullopt) return report(*ended);
    throw Error(fmt::format("{} is no slot, and no id, container or pid of a holder or waiter{}. See: gpuslot status",
                            quote(target), pid ? ", nor is it seen to use a GPU with no lease" : ""));
  }
  for (const Lease& lease : found.leases) require_right(lease.holder, lease.describe(), target);
  const std::string why = "by " + user_name(geteuid());
  for (const Waiter& waiter : found.waiters) {
    require_right(waiter.holder, waiter.holder.describe(), target);
    end_waiter(table, waiter, why);
    report(fmt::format("{} of {} has left the queue", waiter.holder.describe(), user_name(waiter.holder.uid)));
    // It may have been served just then.
    std::ranges::copy_if(table.read().leases, std::back_inserter(found.leases), [&](const Lease& lease) {
      return lease.id == waiter.id && lease.holder.uid == waiter.holder.uid;
    });
  }
  Strings left;
  for (const Lease& lease : found.leases) {
    try {
      terminate_holder(lease, why);
      report(fmt::format("{} of {} no longer holds {}", lease.describe(), user_name(lease.holder.uid),
                         join(lease.held.slots, ", ")));
    } catch (const Error& error) {
      left.emplace_back(error.what());
    }
  }
  if (!left.empty()) throw Error(join(left, "; "));
}

}  // namespace gpuslot
