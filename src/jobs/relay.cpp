#include "jobs/relay.hpp"

#include <poll.h>
#include <sys/prctl.h>

#include "sys/clock.hpp"
#include "sys/command.hpp"
#include "sys/error.hpp"
#include "sys/file.hpp"
#include "sys/lists.hpp"

namespace gpuslot {
namespace {

/// How long `run` keeps its caller's descriptors. A command that ends sooner saves the cost of searching for them.
constexpr Duration time_to_keep_descriptors(50);
constexpr int milliseconds_between_wakers_looks = 100;

Fd catch_every_signal() {
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_BLOCK, &all, nullptr);
  return Fd(check(signalfd(-1, &all, SFD_CLOEXEC | SFD_NONBLOCK), "signalfd"));
}

/// Closes the descriptors that `run` has inherited, except standard error, so that the other end of a pipe notices when
/// the command closes its copy. gpuslot's own descriptors are all close-on-exec, which tells them apart.
void close_callers_descriptors() {
  const Fd nothing = open_path("/dev/null", O_RDWR);
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO}) check(dup2(nothing.get(), stream), "dup2");
  for (const auto& name : list_directory("/proc/self/fd")) {
    const int number = parse_number<int>(name).value_or(0);
    if (number > STDERR_FILENO && fcntl(number, F_GETFD) == 0) close(number);
  }
}

/// Runs in a child of `run`, and continues `run` once the command is no longer stopped. A stopped process does not
/// learn that its child has been continued or killed.
int wake_parent_with_command(pid_t parent, pid_t command) {
  setpgid(0, 0);  // a signal that stops the parent's group must not stop this process
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  while (getppid() == parent) {
    poll(nullptr, 0, milliseconds_between_wakers_looks);
    if (!is_stopped(command)) kill(parent, SIGCONT);
  }
  return 0;
}

bool is_pending(int signal) {
  sigset_t pending;
  sigpending(&pending);
  return sigismember(&pending, signal) == 1;
}

}  // namespace

Relay::Relay(const Process& command, SignalWitness& witness, bool keeps_descriptors)
    : command_(command),
      witness_(witness),
      signals_(catch_every_signal()),
      start_(uptime()),
      is_group_leader_(getpgrp() == getpid()),
      next_look_(start_),
      has_descriptors_to_close_(!keeps_descriptors) {
  if (is_group_leader_) terminal_ = Fd(open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC));
}

void Relay::pass_signals_on() {
  constexpr std::array ending_signals{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM};
  for (signalfd_siginfo info{}; read(signals_.get(), &info, sizeof info) > 0;) {
    const auto sender = static_cast<pid_t>(info.ssi_pid);
    // The kernel names this process as the sender of a SIGPIPE that its own write has caused.
    const bool is_our_own = sender == getpid() || (sender != 0 && sender == waker_);
    if (info.ssi_signo == SIGCHLD || is_our_own) continue;
    was_asked_to_end_ = was_asked_to_end_ || contains(ending_signals, static_cast<int>(info.ssi_signo));
    was_told_to_terminate_ = was_told_to_terminate_ || info.ssi_signo == SIGTERM;
    if (has_command_) pass_on(info);
  }
}

void Relay::pass_on(const signalfd_siginfo& signal) {
  const int number = static_cast<int>(signal.ssi_signo);
  const bool was_for_the_group = witness_.has_seen(signal);
  if (was_for_the_group && getpgid(command_.pid) == getpgrp()) return;
  const bool is_call_for_terminal = signal.ssi_code == SI_KERNEL && (number == SIGTTIN || number == SIGTTOU);
  if (is_call_for_terminal && take_terminal_back()) {
    is_terminal_needed_here_ = true;
    kill(0, SIGCONT);
    return;
  }
  if (number == SIGCONT) lend_terminal();
  if (was_for_the_group && leads_in_our_place()) {
    kill(-command_.pid, number);
  } else {
    command_.signal(number);
  }
}

bool Relay::leads_in_our_place() const { return is_group_leader_ && getpgid(command_.pid) == command_.pid; }

// A shell makes each command the leader of a group, and gives that group the terminal. So for a program such as
// timeout(1), setpgid(0, 0) normally changes nothing. Under `run`, that call puts the program in the background.
bool Relay::lend_terminal() {
  if (!terminal_ || is_terminal_needed_here_ || !leads_in_our_place()) return false;
  if (tcgetpgrp(terminal_.get()) != getpgrp()) return false;
  return tcsetpgrp(terminal_.get(), command_.pid) == 0;
}

bool Relay::take_terminal_back() {
  if (!terminal_ || tcgetpgrp(terminal_.get()) != command_.pid) return false;
  return tcsetpgrp(terminal_.get(), getpgrp()) == 0;
}

void Relay::stop_with_command(int signal) {
  // Ctrl-Z has missed the rest of a pipeline if the command's group had the terminal.
  const bool had_terminal = take_terminal_back();
  const auto start_waker = [&, parent = getpid()] {
    return fork_child([&](const Channel& /*parent*/) { return wake_parent_with_command(parent, command_.pid); }).pid;
  };
  waker_ = attempt("watch the stopped command", start_waker).value_or(0);
  const sigset_t only = signal_set({signal});
  std::signal(signal, SIG_DFL);
  // To stop now would throw away a SIGCONT that has come already.
  if (!is_pending(SIGCONT)) kill(had_terminal ? 0 : getpid(), signal);
  sigprocmask(SIG_UNBLOCK, &only, nullptr);
  sigprocmask(SIG_BLOCK, &only, nullptr);
  if (waker_ != 0) {
    kill(waker_, SIGKILL);
    wait_for(waker_);
  }
  // The kernel does not let Ctrl-Z stop a group that no shell could continue. Without `run`, the command would have
  // been in this group and would not have stopped either, so it is continued.
  if (signal == SIGTSTP && !is_pending(SIGCONT) && leads_in_our_place()) {
    lend_terminal();
    kill(-command_.pid, SIGCONT);
  }
}

void Relay::look() {
  const Duration now = uptime();
  if (!next_look_ || now < *next_look_) return;
  next_look_.reset();
  if (has_descriptors_to_close_ && now >= start_ + time_to_keep_descriptors) {
    has_descriptors_to_close_ = false;
    attempt("close the caller's descriptors", close_callers_descriptors);
  }
  if (has_descriptors_to_close_) next_look_ = start_ + time_to_keep_descriptors;
  if (!terminal_) return;
  // A process of the command's may have been stopped for reading from the background.
  if (lend_terminal()) kill(-command_.pid, SIGCONT);
  // No event tells that a process has changed its group. Most processes do so at their start, so the looks begin often
  // and grow rarer.
  next_look_ = now + std::clamp<Duration>((now - start_) / 4, Duration(2), std::chrono::seconds(1));
}

void Relay::note_end_of_command() {
  has_command_ = false;
  next_look_.reset();
  take_terminal_back();
  witness_.dismiss();
}

}  // namespace gpuslot
