// The core's part in `run --requeue`: whether a job is to run again, and the job's place in the queue when it asks.
#include "policy/core.hpp"

namespace gpuslot {
namespace {

/// How long `run` has to ask again. If `run` takes longer, as when it is stopped, the job goes to the back of the
/// queue.
constexpr Duration time_to_ask_again = std::chrono::seconds(5);

}  // namespace

bool Core::is_to_be_requeued(const Lease& lease, const Progress& progress) {
  const Ruling& ruling = progress.aftermath.ruling;
  if (!lease.may_requeue || lease.is_requeued || progress.caller_has_ended || progress.is_told || !ruling.blames_host)
    return false;
  if (lease.result && lease.result->kind != WorkResult::Kind::failed) return false;
  // A scheduler's job, and a job that shares the enclosing job's GPUs, could get no other GPUs on a second attempt.
  if (lease.needs.allocation || (!lease.nesting.parent.empty() && lease.needs.exclusive_in.empty())) return false;
  const Termination termination = lease.termination.value_or(Termination{});
  // A job that was ended at a limit runs again only if its card had a fault. A trespasser alone does not give a job its
  // time limit over again.
  return !termination.by && !termination.is_with_its_job && (!termination.at_limit || !ruling.cause.empty());
}

void Core::requeue(Lease& lease, Progress& progress) {
  lease.is_requeued = true;
  progress.aftermath.is_requeued = true;
  actions_.emplace_back(action::Store{lease});
  tell_end(lease, progress);
  if (progress.step == Step::successor) progress.successor_until = now_ + time_to_ask_again;
}

void Core::await_successor(const Lease& lease, Progress& progress) {
  if (lease.is_replaced || progress.caller_has_ended || has_come(progress.successor_until))
    progress.step = Step::release;
}

void Core::admit_successor(LeaseRequest& request) {
  request.requeues = 1;
  Lease* failed = find_lease(request.follows);
  if (failed == nullptr || !failed->is_requeued || failed->is_replaced ||
      failed->holder.processes.caller != request.holder.processes.caller)
    return;
  request.requeues = failed->requeues + 1;
  if (failed->is_limit_changed && failed->ends) {
    request.time_limit = *failed->ends - failed->since;
    request.is_limit_changed = true;
  }
  request.needs.is_requeued = true;
  request.has_waited = true;
  failed->is_replaced = true;
  actions_.emplace_back(action::KeepPlace{request});
  actions_.emplace_back(action::Store{*failed});
}

}  // namespace gpuslot
