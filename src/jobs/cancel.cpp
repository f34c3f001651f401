#include <poll.h>

#include "inventory/store.hpp"
#include "jobs/cancel_foreign.hpp"
#include "jobs/cancel_targets.hpp"
#include "leases/job_search.hpp"
#include "leases/log.hpp"
#include "monitor/termination.hpp"
#include "sys/command.hpp"
#include "sys/error.hpp"
#include "sys/json_fields.hpp"
#include "sys/lists.hpp"
#include "sys/users.hpp"

namespace gpuslot {
namespace {

using Reporter = std::function<void(const std::string&)>;

bool signal_waiter(const Waiter& waiter, int number) {
  const auto process = process_of_user(waiter.holder.processes.main, waiter.holder.uid);
  if (process) process->signal(number);
  return process.has_value();
}

/// The last goes first, or it could start in the place of an earlier one.
void end_waiters(const Table& table, Targets& found, const std::string& why, const Reporter& report) {
  for (const Waiter& waiter : std::vector(found.waiters.rbegin(), found.waiters.rend())) {
    if (table.remove(waiter.entry)) record(waiter_event("cancelled", waiter, why));
    signal_waiter(waiter, SIGTERM);
    signal_waiter(waiter, SIGCONT);
  }
  const Duration start = uptime();
  for (const Waiter& waiter : found.waiters) {
    const auto is_there = [&] { return signal_waiter(waiter, uptime() < start + time_to_end ? 0 : SIGKILL); };
    while (is_there() && uptime() < start + time_to_end + time_to_die) poll(nullptr, 0, 5);
    is_there()
        ? found.errors.push_back(waiter.holder.describe() + " has not ended. See: gpuslot status")
        : report(fmt::format("{} of {} has left the queue", waiter.holder.describe(), user_name(waiter.holder.uid)));
  }
  // One may have been served just then.
  std::ranges::copy_if(table.read().leases, std::back_inserter(found.leases), [&](const Lease& lease) {
    return std::ranges::any_of(found.waiters, [&](const Waiter& waiter) {
      return lease.id == waiter.id && lease.holder.uid == waiter.holder.uid;
    });
  });
}

/// Each may take ten seconds, so they are ended side by side. A job that we are a part of ends our children, so it is
/// last.
void end_holders(Targets& found, const std::string& why, const Reporter& report) {
  std::stable_partition(found.leases.begin(), found.leases.end(),
                        [](const Lease& lease) { return !runs_under(lease, getpid()); });
  std::vector<Forked> children;
  for (const Lease& lease : found.leases) {
    if (found.leases.size() == 1 || runs_under(lease, getpid())) break;
    children.push_back(
        fork_child([&](const Channel& parent) { return terminate_holder(lease, why), parent.send(true), 0; }));
  }
  for (std::size_t index = 0; index < found.leases.size(); ++index) {
    const Lease& lease = found.leases[index];
    try {
      if (index >= children.size() || !children[index].channel.receive()) terminate_holder(lease, why);
      report(fmt::format("{} of {} no longer holds {}", lease.describe(), user_name(lease.holder.uid),
                         join(lease.held.slots, ", ")));
    } catch (const Error& error) {
      found.errors.emplace_back(error.what());
    }
  }
}

std::string end_stranger(const Inventory& inventory, const std::string& target) {
  const auto pid = parse_number<pid_t>(target);
  if (const auto ended = pid ? cancel_foreign_process(inventory, *pid) : std::nullopt) return *ended;
  throw Error(fmt::format("{} is no slot, and no id, container or pid of a holder or waiter{}. See: gpuslot status",
                          quote(target), pid ? ", nor is it seen to use a GPU with no lease" : ""));
}

}  // namespace

void cancel(const CancelChoice& choice, const Reporter& report) {
  const bool is_narrowed = choice.waiting || choice.name || choice.user;
  if (choice.targets.empty() && !choice.all && !is_narrowed)
    throw Error("cancel needs an id from gpuslot status, or --all, --waiting, --name or --user", Exit::usage);
  const Table table(Table::Access::read);
  const Inventory inventory = load_inventory();
  Targets found = find_targets(table, inventory, choice);
  if (found.leases.empty() && found.waiters.empty() && found.unknown.empty() && found.errors.empty())
    return report("nothing to cancel");
  const std::string why = "by " + user_name(geteuid());
  end_waiters(table, found, why, report);
  for (const auto& target : found.unknown) {
    try {
      if (is_narrowed) throw Error(quote(target) + " is no holder or waiter. See: gpuslot status");
      report(end_stranger(inventory, target));
    } catch (const Error& error) {
      if (choice.targets.size() == 1) throw;
      found.errors.emplace_back(error.what());
    }
  }
  end_holders(found, why, report);
  if (!found.errors.empty()) throw Error(join(found.errors, "; "));
}

}  // namespace gpuslot
