#include "jobs/supervision.hpp"

#include <poll.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "faults/slot_probe.hpp"
#include "sys/clock.hpp"
#include "sys/users.hpp"
#include "sys/warn.hpp"

namespace gpuslot {
namespace {

/// How long `run` waits, after its command, for a service that cannot be reached.
constexpr Duration time_to_come_back = std::chrono::seconds(30);
/// A probe can take long, and the service gets its result without us. So after a signal we wait only a moment for it.
constexpr Duration time_after_signal = std::chrono::seconds(1);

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

class Supervision {
 public:
  Supervision(Job& job, const Process& command) : job_(job), service_(job.service), command_(command) {}

  JobEnd run(const Fd& signals) {
    for (bool was_signalled = false;;) {
      std::array<pollfd, 2> entries{{{signals.get(), POLLIN, 0}, {service_.socket().get(), POLLIN, 0}}};
      poll(entries.data(), entries.size(), poll_timeout(next_time()));
      was_signalled = forward_signals(signals, command_) || was_signalled;
      const auto aftermath = entries[1].revents != 0 ? read_news() : std::nullopt;
      reap();
      // The service has given up on a command that is stuck in the kernel, if that has no status by now.
      if (aftermath) return {status_.value_or(SIGKILL), *aftermath};
      stay_in_touch();
      if (!status_) continue;
      if (was_signalled) signalled_until_ = signalled_until_.value_or(uptime() + time_after_signal);
      if (uptime() < deadline()) continue;
      if (!was_signalled) warn_of_no_answer();
      return {*status_};
    }
  }

 private:
  void reap() {
    int status = 0;
    pid_t child = 0;
    while ((child = waitpid(-1, &status, WNOHANG)) > 0) {
      if (child != command_.pid) continue;
      status_ = status;
      ended_at_ = uptime();
    }
    has_children_ = child == 0;
  }

  /// Returns the aftermath, once that has come.
  std::optional<Aftermath> read_news() {
    const auto reply = attempt("hear from the service", [&] { return service_.receive(); }).value_or(std::nullopt);
    if (!service_.socket()) lost_at_ = uptime();
    if (!reply) return std::nullopt;
    if (const auto* warning = std::get_if<reply::Warning>(&*reply)) pass_warning_on(with_user_names(warning->text));
    const auto* ended = std::get_if<reply::Ended>(&*reply);
    return ended != nullptr ? std::optional(ended->aftermath) : std::nullopt;
  }

  void stay_in_touch() {
    const std::string& id = job_.held.lease.id;
    if (!service_.socket()) {
      if (attempt("reach the service", [&] { return service_.try_to_connect(); }) != true) return;
      service_.send(request::Attach{id});
      has_reported_ = false;
    }
    if (status_ && !std::exchange(has_reported_, true))
      service_.send(request::Finish{id, exit_code_in(*status_), has_children_});
  }

  [[nodiscard]] Duration deadline() const {
    const Duration for_verdict = 2 * time_for_verdict(job_.held.inventory, job_.held.gpus.size());
    const Duration usual = service_.socket() ? ended_at_ + time_to_end + time_to_die + for_verdict
                                             : std::max(ended_at_, lost_at_) + time_to_come_back;
    return std::min(usual, signalled_until_.value_or(usual));
  }

  [[nodiscard]] std::optional<Duration> next_time() const {
    if (service_.socket()) return status_ ? std::optional(deadline()) : std::nullopt;
    return uptime() + service_.pause_before_next_try();
  }

  void warn_of_no_answer() const {
    const Error cause =
        service_.socket() ? Error("the gpuslot service has not answered", "restart it") : service_.unreachable();
    warn(Error(fmt::format("warning: {}, so {} stays held until it is back", cause.cause(),
                           join(job_.held.lease.held.slots, ", ")),
               cause.fix())
             .what());
  }

  Job& job_;
  Connection& service_;
  const Process& command_;
  std::optional<int> status_;
  Duration ended_at_{};
  Duration lost_at_ = uptime();
  std::optional<Duration> signalled_until_;
  bool has_children_ = true;
  bool has_reported_ = false;
};

}  // namespace

Fd catch_signals_for_command() {
  const sigset_t blocked = signal_set({SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGPIPE});
  sigprocmask(SIG_BLOCK, &blocked, nullptr);
  return Fd(check(signalfd(-1, &blocked, SFD_CLOEXEC | SFD_NONBLOCK), "signalfd"));
}

JobEnd supervise(Job& job, const Process& command, const Fd& signals) {
  raise(SIGCHLD);  // since the command may have been killed before that was blocked
  return Supervision(job, command).run(signals);
}

}  // namespace gpuslot
