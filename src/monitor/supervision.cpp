#include "monitor/supervision.hpp"

#include <poll.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "leases/file_format.hpp"
#include "leases/table.hpp"
#include "monitor/tell.hpp"
#include "policy/tree.hpp"
#include "sys/clock.hpp"
#include "sys/file.hpp"
#include "sys/json_fields.hpp"
#include "sys/lists.hpp"
#include "sys/paths.hpp"
#include "sys/warn.hpp"

namespace gpuslot {
namespace {

/// How long a leftover that does not have the GPU open keeps the lease. It may be just about to open it.
constexpr Duration grace = std::chrono::seconds(9);
/// What ends this soon after the command, as the rest of a pipeline may, is no leftover.
constexpr Duration time_to_settle(100);
/// On a busy host, the end of a container that has exited can take longer than that.
constexpr Duration time_to_tidy_up = std::chrono::seconds(2);

/// Nothing of the job's is at work, so its caller would not expect the GPU to be held.
bool is_only_tidying_up(const Lease& job) {
  if (!job.is_run() || !remaining_processes(job).empty()) return false;
  const Leases leases = attempt(live_leases).value_or(Leases{});
  return std::ranges::none_of(leases, [&](const Lease& other) {
    return !other.is_verdict() && is_inside(other, job, leases) && is_alive(other.holder.processes.main);
  });
}

/// A job that still has its command gets one verdict for all that is inside it, when it ends.
bool is_judged_with_its_job(const Lease& lease) {
  if (lease.is_run() || lease.nesting.counted_in.empty()) return false;
  const Leases leases = live_leases();
  return std::ranges::any_of(leases, [&](const Lease& job) {
    return !job.standby && is_inside(lease, job, leases) && is_alive(job.holder.processes.main);
  });
}

/// The job around it then gives the warning.
bool ends_with_its_job(const Lease& lease) {
  const Leases leases = attempt(live_leases).value_or(Leases{});
  return std::ranges::any_of(leases,
                             [&](const Lease& job) { return job.ends == lease.ends && is_inside(lease, job, leases); });
}

/// The lease is older than any commit that is under way, so this needs no lock.
void store_again(Lease& lease) {
  warn_on_error([&] { Table(Table::Access::read).store(lease); });
}

}  // namespace

Supervision::Supervision(const Inventory& inventory, Lease lease, const Channel* caller)
    : inventory_(inventory),
      lease_(std::move(lease)),
      caller_(caller),
      main_{lease_.holder.processes.main.pid, check_liveness(lease_.holder.processes.main).pidfd} {
  const sigset_t signals = supervision_signals();
  signals_ = Fd(check(signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC), "signalfd"));
  if (lease_.ends) time_warning_ = *lease_.ends - warning_ahead_of(*lease_.ends - lease_.since);
}

CommandEnd Supervision::await_main() {
  while ((is_main_there() || (end_.timed_out && is_terminating_)) && !(termination_ && termination_->is_overdue()))
    sleep(std::nullopt);
  if (is_main_there()) end_.status = SIGKILL;
  take_signals();
  main_ended_ = uptime();
  return end_;
}

Aftermath Supervision::try_to_end(std::optional<int> exit_code) {
  const auto is_settling = [&] {
    const Duration passed = uptime() - main_ended_;
    return passed < time_to_settle || (passed < time_to_tidy_up && is_only_tidying_up(lease_));
  };
  // end_lease() looks for itself, and may find a process that has come or begun to exit since is_held() looked.
  for (;; sleep(Duration(10))) {
    if (const auto verdict = is_held() ? std::nullopt : end_lease(inventory_, lease_, how_it_ended(exit_code)))
      return {verdict->lines(), verdict->blames_host()};
    if (!is_settling()) break;
  }
  if (!lease_.is_run()) return {.is_held = true};
  const Strings leftovers = mapped(remaining_processes(lease_), describe_process);
  if (inventory_.settings.jobs.end_leftovers && !termination_) terminate(Scope::unattached, true);
  // The caller wants to know now whose fault a failure was.
  const Verdict verdict = verdict_if_needed(inventory_, lease_, exit_code != 0);
  return {verdict.lines(), verdict.blames_host(), true, leftovers, is_terminating_};
}

void Supervision::await_the_rest(std::optional<int> exit_code) {
  for (;; sleep(std::chrono::seconds(1))) {
    if (is_held()) continue;
    LeaseEnd end = how_it_ended(exit_code);
    if (end.work == LeaseEnd::Work::passed) end.work = LeaseEnd::Work::failed;  // how the rest ended is not known
    end.message = termination_ ? "its leftovers were ended"
                               : "its leftovers kept it for " + format_duration(uptime() - main_ended_);
    if (end_lease(inventory_, lease_, end)) return;
  }
}

bool Supervision::is_held() {
  return is_main_there() || is_terminating_ || is_held_by_leftovers(inventory_, lease_, uptime() < main_ended_ + grace);
}

