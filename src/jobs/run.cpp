#include "jobs/run.hpp"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include <csignal>

#include "inventory/access.hpp"
#include "jobs/keeper.hpp"
#include "monitor/processes.hpp"
#include "schedulers/allocation.hpp"
#include "sys/error.hpp"
#include "sys/file.hpp"
#include "sys/process.hpp"
#include "sys/warn.hpp"

namespace gpuslot {
namespace {

sigset_t block_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGPIPE}) {
    sigaddset(&signals, number);
  }
  sigprocmask(SIG_BLOCK, &signals, nullptr);
  return signals;
}

struct Outcome {
  CommandEnd end;
  Verdict verdict;
};

/// A probe can take long, and the keeper gets its result without us. So after a signal we wait only a moment for it.
Outcome await_verdict(Keeper& keeper, const CommandEnd& end, const Fd& signals, bool was_signalled) {
  std::array<pollfd, 2> entries{{{keeper.news().get(), POLLIN, 0}, {signals.get(), POLLIN, 0}}};
  while (end.verdict_follows && entries[0].revents == 0) {
    if (poll(entries.data(), entries.size(), was_signalled ? 1000 : -1) == 0) return {end};
    for (signalfd_siginfo info{}; read(signals.get(), &info, sizeof info) > 0;)
      was_signalled = was_signalled || info.ssi_signo != SIGCHLD;
  }
  Outcome outcome{end, end.verdict_follows ? keeper.read_verdict() : Verdict{}};
  if (!end.has_leftovers) wait_for(keeper.pid());
  return outcome;
}

/// Passes signals on until the command ends. If the keeper is killed, its children become ours, and so does its job.
Outcome supervise(Keeper& keeper, Job& job, const sigset_t& signals) {
  const ProcessId& id = job.held.lease.holder.processes.front();
  const Process command{id.pid, check_liveness(id).pidfd};
  const Fd received(check(signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK), "signalfd"));
  keeper.start(job);
  job.held.sleeper = Sleeper();
  std::array<pollfd, 2> entries{{{received.get(), POLLIN, 0}, {keeper.news().get(), POLLIN, 0}}};
  bool keeper_lives = true;
  bool was_signalled = false;
  while (true) {
    poll(entries.data(), entries.size(), -1);
    for (signalfd_siginfo info{}; read(received.get(), &info, sizeof info) > 0;) {
      // The terminal sends Ctrl-C to the whole process group, so the command has it already.
      const bool has_it = info.ssi_code == SI_KERNEL && info.ssi_signo != SIGHUP && getpgid(command.pid) == getpgrp();
      if (info.ssi_signo != SIGCHLD && !has_it) command.signal(static_cast<int>(info.ssi_signo));
      was_signalled = was_signalled || info.ssi_signo != SIGCHLD;
    }
    if (keeper_lives && entries[1].revents != 0) {
      if (const auto end = keeper.read_end()) return await_verdict(keeper, *end, received, was_signalled);
      wait_for(keeper.pid());
      keeper_lives = false;
      entries[1].fd = -1;
    }
    CommandEnd end{.status = SIGKILL};  // unless its status is still to be had
    if (keeper_lives || waitpid(command.pid, &end.status, WNOHANG) == 0) continue;
    const bool examines = needs_verdict(job.held.inventory, job.held.lease, exit_code_of(end));
    Outcome outcome{end, examines ? verdict_after(job.held.lease, exit_code_of(end)) : Verdict{}};
    finish_job(job.held.lease, end);
    return outcome;
  }
}

/// A shell stops its loop only if the command itself died of the interrupt.
int exit_as(int status) {
  if (!WIFSIGNALED(status)) return WEXITSTATUS(status);
  prctl(PR_SET_DUMPABLE, 0);
  std::signal(WTERMSIG(status), SIG_DFL);
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, WTERMSIG(status));
  sigprocmask(SIG_UNBLOCK, &only, nullptr);
  raise(WTERMSIG(status));
  return 128 + WTERMSIG(status);
}

}  // namespace

int run_job(const JobOptions& options, const Strings& command) {
  if (command.empty()) throw Error("run needs a command, as in: gpuslot run -- rocminfo", Exit::usage);
  // A container's monitor detaches itself. As the keeper's child or ours, it still shows the prestart hook whose job it
  // is.
  check(prctl(PR_SET_CHILD_SUBREAPER, 1), "prctl");
  std::optional<JobCgroup> cgroup;
  std::optional<Keeper> keeper;
  const auto begin = [&](const Inventory& inventory, LeaseRequest& request) {
    request.fenced = options.fence || inventory.settings.jobs.fenced;
    if (request.fenced)
      cgroup.emplace(inventory, request.id, is_in_a_jobs_cgroup() || is_in_a_schedulers_job(lineage(getpid())));
    keeper.emplace(command, inventory, cgroup ? &*cgroup : nullptr);
    std::signal(SIGCHLD, SIG_DFL);
    const std::vector<ProcessId> supervisors{identify(keeper->pid()), identify(getpid())};
    request.holder.processes = {identify(keeper->command_pid()), supervisors[0], supervisors[1]};
  };
  const auto confine = [&](Job& job) {
    if (!cgroup) return;
    const pid_t pid = job.held.lease.holder.processes.front().pid;
    try {
      cgroup->confine(pid, job.held.inventory, job.held.gpus);
    } catch (const Error&) {
      if (!is_ending(pid)) throw;  // else it was cancelled or killed just now, which is then the job's end
    }
    job.gpus.variables = variables(as_fenced(job.held.inventory), job.held.gpus, Reach::fenced);
  };
  Job job = start_job(options, basename(command[0]), {begin, confine});
  const sigset_t signals = block_signals();
  const Outcome outcome = supervise(*keeper, job, signals);
  const CommandEnd& end = outcome.end;
  if (end.timed_out)
    warn(fmt::format("the job was ended at its time limit of {}",
                     format_duration(job.held.lease.ends.value() - job.held.lease.since)));
  for (const auto& line : outcome.verdict.lines()) warn(line);
  if (options.fault_code && outcome.verdict.is_faulty() && exit_code_of(end) != 0) return *options.fault_code;
  // Since the fork, each page that a destructor touches would cost a fault.
  _exit(end.timed_out ? exit_code_of(end) : exit_as(end.status));
}

}  // namespace gpuslot
