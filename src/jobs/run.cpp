#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include <csignal>

#include "jobs/commands.hpp"
#include "jobs/isolation.hpp"
#include "sys/command.hpp"
#include "sys/file.hpp"
#include "sys/lists.hpp"
#include "sys/process.hpp"
#include "sys/users.hpp"
#include "sys/warn.hpp"

namespace gpuslot {
namespace {

/// Passes signals on to the command, and returns whether there were any.
bool forward_signals(const Fd& signals, const Process& command) {
  bool was_signalled = false;
  for (signalfd_siginfo info{}; read(signals.get(), &info, sizeof info) > 0;) {
    if (info.ssi_signo == SIGCHLD) continue;
    // The terminal sends Ctrl-C to the whole process group, so the command has it already.
    const bool has_it = info.ssi_code == SI_KERNEL && info.ssi_signo != SIGHUP && getpgid(command.pid) == getpgrp();
    if (!has_it) command.signal(static_cast<int>(info.ssi_signo));
    was_signalled = true;
  }
  return was_signalled;
}

/// It is dropped if nobody reads it, as signals must still be passed on. Nor may a terminal stop the job for it.
void pass_warning_on(const std::string& warning) {
  const sigset_t stop = signal_set({SIGTTOU});
  sigset_t before;
  sigprocmask(SIG_BLOCK, &stop, &before);
  if (pollfd entry{STDERR_FILENO, POLLOUT, 0}; poll(&entry, 1, 1000) > 0) warn(warning);
  sigprocmask(SIG_SETMASK, &before, nullptr);
}

struct Outcome {
  CommandEnd end;
  Aftermath aftermath;
};

Outcome supervise(const Monitor& monitor, Job& job) {
  const Lease& lease = job.held.lease;
  const Process command{lease.holder.processes.main.pid, check_liveness(lease.holder.processes.main).pidfd};
  const sigset_t blocked = signal_set({SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGPIPE});
  sigprocmask(SIG_BLOCK, &blocked, nullptr);
  const Fd signals(check(signalfd(-1, &blocked, SFD_CLOEXEC | SFD_NONBLOCK), "signalfd"));
  monitor.start(lease, job.gpus.variables);
  job.held.sleeper = Sleeper();
  std::array<pollfd, 2> entries{{{signals.get(), POLLIN, 0}, {monitor.news().get(), POLLIN, 0}}};
  std::optional<CommandEnd> end;
  for (bool was_signalled = false;; was_signalled = forward_signals(signals, command) || was_signalled) {
    // A probe can take long, and the monitor gets its result without us. So after a signal we wait only a moment for
    // it.
    if (poll(entries.data(), entries.size(), end && was_signalled ? 1000 : -1) == 0) return {*end};
    if (entries[1].revents == 0) continue;
    if (const auto news = end ? std::nullopt : monitor.read_warning_or_end()) {
      if (const auto* warning = std::get_if<std::string>(&*news)) {
        pass_warning_on(*warning);
      } else {
        end = std::get<CommandEnd>(*news);
      }
      continue;
    }
    const auto aftermath = monitor.read_aftermath();
    if (!aftermath || !aftermath->monitor_stays) wait_for(monitor.pid());
    if (aftermath) return {*end, *aftermath};
    break;
  }
  // The monitor was killed. Its children have become ours, and so has the end of the lease.
  CommandEnd own{.status = SIGKILL};  // unless its status is still to be had
  for (; !end && waitpid(command.pid, &own.status, WNOHANG) == 0; forward_signals(signals, command))
    poll(entries.data(), 1, -1);
  while (waitpid(-1, nullptr, WNOHANG) > 0) continue;
  const int code = end.value_or(own).exit_code();
  const auto verdict = end_lease(job.held.inventory, lease, {work_of(code), code});
  return {end.value_or(own),
          {verdict ? verdict->lines() : Strings{}, verdict && verdict->blames_host(), !verdict,
           mapped(remaining_processes(lease), describe_process)}};
}

void tell_of_leftovers(const Aftermath& aftermath, const Lease& lease) {
  constexpr std::size_t most_named = 3;
  if (!aftermath.is_held || aftermath.leftovers.empty()) return;
  Strings named = aftermath.leftovers;
  if (named.size() > most_named) {
    named.resize(most_named);
    named.push_back(fmt::format("{} more", aftermath.leftovers.size() - most_named));
  }
  const std::string slots = join(lease.held.slots, ", ");
  warn(fmt::format("the job has left {} running, which {}", join(named, ", "),
                   aftermath.is_terminating
                       ? fmt::format("will be ended before {} is free", slots)
                       : fmt::format("will keep {} for ten seconds, or while it has the GPU open{}", slots,
                                     lease.isolation == Isolation::fenced ? ", and can open no GPU after that" : "")));
}

Monitor start(Job& job, const JobOptions& options, const Strings& command) {
  StoredInventory stored = load_stored_inventory();
  std::ignore = Table(Table::Access::change);  // for who is no member, that is the cause to name
  std::optional<JobCgroup> cgroup = cgroup_for(job, stored.inventory, options);
  std::optional<Monitor> monitor;
  Processes processes{.caller = identify(getpid())};
  const auto name_processes = [&](const Inventory& inventory, LeaseRequest& request) {
    if (!monitor) {
      if (cgroup) cgroup->prepare(inventory);
      monitor.emplace(inventory, command, cgroup ? &*cgroup : nullptr,
                      options.is_detached() ? Monitor::Descriptors::standard : Monitor::Descriptors::all);
      std::signal(SIGCHLD, SIG_DFL);
      processes.monitor = identify(monitor->pid());
      processes.main = identify(monitor->command_pid());
    }
    request.holder.processes = processes;
    request.cgroup = cgroup ? cgroup->path() : "";
  };
  job.request.isolation = cgroup ? Isolation::fenced : Isolation::none;
  if (options.is_detached()) {
    // There may be thousands, so each waits as one process with no cgroup. The others start sooner once served.
    job.request.holder.processes = {.main = *processes.caller, .caller = processes.caller};
    take_gpus(job, std::move(stored), options, name_processes);
  } else {
    name_processes(stored.inventory, job.request);
    take_gpus(job, std::move(stored), options);
  }
  Strings notes;
  try {
    if (cgroup) notes = confine(*cgroup, job.held, options.fence);
  } catch (const Error&) {
    if (!is_ending(processes.main.pid)) throw;  // else it was cancelled or killed just now, which is then the job's end
  }
  check_access(job.held, monitor.value());
  begin_job(job, options, notes);
  return std::move(monitor.value());
}

/// A shell stops its loop only if the command itself died of the interrupt.
int exit_as(int status) {
  if (!WIFSIGNALED(status)) return WEXITSTATUS(status);
  prctl(PR_SET_DUMPABLE, 0);
  std::signal(WTERMSIG(status), SIG_DFL);
  const sigset_t only = signal_set({WTERMSIG(status)});
  sigprocmask(SIG_UNBLOCK, &only, nullptr);
  raise(WTERMSIG(status));
  return 128 + WTERMSIG(status);
}

}  // namespace

int run_job(const JobOptions& options, const Strings& command) {
  if (command.empty()) throw Error("run needs a command, as in: gpuslot run -- rocminfo", Exit::usage);
  // conmon detaches itself. As the monitor's child or ours, it still shows the prestart hook whose job it is.
  check(prctl(PR_SET_CHILD_SUBREAPER, 1), "prctl");
  Job job = new_job(options, basename(command[0]));
  std::optional<Monitor> monitor;
  try {
    monitor = start(job, options, command);
  } catch (const std::exception& error) {
    refuse_job(job, error);
    throw;
  }
  const auto [end, aftermath] = supervise(*monitor, job);
  if (!end.why.empty()) warn(end.why);
  if (end.cancelled_by) warn("the job was cancelled by " + user_name(*end.cancelled_by));
  for (const auto& line : aftermath.verdict) warn(line);
  tell_of_leftovers(aftermath, job.held.lease);
  if (options.fault_code && aftermath.blames_host && end.exit_code() != 0) return *options.fault_code;
  // Since the fork, each page that a destructor touches would cost a fault.
  _exit(end.timed_out ? end.exit_code() : exit_as(end.status));
}

}  // namespace gpuslot