LeaseEnd Supervision::how_it_ended(std::optional<int> exit_code) const {
  if (exit_code == never_ran) return {.message = "it did not start"};
  return {is_judged_with_its_job(lease_) || !exists(fmt::format("{}/{}", paths::leases, lease_.file))
              ? LeaseEnd::Work::unjudged
              : work_of(exit_code),
          exit_code, lease_.is_acquired() ? "its process ended" : ""};
}

void Supervision::sleep(std::optional<Duration> longest) {
  if (is_terminating_) longest = termination_->is_overdue() ? std::chrono::seconds(1) : Duration(20);
  std::optional<Duration> until;
  for (const auto& moment : {lease_.ends, time_warning_, termination_ ? std::nullopt : idle_.next_look()}) {
    if (moment && !is_cancelled_) until = std::min(until.value_or(Duration::max()), *moment);
  }
  if (longest) until = std::min(until.value_or(Duration::max()), uptime() + *longest);
  if (const auto look = patrol_.next_look()) until = std::min(until.value_or(Duration::max()), *look);
  std::array<pollfd, 2> entries{{{signals_.get(), POLLIN, 0}, {is_main_there() ? main_.pidfd.get() : -1, POLLIN, 0}}};
  // Its end may have come since our caller looked.
  if (entries[1].fd >= 0 || longest) poll(entries.data(), entries.size(), poll_timeout(until));
  take_signals();
  if (termination_) step_termination();
  if (!is_cancelled_) keep_limits();
  patrol_.look_if_due();
}

void Supervision::keep_limits() {
  if (lease_.ends && uptime() >= *lease_.ends) return end_at_limit(time_is_up, ended_at_time_limit(lease_));
  if (lease_.ends && time_warning_ && uptime() >= *time_warning_) {
    // To the second, unless the warning itself is late.
    const Duration left = std::min(*lease_.ends - *time_warning_, *lease_.ends - uptime() + std::chrono::seconds(1));
    time_warning_.reset();
    if (!ends_with_its_job(lease_))
      warn_holder(fmt::format("warning: the job will be ended in {} at its time limit of {}", format_duration(left),
                              format_duration(*lease_.ends - lease_.since)));
  }
  // A main process that has just ended by itself must not seem to have been ended.
  const auto has_just_ended = [&] { return main_ended_ == Duration(0) && !is_main_there(); };
  if (termination_ || has_just_ended()) return;
  const IdleWatch::News news = idle_.look_if_due();
  if (!news.warning.empty()) warn_holder(news.warning);
  if (!news.end.empty() && !has_just_ended()) end_at_limit("its idle limit has passed", news.end);
}

void Supervision::end_at_limit(const std::string& logged, const std::string& told) {
  end_.timed_out = is_cancelled_ = true;
  end_.why = told;
  record_termination(lease_, logged);
  if (drop_if_false(lease_)) _exit(0);
  if (!has_caller()) tell_holder(lease_, told);
  terminate(Scope::everything, true);
}

bool Supervision::has_caller() const {
  const auto& caller = lease_.holder.processes.caller;
  return caller_ != nullptr && main_ended_ == Duration(0) && caller && is_alive(*caller);
}

void Supervision::warn_holder(const std::string& warning) const {
  if (!has_caller()) return tell_holder(lease_, warning);
  // It may be stopped, and have days of them unread.
  if (pollfd entry{caller_->socket().get(), POLLOUT, 0}; poll(&entry, 1, 0) > 0) caller_->send({{"warning", warning}});
}

void Supervision::take_signals() {
  int status = 0;
  for (signalfd_siginfo info{}; read(signals_.get(), &info, sizeof info) > 0;) {
    if (info.ssi_signo == termination_notice && !std::exchange(is_cancelled_, true)) {
      if (lease_.ends && uptime() >= *lease_.ends) {  // `check` has found us stopped
        end_.why = ended_at_time_limit(lease_);
      } else if (info.ssi_code == SI_USER) {
        end_.cancelled_by = info.ssi_uid;
      }
      terminate(Scope::everything, false);
    }
    if (info.ssi_signo == restore_notice &&
        read_attribute(fmt::format("{}/{}", paths::leases, lease_.file)) != trim(lease_text(lease_)))
      store_again(lease_);
  }
  while (const pid_t child = std::max(waitpid(-1, &status, WNOHANG), 0)) {
    if (child == main_.pid && main_ended_ == Duration(0)) end_.status = status;
  }
}

void Supervision::terminate(Scope scope, bool sends_term) {
  termination_.emplace(lease_, scope, sends_term);
  step_termination();
}

void Supervision::step_termination() {
  is_terminating_ = termination_->step();
  if (lease_.is_run() || is_main_there() || !termination_->is_overdue() || termination_->left().empty()) return;
  // With no cgroup and no common parent, only the lease can say what still holds the GPU.
  const Process& stuck = termination_->left().front();
  warn_on_error([&] {
    lease_.holder.processes.main = identify(stuck.pid);
    main_ = {stuck.pid, open_pidfd(stuck.pid)};
    store_again(lease_);
  });
}

}  // namespace gpuslot
