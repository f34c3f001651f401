#include "jobs/run.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>

#include "leases/log.hpp"
#include "sys/command.hpp"
#include "sys/error.hpp"
#include "sys/file.hpp"
#include "sys/paths.hpp"
#include "sys/process.hpp"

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

/// Passes signals on, and reaps orphans, until the command ends. Returns its status.
int supervise(pid_t command, const sigset_t& signals) {
  while (true) {
    siginfo_t info{};
    const int number = sigwaitinfo(&signals, &info);
    // The terminal sends Ctrl-C to the whole process group, so the command has it already.
    const bool has_it = info.si_code == SI_KERNEL && number != SIGHUP && getpgid(command) == getpgrp();
    if (number > 0 && number != SIGCHLD && !has_it) kill(command, number);
    int status = 0;
    for (pid_t ended = 0; (ended = waitpid(-1, &status, WNOHANG)) > 0;) {
      if (ended == command) return status;
    }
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
  // A container's monitor detaches itself. As our child, it still shows the prestart hook whose job it is.
  check(prctl(PR_SET_CHILD_SUBREAPER, 1), "prctl");
  PendingCommand child(command);
  std::signal(SIGCHLD, SIG_DFL);
  Job job = start_job(options, name_of(command[0]), {identify(child.pid()), identify(getpid())});
  const sigset_t signals = block_signals();
  child.start(job.gpus.variables);
  job.held.sleeper = Sleeper();
  const int status = supervise(child.pid(), signals);
  // Logged even if its file was lost: nobody else ends a lease whose process is alive.
  unlink(fmt::format("{}/{}", paths::leases, job.held.lease.file).c_str());
  record_release(job.held.lease);
  return exit_as(status);
}

}  // namespace gpuslot
