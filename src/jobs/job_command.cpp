#include "jobs/job_command.hpp"

#include "confine/cgroup.hpp"
#include "confine/limits.hpp"
#include "jobs/isolation.hpp"
#include "jobs/scope.hpp"
#include "sys/warn.hpp"

namespace gpuslot {

JobCommand::JobCommand(Strings words, const JobOptions& options, bool is_in_schedulers_job)
    : words_(std::move(words)),
      options_(options),
      is_scheduled_(is_in_schedulers_job),
      callers_sigchld_(std::signal(SIGCHLD, SIG_DFL)) {}

bool JobCommand::wants_cgroup(const Inventory& inventory) const {
  return (options_.fence || (!options_.no_fence && inventory.settings.jobs.fenced)) && host_has_cgroup_v2();
}

void JobCommand::prepare_early(const Inventory& inventory) {
  if (pending_ || !controllers_needed(inventory).empty()) return;
  if (wants_cgroup(inventory)) {
    if (is_scheduled_ || is_within_a_job(cgroup_path_of(getpid(), ""))) return;
    cgroup_ = prepare_job_cgroup({}, false);
  }
  fits_any_offer_ = attempt("fork the command early", [&] { fork_command(); });
}

pid_t JobCommand::prepare(const Acquired& offered, request::Take& take) {
  const Lease& lease = offered.lease;
  if (options_.no_fence) require_no_guard();
  // After a restart, the service may repeat an offer that has been taken already.
  const bool is_same_offer = gpus_ == lease.held.gpus && job_around_ == lease.nesting.parent;
  // `setup` may have given the slots limits since the command was forked.
  const bool is_prepared =
      pending_.has_value() && (is_same_offer || (fits_any_offer_ && controllers_needed(offered.inventory).empty()));
  if (!is_prepared) {
    dispose();
    if (wants_cgroup(offered.inventory)) {
      is_fenced_by_scheduler_ = is_scheduled_ && are_other_gpus_hidden(offered.inventory, offered.gpus);
      if (!is_fenced_by_scheduler_) cgroup_ = prepare_job_cgroup(offered, is_scheduled_);
    }
    fork_command();
    if (cgroup_.needs_scope) start_scope(cgroup_.name + ".scope", pending_.value().pid(), cgroup_.limits);
  }
  // The command's cgroup may get a fence now, which cannot be loosened for other GPUs.
  fits_any_offer_ = false;
  gpus_ = lease.held.gpus;
  job_around_ = lease.nesting.parent;
  take.fence = FenceWish::usual;
  if (options_.fence) take.fence = FenceWish::insist;
  if (options_.no_fence) take.fence = FenceWish::none;
  if (is_fenced_by_scheduler_) take.fence = FenceWish::by_scheduler;
  return pending_.value().pid();
}

void JobCommand::fork_command() {
  const auto fork_into = [&](const Fd& cgroup) {
    SignalWitness& witness = witness_.emplace();
    pending_.emplace(
        words_, [&] { std::signal(SIGCHLD, callers_sigchld_); }, cgroup, [&] { witness.start_beside_this_process(); });
    witness.close_its_end();
  };
  // Where a sandbox refuses clone3, the service moves the command into a cgroup.
  if (cgroup_.directory && attempt("start the command in its cgroup", [&] { fork_into(cgroup_.directory); })) return;
  if (!cgroup_.path.empty()) {
    const std::string unused = cgroup_.path;
    cgroup_.path.clear();
    remove_cgroup(cgroup_directory(unused));
  }
  try {
    fork_into({});
  } catch (const Error& error) {
    throw NotNow(error.cause(), error.fix(), error.code());
  }
}

Strings JobCommand::check(const Acquired& held) const {
  Strings notes;
  try {
    if (!held.lease.cgroup.empty()) apply_limits(pending_.value().pid(), cgroup_.limits);
  } catch (const Error& error) {
    // A command that was cancelled or killed just now is no error here: that is simply the job's end.
    if (is_ending(pending_->pid())) return {};
    if (options_.fence) throw;
    notes.push_back(fmt::format("warning: the job runs without its slot's limits: {}", error.what()));
    warn(notes.back());
  }
  check_access(held, pending_.value());
  return notes;
}

Process JobCommand::process() const { return {pending_.value().pid(), open_pidfd(pending_->pid())}; }

void JobCommand::dispose() {
  if (pending_) {
    kill(pending_->pid(), SIGKILL);
    wait_for(pending_->pid());
  }
  if (!cgroup_.path.empty()) remove_cgroup(cgroup_directory(cgroup_.path));
  forget();
}

void JobCommand::forget() {
  pending_.reset();
  witness_.reset();
  cgroup_ = {};
  is_fenced_by_scheduler_ = false;
}

}  // namespace gpuslot
