#include <poll.h>

#include <span>

#include "confine/membership.hpp"
#include "faults/slot_probe.hpp"
#include "inventory/store.hpp"
#include "jobs/cancel_foreign.hpp"
#include "jobs/cancel_targets.hpp"
#include "leases/table.hpp"
#include "policy/tree.hpp"
#include "sys/clock.hpp"
#include "sys/error.hpp"
#include "sys/lists.hpp"
#include "sys/process.hpp"
#include "sys/users.hpp"

namespace gpuslot {
namespace {

using Reporter = std::function<void(const std::string&)>;

/// Asks the service to cancel the targets. The last waiter goes first, or it could start in the place of an earlier
/// waiter. For the same reason, the holders go after all the waiters.
void send_cancellations(const Targets& found, const std::string& reason) {
  constexpr std::size_t most_in_a_request = 500;
  Strings ids = mapped(found.waiters, std::mem_fn(&Waiter::id));
  std::ranges::reverse(ids);
  for (const Lease& lease : found.leases) ids.push_back(lease.id);
  Connection service;
  for (std::span<const std::string> rest(ids); !rest.empty();) {
    const auto batch = rest.first(std::min(rest.size(), most_in_a_request));
    service.call(request::Cancel{{batch.begin(), batch.end()}, reason});
    rest = rest.subspan(batch.size());
  }
}

bool signal_waiter(const Waiter& waiter, int number) {
  const auto process = process_of_user(waiter.holder.processes.main, waiter.holder.uid);
  if (process) process->signal(number);
  return process.has_value();
}

void await_waiters(Targets& found, const Reporter& report) {
  const Duration start = uptime();
  for (const Waiter& waiter : found.waiters) {
    if (auto served = live_lease(waiter.id)) {  // the waiter got its lease just before it was cancelled
      found.leases.push_back(std::move(*served));
      continue;
    }
    // This test also kills the waiter, once its time to end is up.
    const auto is_there = [&] { return signal_waiter(waiter, uptime() < start + time_to_end ? 0 : SIGKILL); };
    while (is_there() && uptime() < start + time_to_end + time_to_die) poll(nullptr, 0, 5);
    if (is_there()) {
      found.errors.push_back(waiter.describe() + " has not ended. See: gpuslot status");
    } else {
      report(fmt::format("{} of {} has left the queue", waiter.describe(), user_name(waiter.holder.uid)));
    }
  }
}

/// Waits for the holder to end, together with its user's leases inside it, which were cancelled with it. Returns false
/// if they have not all ended in time.
bool await_holder(const Inventory& inventory, const Lease& lease, Duration start, const TableWatch& table) {
  // If this process is part of the job, the job cannot end before this process does.
  if (tie_between(lease, Candidate(getpid())) > Tie::unknown) return true;
  const Duration overdue = start + time_to_end + time_to_die;
  for (;; table.wait_until(uptime() + Duration(250))) {
    const Leases leases = live_leases();
    const Leases left = without(leases, [&](const Lease& each) {
      return each.id != lease.id && (each.holder.uid != lease.holder.uid || !is_inside(each, lease, leases));
    });
    if (left.empty()) return true;
    const bool has_processes =
        std::ranges::any_of(left, [](const Lease& each) { return each.termination && !each.termination->is_over; });
    if (uptime() >= overdue + (has_processes ? Duration(0) : time_for_verdict(inventory, lease.held.gpus.size())))
      return false;
  }
}

void await_holders(const Inventory& inventory, Targets& found, const Reporter& report) {
  const TableWatch table;
  const Duration start = uptime();
  for (const Lease& lease : found.leases) {
    if (await_holder(inventory, lease, start, table)) {
      report(fmt::format("{} of {} no longer holds {}", lease.describe(), user_name(lease.holder.uid),
                         join(lease.held.slots, ", ")));
    } else {
      found.errors.push_back(
          lease.describe() +
          " has not ended: a process of its is stuck in the kernel, frozen or another user's. See: gpuslot status");
    }
  }
}

std::string end_process_by_pid(const std::string& target) {
  const auto pid = parse_number<pid_t>(target);
  if (const auto ended = pid ? cancel_foreign_process(*pid) : std::nullopt) return *ended;
  throw Error(fmt::format("{} is no slot, and no id, container or pid of a holder or waiter{}. See: gpuslot status",
                          quote(target), pid ? ", nor is it seen to use a GPU with no lease" : ""));
}

}  // namespace

void cancel(const CancelChoice& choice, const Reporter& report) {
  const bool is_narrowed = choice.waiting || choice.name || choice.user;
  if (choice.targets.empty() && !choice.all && !is_narrowed)
    throw Error("cancel needs an id from gpuslot status, or --all, --waiting, --name or --user", Exit::usage);
  require_short_reason(choice.reason);
  const Inventory inventory = load_inventory();
  Targets found = find_targets(inventory, choice);
  if (found.leases.empty() && found.waiters.empty() && found.unknown.empty() && found.errors.empty()) {
    report("nothing to cancel");
    return;
  }
  send_cancellations(found, choice.reason);
  await_waiters(found, report);
  for (const auto& target : found.unknown) {
    try {
      if (is_narrowed) throw Error(quote(target) + " is no holder or waiter. See: gpuslot status");
      report(end_process_by_pid(target));
    } catch (const Error& error) {
      if (choice.targets.size() == 1) throw;
      found.errors.emplace_back(error.what());
    }
  }
  await_holders(inventory, found, report);
  if (!found.errors.empty()) throw Error(join(found.errors, "; "));
}

}  // namespace gpuslot
