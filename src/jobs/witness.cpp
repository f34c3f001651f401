#include "jobs/witness.hpp"

#include <poll.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstring>

#include "sys/clock.hpp"
#include "sys/command.hpp"
#include "sys/error.hpp"
#include "sys/installed.hpp"
#include "sys/local_socket.hpp"
#include "sys/process.hpp"

namespace gpuslot {
namespace {

/// How long the witness waits before it starts its program. A command that ends sooner saves the cost of that start.
constexpr int milliseconds_before_witness_starts = 50;
/// systemd and pkill signal one process after another, so the witness may get its signal a little later than `run`.
constexpr Duration time_for_the_same_signal(20);
constexpr Duration time_for_witness_to_answer = std::chrono::seconds(1);
/// How long a report is kept. If `run` has had no matching signal by then, only the job's processes got the signal.
constexpr Duration time_to_remember_a_signal = std::chrono::seconds(1);

struct WitnessStart {
  const char* program;
  int socket;
  int command;
};

/// Runs in the new witness process, and starts its program. The process shares the memory of the command's process,
/// which saves a fork, and so it makes nothing but system calls. Its signals are blocked, and stay pending until the
/// program reads them.
int become_witness(void* argument) {
  const WitnessStart start = *static_cast<const WitnessStart*>(argument);
  prctl(PR_SET_NAME, witness_name);
  dup2(start.socket, STDIN_FILENO);
  dup2(start.command, STDOUT_FILENO);
  close_range(STDERR_FILENO, UINT_MAX, 0);
  std::array<pollfd, 2> entries{{{STDIN_FILENO, POLLIN, 0}, {STDOUT_FILENO, POLLIN, 0}}};
  poll(entries.data(), entries.size(), milliseconds_before_witness_starts);
  if (entries[1].revents != 0) _exit(0);
  const std::array<char*, 2> words{const_cast<char*>(witness_name), nullptr};
  execve(start.program, words.data(), &words[1]);
  _exit(1);
}

}  // namespace

SignalWitness::SignalWitness() : command_line_size_(read_proc(getpid(), "cmdline").value_or("").size()) {
  program_ = attempt("find the witness of signals", [] { return installed_helper("gpuslot-witness"); }).value_or("");
  std::array<int, 2> ends{};
  check(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()), "socketpair");
  socket_ = Fd(ends[0]);
  its_end_ = Fd(ends[1]);
}

void SignalWitness::start_beside_this_process() const {
  alignas(64) static std::array<char, 32768> stack;
  static WitnessStart start;
  const Fd command = open_pidfd(getpid());
  if (!command || program_.empty()) return;
  start = {program_.c_str(), its_end_.get(), command.get()};
  // Until its program starts, the witness shows this process's command line, which `pkill -f gpuslot` would match.
  std::memset(program_invocation_name, 0, command_line_size_);
  sigset_t all;
  sigset_t callers;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, &callers);
  const pid_t witness = clone(become_witness, stack.data() + stack.size(), CLONE_VM | CLONE_PARENT | SIGCHLD, &start);
  const WitnessReport first{0, witness};
  if (witness > 0) send(its_end_.get(), &first, sizeof first, MSG_NOSIGNAL);
  sigprocmask(SIG_SETMASK, &callers, nullptr);
}

void SignalWitness::take_reports() {
  const Duration now = uptime();
  std::erase_if(seen_, [&](const Seen& each) { return now > each.time + time_to_remember_a_signal; });
  for (WitnessReport report; socket_;) {
    const ssize_t size = recv(socket_.get(), &report, sizeof report, MSG_DONTWAIT);
    if (size < 0 && errno == EAGAIN) return;
    // ECONNRESET means that the witness has gone with a question unread. Its reports can still be read.
    if (size < 0 && errno == ECONNRESET) continue;
    if (size != sizeof report) {
      socket_ = Fd();
    } else if (report.signal != 0) {
      seen_.push_back({report, now});
    } else {
      // The first report of signal 0 only gives the witness's pid. Each later one answers a question.
      if (pid_ != 0 && open_questions_ > 0) --open_questions_;
      pid_ = report.sender;
    }
  }
}

bool SignalWitness::take_report(const signalfd_siginfo& signal) {
  const auto found = std::ranges::find_if(seen_, [&](const Seen& each) {
    return std::cmp_equal(each.report.signal, signal.ssi_signo) && std::cmp_equal(each.report.sender, signal.ssi_pid);
  });
  if (found == seen_.end()) return false;
  seen_.erase(found);
  return true;
}

bool SignalWitness::await_report(Duration deadline) {
  pollfd entry{socket_.get(), POLLIN, 0};
  if (!socket_ || uptime() > deadline || poll(&entry, 1, poll_timeout(deadline)) <= 0) return false;
  take_reports();
  return true;
}

bool SignalWitness::has_seen(const signalfd_siginfo& signal) {
  take_reports();
  const Duration start = uptime();
  do {
    if (take_report(signal)) return true;
  } while (await_report(start + time_for_the_same_signal));
  // With no witness, only the terminal's signals are known to be for the whole group. A hangup may be for `run` alone.
  if (!socket_) return signal.ssi_code == SI_KERNEL && signal.ssi_signo != SIGHUP && signal.ssi_signo != SIGALRM;

  // On a busy host the witness may not have run yet.
  if (pid_ != 0 && !has_ended_ && is_stopped(pid_)) kill(pid_, SIGCONT);
  if (send(socket_.get(), "?", 1, MSG_NOSIGNAL | MSG_DONTWAIT) > 0) ++open_questions_;
  while (open_questions_ > 0 && await_report(start + time_for_witness_to_answer)) continue;
  return take_report(signal);
}

void SignalWitness::note_end_of(pid_t child) {
  if (pid_ == 0) take_reports();
  if (child == pid_) has_ended_ = true;
}

void SignalWitness::dismiss() {
  if (pid_ == 0) take_reports();
  socket_ = Fd();
  if (pid_ == 0 || has_ended_) return;
  has_ended_ = true;
  kill(pid_, SIGKILL);
  wait_for(pid_);
}

}  // namespace gpuslot
