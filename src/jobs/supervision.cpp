#include "jobs/supervision.hpp"

#include <poll.h>
#include <sys/wait.h>

#include <span>

#include "faults/slot_probe.hpp"
#include "jobs/login.hpp"
#include "jobs/relay.hpp"
#include "sys/clock.hpp"
#include "sys/users.hpp"
#include "sys/warn.hpp"

namespace gpuslot {
namespace {

/// How long `run` waits, after its command, for a service that cannot be reached.
constexpr Duration time_to_come_back = std::chrono::seconds(30);
/// How long `run` waits for the verdict after a signal has asked it to end. A probe can take long, and the service gets
/// the result without `run`.
constexpr Duration time_after_signal = std::chrono::seconds(1);

/// Prints a warning from the service. The warning is dropped if nobody reads standard error, since `run` must not block
/// while it has signals to pass on.
void pass_warning_on(const std::string& warning) {
  if (pollfd entry{STDERR_FILENO, POLLOUT, 0}; poll(&entry, 1, 1000) > 0) warn(warning);
}

class Supervision {
 public:
  Supervision(Job& job, JobCommand& command, const std::vector<ProcessId>& parents,
              const std::function<void(bool)>& note_result)
      : job_(job),
        note_result_(note_result),
        service_(job.service),
        command_(command.process()),
        witness_(command.witness()),
        relay_(command_, witness_, job.held.lease.may_requeue) {
    for (const ProcessId& parent : parents) {
      Liveness liveness = check_liveness(parent);
      has_lost_parent_ = has_lost_parent_ || !liveness.alive;
      parents_.push_back(std::move(liveness.pidfd));
    }
  }

  JobEnd run() {
    for (;; await_event()) {
      relay_.pass_signals_on();
      const auto aftermath = has_news_ ? read_news() : std::nullopt;
      reap();
      const bool was_asked_to_end = relay_.was_asked_to_end() || has_lost_parent_;
      // If the command has no status by now, it is stuck in the kernel and the service has given up on it.
      if (aftermath) return {status_.value_or(SIGKILL), *aftermath, was_asked_to_end};
      stay_in_touch();
      relay_.look();
      if (!status_) continue;
      if (relay_.was_asked_to_end()) signalled_until_ = signalled_until_.value_or(uptime() + time_after_signal);
      if (uptime() < deadline()) continue;
      if (!signalled_until_) warn_of_no_answer();
      return {*status_};
    }
  }

 private:
  void await_event() {
    std::vector<pollfd> entries{{service_.socket().get(), POLLIN, 0},
                                {witness_.socket().get(), POLLIN, 0},
                                {relay_.signals().get(), POLLIN, 0}};
    const std::size_t first_parent = entries.size();
    for (const Fd& parent : parents_) entries.push_back({parent.get(), POLLIN, 0});
    poll(entries.data(), entries.size(), poll_timeout(next_time()));
    has_news_ = entries[0].revents != 0;
    if (entries[1].revents != 0) witness_.take_reports();
    for (const pollfd& parent : std::span(entries).subspan(first_parent))
      has_lost_parent_ = has_lost_parent_ || parent.revents != 0;
    if (has_lost_parent_) parents_.clear();
  }

  void reap() {
    int status = 0;
    pid_t child = 0;
    while ((child = waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0) {
      if (WIFSTOPPED(status)) {
        // Nobody waits for the `run` of a detached job to stop.
        if (child == command_.pid && !job_.request.is_detached) relay_.stop_with_command(WSTOPSIG(status));
      } else if (child == command_.pid) {
        status_ = status;
        ended_at_ = uptime();
        relay_.note_end_of_command();
        if (job_.request.is_detached) note_end_of_detached_job(status);
      } else {
        witness_.note_end_of(child);
      }
    }
    has_children_ = child == 0;
  }

  /// Notes whether a detached job has passed, or was cut off. systemd is asked about a shutdown, as it may end the
  /// command's scope a moment before the scope of `run`.
  void note_end_of_detached_job(int status) {
    relay_.pass_signals_on();
    was_cut_off_ = relay_.was_told_to_terminate() || (status != 0 && is_host_shutting_down());
    note_result_(status == 0 && !was_cut_off_);
  }

  /// Reads one message from the service, and passes on any warning. Returns the aftermath if the lease has ended.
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
      has_cancelled_ = false;
    }
    if (has_lost_parent_ && !status_ && !has_cancelled_) {
      has_cancelled_ = true;
      service_.send(request::Cancel{{id}, "the parent of `run` has ended"});
    }
    if (status_ && !has_reported_) {
      has_reported_ = true;
      service_.send(request::Finish{id, exit_code_in(*status_), has_children_, was_cut_off_});
    }
  }

  [[nodiscard]] Duration deadline() const {
    const Duration for_verdict = 2 * time_for_verdict(job_.held.inventory, job_.held.gpus.size());
    const Duration usual = service_.socket() ? ended_at_ + time_to_end + time_to_die + for_verdict
                                             : std::max(ended_at_, lost_at_) + time_to_come_back;
    return std::min(usual, signalled_until_.value_or(usual));
  }

  [[nodiscard]] std::optional<Duration> next_time() const {
    if (service_.socket()) return status_ ? deadline() : relay_.next_look();
    return std::min(uptime() + service_.pause_before_next_try(), relay_.next_look().value_or(Duration::max()));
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
  const std::function<void(bool)>& note_result_;
  Connection& service_;
  const Process command_;
  SignalWitness& witness_;
  Relay relay_;
  std::vector<Fd> parents_;
  std::optional<int> status_;
  Duration ended_at_{};
  Duration lost_at_ = uptime();
  std::optional<Duration> signalled_until_;
  bool has_children_ = true;
  bool was_cut_off_ = false;
  bool has_news_ = false;
  bool has_reported_ = false;
  bool has_lost_parent_ = false;
  bool has_cancelled_ = false;
};

}  // namespace

JobEnd supervise(Job& job, JobCommand& command, const std::vector<ProcessId>& parents,
                 const std::function<void(bool)>& note_result) {
  Supervision supervision(job, command, parents, note_result);
  command.start(job.gpus.variables);
  return supervision.run();
}

}  // namespace gpuslot
