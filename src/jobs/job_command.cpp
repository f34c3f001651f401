#include "jobs/job_command.hpp"

#include "confine/cgroup.hpp"
#include "confine/limits.hpp"
#include "jobs/isolation.hpp"
#include "jobs/scope.hpp"
#include "schedulers/allocation.hpp"
#include "sys/warn.hpp"

namespace gpuslot {

JobCommand::JobCommand(Strings words, const JobOptions& options)
    : words_(std::move(words)), options_(options), callers_sigchld_(std::signal(SIGCHLD, SIG_DFL)) {}

pid_t JobCommand::prepare(const Acquired& offered, request::Take& take) {
  const Lease& lease = offered.lease;
  if (options_.no_fence) require_no_guard();
  // After a restart, the service offers again what it may have given already.
  if (!pending_ || gpus_ != lease.held.gpus || job_around_ != lease.nesting.parent) {
    dispose();
    gpus_ = lease.held.gpus;
    job_around_ = lease.nesting.parent;
    fence_ = options_.fence ? FenceWish::insist : options_.no_fence ? FenceWish::none : FenceWish::usual;
    const bool wants_cgroup = options_.fence || (!options_.no_fence && offered.inventory.settings.jobs.fenced);
    if (wants_cgroup && host_has_cgroup_v2()) {
      const bool is_scheduled = is_in_a_schedulers_job(lineage(getpid()));
      if (is_scheduled && are_other_gpus_hidden(offered.inventory, offered.gpus)) {
        fence_ = FenceWish::by_scheduler;
      } else {
        cgroup_ = prepare_job_cgroup(offered, is_scheduled);
      }
    }
    fork_command();
    if (cgroup_.needs_scope) start_scope(cgroup_.name + ".scope", pending_->pid(), cgroup_.limits);
  }
  take.fence = fence_;
  return pending_->pid();
}

void JobCommand::fork_command() {
  const auto restore_sigchld = [&] { std::signal(SIGCHLD, callers_sigchld_); };
  // Where a sandbox refuses clone3, the service moves the command into a cgroup.
  if (cgroup_.directory &&
      attempt("start the command in its cgroup", [&] { pending_.emplace(words_, restore_sigchld, cgroup_.directory); }))
    return;
  if (!cgroup_.path.empty()) remove_cgroup(cgroup_directory(std::exchange(cgroup_.path, "")));
  try {
    pending_.emplace(words_, restore_sigchld);
  } catch (const Error& error) {
    throw NotNow(error.cause(), error.fix(), error.code());
  }
}

Strings JobCommand::check(const Acquired& held) const {
  Strings notes;
  try {
    if (!held.lease.cgroup.empty()) apply_limits(pending_.value().pid(), cgroup_.limits);
  } catch (const Error& error) {
    if (is_ending(pending_->pid())) return {};  // it was cancelled or killed just now, which is then the job's end
    if (options_.fence) throw;
    warn(notes.emplace_back(fmt::format("warning: the job runs without its slot's limits: {}", error.what())));
  }
  check_access(held, pending_.value());
  return notes;
}

Process JobCommand::start(const Environment& variables) {
  pending_.value().start(variables);
  return {pending_->pid(), open_pidfd(pending_->pid())};
}

void JobCommand::dispose() {
  if (pending_) {
    kill(pending_->pid(), SIGKILL);
    wait_for(pending_->pid());
    pending_.reset();
  }
  if (!cgroup_.path.empty()) remove_cgroup(cgroup_directory(cgroup_.path));
  cgroup_ = {};
}

}  // namespace gpuslot
