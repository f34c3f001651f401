#include "service/holders.hpp"

#include <grp.h>
#include <poll.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "confine/cgroup.hpp"
#include "confine/membership.hpp"
#include "confine/processes.hpp"
#include "inventory/host_variables.hpp"
#include "leases/table.hpp"
#include "policy/tree.hpp"
#include "sys/channel.hpp"
#include "sys/lists.hpp"
#include "sys/users.hpp"

namespace gpuslot {
namespace {

constexpr std::size_t most_named_processes = 3;
/// The limit on the processes outside its cgroup that a lease remembers. Any others are found by descent from those.
constexpr std::size_t most_strays = 2048;

/// Stops sparing the processes that have one of these GPU files open. No helper of podman's opens a GPU, so such a
/// process is the user's own program, whatever it looks like.
void stop_sparing_users_of(const Strings& files, ProcessSet& found) {
  for (Process& process : std::exchange(found.spared, {})) {
    auto& list = has_descriptor(process.pid, files) == true ? found.processes : found.spared;
    list.push_back(std::move(process));
  }
}

Remains remains_in(const ProcessSet& found, const Lease& lease) {
  Remains remains{.count = found.processes.size(), .may_use_gpu = found.is_unsettled};
  for (const Process& process : found.processes) {
    if (remains.names.size() < most_named_processes) remains.names.push_back(describe_process(process));
  }
  for (const auto* list : {&found.processes, &found.spared}) {
    for (const Process& process : *list) {
      if (remains.strays.size() == most_strays || process.pid == lease.holder.processes.main.pid ||
          is_in_cgroup(process.pid, lease.cgroup))
        continue;
      try {
        remains.strays.push_back(identify(process));
      } catch (const Error&) {
        remains.may_use_gpu = true;  // the process has just ended, and may have forked first
      }
    }
  }
  return remains;
}

bool encloses_a_lease(const Lease& job) {
  const Leases leases = live_leases();
  return std::ranges::any_of(leases, [&](const Lease& other) {
    const ProcessId& main = other.holder.processes.main;
    return !other.is_verdict() && is_inside(other, job, leases) &&
           (is_in_cgroup(main.pid, job.cgroup) || !is_alive(main));
  });
}

/// Writes a line to a process's standard error, and returns an exit code. It writes through a copy of the process's own
/// descriptor, which allows no more than the holder could do itself.
int write_to_stderr_of(const Process& process, const std::string& line) {
  setsid();  // a terminal may stop a process of its session that writes from the background
  const Fd file(syscall(SYS_pidfd_getfd, process.pidfd.get(), STDERR_FILENO, 0));
  // Some files, as in /proc, check the rights of the process that writes, so root's rights are dropped first.
  constexpr uid_t nobody = 65534;
  if (is_real_root() &&
      (setgroups(0, nullptr) < 0 || setresgid(nobody, nobody, nobody) < 0 || setresuid(nobody, nobody, nobody) < 0))
    return 1;
  pollfd entry{file.get(), POLLOUT, 0};
  return poll(&entry, 1, 0) > 0 && write(file.get(), line.data(), line.size()) > 0 ? 0 : 1;
}

}  // namespace

Remains inspect_leftovers(const Inventory& inventory, const Lease& lease) {
  ProcessSet found(Scope::leftovers);
  found.add(lease);
  found.add_orphans(lease);
  const Strings files = files_of_gpus(inventory, inventory.find(lease.held.gpus));
  stop_sparing_users_of(files, found);
  Remains remains = remains_in(found, lease);
  // A process that is exiting shows no descriptors, though a driver may still be at work on them.
  const auto shows_it = [&](const Process& each) {
    return has_descriptor(each.pid, files) != false || is_ending(each.pid);
  };
  const auto has_it_mapped = [&](const Process& each) { return has_open(each.pid, files) != false; };
  remains.may_use_gpu = remains.may_use_gpu || std::ranges::any_of(found.processes, shows_it) ||
                        std::ranges::any_of(found.processes, has_it_mapped);
  remains.encloses_a_lease = is_populated(cgroup_of(lease)) && encloses_a_lease(lease);
  return remains;
}

Remains signal_holder(const Inventory& inventory, const action::Signal& order) {
  using enum action::Signal::Kind;
  const Lease& lease = order.lease;
  const Termination& termination = lease.termination.value();
  // The service itself tells `run` why its job is being ended.
  if (order.kind == term && !lease.is_run() && !termination.why.empty()) tell_holder(lease, termination.why);

  ProcessSet found(termination.spares_containers ? Scope::unattached : Scope::everything);
  found.add(lease);
  found.add_orphans(lease);
  for (const Lease& inner : order.inside) found.add(inner);
  stop_sparing_users_of(files_of_gpus(inventory, inventory.find(lease.held.gpus)), found);
  Remains remains = remains_in(found, lease);
  if (order.kind == none) return remains;

  Leases all = order.inside;
  all.insert(all.begin(), lease);
  const std::string cgroup = cgroup_of(lease);
  const auto may_signal = [&](pid_t pid) {
    if (termination.by == 0U || is_in_cgroup(pid, cgroup) || is_process_of(pid, lease.holder.uid)) return true;
    return std::ranges::any_of(order.inside, [&](const Lease& inner) {
      return is_process_of(pid, inner.holder.uid) && tie_between(inner, Candidate(pid)) >= Tie::variable;
    });
  };
  std::set<pid_t> callers;
  for (const Lease& each : all) {
    const auto caller = each.is_run() ? process_of_user(*each.holder.processes.caller, each.holder.uid) : std::nullopt;
    if (!caller) continue;
    callers.insert(caller->pid);
    if (order.kind == term) caller->signal(SIGCONT);
  }
  // cgroup.kill also reaches a process that forks faster than the search can follow. It needs Linux 5.14.
  if (order.kind == kill && found.spared.empty() && !cgroup.empty()) write_to_cgroup(cgroup, "cgroup.kill", "1");
  for (const Process& process : found.processes) {
    // A nested `run` would pass SIGTERM on, so that its command got it twice. That `run` ends when its command does.
    if (!may_signal(process.pid) || (order.kind == term && callers.contains(process.pid))) continue;
    process.signal(order.kind == kill ? SIGKILL : SIGTERM);
    if (order.kind == term) process.signal(SIGCONT);
  }
  return remains;
}

// A child does the writing, since the holder decides what its standard error is, and even closing a file can hang.
void tell_holder(const Lease& lease, const std::string& message) {
  ProcessSet found(Scope::leftovers);
  found.add(lease);
  const auto first = std::ranges::find_if(
      found.processes, [&](const Process& each) { return is_process_of(each.pid, lease.holder.uid); });
  if (first == found.processes.end()) return;
  const std::string line = fmt::format("gpuslot: {}\n", printable(with_user_names(message)));
  const Forked child = fork_child([&](const Channel& /*parent*/) { return write_to_stderr_of(*first, line); });
  const Process writer{child.pid, open_pidfd(child.pid)};
  pollfd entry{writer.pidfd.get(), POLLIN, 0};
  if (poll(&entry, 1, 500) <= 0) writer.signal(SIGKILL);
  waitpid(child.pid, nullptr, WNOHANG);
}

}  // namespace gpuslot
