#include "monitor/termination.hpp"

#include <poll.h>
#include <sys/resource.h>

#include "confine/cgroup.hpp"
#include "faults/slot_probe.hpp"
#include "inventory/store.hpp"
#include "leases/job_search.hpp"
#include "leases/log.hpp"
#include "leases/table.hpp"
#include "monitor/end.hpp"
#include "monitor/tell.hpp"
#include "policy/tree.hpp"
#include "sys/lists.hpp"
#include "sys/warn.hpp"

namespace gpuslot {
namespace {

/// The lease, in whatever file it is by now, and those inside it.
Leases with_nested(const Lease& lease) {
  const Leases live = live_leases();
  return without(live,
                 [&](const Lease& other) { return !is_same_lease(other, lease) && !is_inside(other, lease, live); });
}

std::optional<Process> monitor_of(const Lease& lease) {
  const auto& monitor = lease.holder.processes.monitor;
  return monitor && monitor->pid != getpid() ? process_of_user(*monitor, lease.holder.uid) : std::nullopt;
}

}  // namespace

Termination::Termination(Lease lease, Scope scope, bool sends_term)
    : lease_(std::move(lease)), scope_(scope), sends_term_(sends_term), found_(scope), start_(uptime()) {
  rlimit descriptors{};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  descriptors.rlim_cur = descriptors.rlim_max;
  setrlimit(RLIMIT_NOFILE, &descriptors);
}

bool Termination::step() {
  found_.refresh();
  // Only those that are there at first get SIGTERM: what they start to tidy up has the rest of the ten seconds.
  const bool is_first = found_.processes.empty();
  found_.add(lease_);
  for (const Lease& each : scope_ == Scope::everything ? with_nested(lease_) : Leases{}) found_.add(each);
  const bool kills = uptime() >= start_ + time_to_end;
  // This also gets a process that forks faster than we can look, and one of root's under sudo. It needs Linux 5.14.
  if (kills && !found_.has_spared && !lease_.cgroup.empty()) write_to_cgroup(lease_.cgroup, "cgroup.kill", "1");
  for (const Process& process : found_.processes) {
    if (kills) process.signal(SIGKILL);
    if (!is_first || !sends_term_) continue;
    process.signal(SIGTERM);
    process.signal(SIGCONT);
  }
  return !found_.processes.empty() || found_.is_unsettled;
}

bool Termination::is_overdue() const { return uptime() >= start_ + time_to_end + time_to_die; }

std::string ended_at_time_limit(const Lease& lease) {
  return "the job was ended at its time limit of " + format_duration(lease.ends.value_or(uptime()) - lease.since);
}

void record_termination(const Lease& lease, const std::string& why) {
  Event event = lease_event("cancelled", lease);
  event.message = why;
  record(event);
}

bool drop_if_false(const Lease& lease) {
  const auto is_owners = [&](const ProcessId& id) { return process_of_user(id, lease.holder.uid).has_value(); };
  const Processes& named = lease.holder.processes;
  // The command of `run` may have become root's through sudo. In another pid namespace nothing can be told.
  const std::vector<ProcessId> holding =
      lease.is_run() || !is_alive(named.main) ? named.all() : std::vector{named.main};
  if (std::ranges::none_of(holding, is_surely_alive) || std::ranges::any_of(holding, is_owners) ||
      is_populated(lease.cgroup))
    return false;
  dismiss_monitor(lease);
  return end_lease({}, lease, {.message = "its processes are not its owner's, and were left alone"}).has_value();
}

void dismiss_monitor(const Lease& lease) {
  if (const auto monitor = monitor_of(lease)) monitor->signal(SIGKILL);
}

void terminate_holder(const Lease& lease, const std::string& why) {
  if (lease.damaged)
    throw Error(
        fmt::format("{} is not known for sure to be process {}'s", lease.describe(), lease.holder.processes.main.pid),
        "sudo gpuslot setup, or look at that process and kill it");
  record_termination(lease, why);
  // `run` hears it from its monitor.
  if (!lease.is_run())
    tell_holder(lease, why == time_is_up ? ended_at_time_limit(lease) : "the job was cancelled " + why);
  for (const Lease& each : with_nested(lease)) {
    for (const ProcessId& id : each.is_verdict() ? std::vector<ProcessId>{} : each.holder.processes.supervisors()) {
      if (const auto supervisor = process_of_user(id, each.holder.uid)) supervisor->signal(SIGCONT);
    }
    if (const auto monitor = monitor_of(each)) monitor->notify(termination_notice);
  }
  const Inventory inventory = attempt(load_inventory).value_or(Inventory{});
  const Duration deadline = uptime() + time_to_end + time_to_die + time_for_verdict(inventory, lease.held.gpus.size());
  for (Termination termination(lease, Scope::everything); uptime() < deadline; poll(nullptr, 0, 20)) {
    if (termination.step()) {
      if (termination.is_overdue()) break;
      continue;
    }
    Leases left = with_nested(lease);
    end_abandoned(inventory, left);
    // A job that cancels itself cannot end before we do.
    std::erase_if(left, [](const Lease& each) { return drop_if_false(each) || runs_under(each, getpid()); });
    if (left.empty()) return;
  }
  throw Error(lease.describe() +
              " has not ended: a process of its is stuck in the kernel, frozen, out of sight or another user's. See: "
              "gpuslot status");
}

void terminate_overdue_holders() {
  for (const Lease& lease : live_leases()) {
    if (!lease.ends || uptime() < *lease.ends + 2 * time_to_end || !still_holds(lease)) continue;
    warn_on_error([&] { terminate_holder(lease, time_is_up); });
  }
}

}  // namespace gpuslot
