// How the core ends a holder by force: SIGTERM first, and SIGKILL for whatever stays.
#include "policy/core.hpp"
#include "policy/ending.hpp"
#include "policy/tree.hpp"
#include "sys/lists.hpp"

namespace gpuslot {

void Core::cancel(const std::string& id, uid_t by, const std::string& reason) {
  Lease* found = find_lease(id);
  // A lease that has only its verdict left has no process to end.
  if (found == nullptr || progress_.at(id).step >= Step::verdict) return;
  const std::string why = "by " + user_mark(by) + (reason.empty() ? "" : ": " + reason);
  const auto& earlier = found->termination;
  const bool is_being_ended = earlier && !earlier->is_over && !earlier->spares_containers;
  if (is_being_ended && (by != 0 || earlier->by == by)) return;
  terminate(*found, {.why = "the job was cancelled " + why, .by = by}, why);
}

void Core::supervisor_ended(const std::string& id) {
  Lease* found = find_lease(id);
  if (found == nullptr || progress_.at(id).step >= Step::verdict || found->is_acquired()) return;
  if (!found->termination || found->termination->is_over || found->termination->spares_containers) {
    const std::string why = "its scheduler's job has ended";
    terminate(*found, {.why = "the job was killed, as " + why}, why);
  }
  if (!found->termination) return;
  // SIGKILL is due at once, since the scheduler has waited already, and may be giving the GPUs to its next job.
  found->termination->since = std::min(found->termination->since, now_ - time_to_end);
  found->termination->has_signalled = true;
  progress_.at(id).not_before = {};
}

void Core::terminate(Lease& lease, Termination termination, const std::string& logged) {
  termination.since = now_;
  if (!logged.empty()) actions_.emplace_back(action::LogTermination{lease, logged});
  // A `starting` lease's process is not signalled, since that is the engine, which may be a service with other
  // containers.
  if (lease.holder.kind == HolderKind::starting) {
    set_result(lease, {});
    return;
  }
  if (lease.holder.processes.is_anothers) {
    if (!lease.result) set_result(lease, {.message = "its processes are not its owner's, and were left alone"});
    return;
  }
  lease.termination = termination;
  progress_.at(lease.id).not_before = {};
  actions_.emplace_back(action::Store{lease});
}

void Core::signal_processes(const Lease& lease, Progress& progress) {
  const Termination& termination = *lease.termination;
  action::Signal signal{.lease = lease};
  if (!termination.has_signalled) {
    signal.kind = action::Signal::Kind::term;
  } else if (now_ >= termination.since + time_to_end) {
    signal.kind = action::Signal::Kind::kill;
  }
  for (Lease& other : leases_) {
    if (termination.spares_containers || !other.is_logged() || !is_inside(other, lease, leases_)) continue;
    // A member may not end a lease that root has started inside the member's job. The job's time limit still ends it.
    const bool has_right = other.holder.uid == lease.holder.uid || lease.holder.uid == 0 || termination.by == 0U ||
                           (termination.at_limit && other.ends && now_ >= *other.ends);
    if (!has_right) continue;
    if (!other.termination) {
      other.termination = termination;
      other.termination->is_with_its_job = true;
    }
    signal.inside.push_back(other);
  }
  progress.awaits_result = true;
  progress.is_signalling = true;
  actions_.emplace_back(std::move(signal));
}

void Core::follow_termination(Lease& lease, Progress& progress, const Remains& remains) {
  Termination& termination = *lease.termination;
  const Duration passed = now_ - termination.since;
  const bool is_first_signal = !termination.has_signalled;
  termination.has_signalled = true;
  termination.is_over = remains.count == 0 && !remains.may_use_gpu && !progress.is_inside_changed;
  progress.is_inside_changed = false;
  if (is_first_signal || termination.is_over) actions_.emplace_back(action::Store{lease});
  if (termination.is_over) return;
  progress.not_before = now_ + pause_after(passed < time_to_end ? passed : passed - time_to_end);
  if (passed < time_to_end) progress.not_before = std::min(progress.not_before, termination.since + time_to_end);
  if (progress.is_told || !lease.is_run()) return;
  // `run` is let go before the last process has gone in two cases. A process that is stuck in a driver does not die of
  // SIGKILL, and `run` need not wait for a leftover that ignores SIGTERM.
  const bool is_stuck = passed >= time_to_end + time_to_die;
  const bool has_only_leftovers = lease.result && !termination.at_limit && !progress.caller_has_ended &&
                                  now_ >= lease.result->time + time_to_tidy_up;
  if (is_stuck) add_termination(lease, progress.aftermath.ruling);
  if (is_to_be_requeued(lease, progress)) {
    if (is_stuck) requeue(lease, progress);
  } else if (is_stuck || has_only_leftovers) {
    tell_end(lease, progress);
  }
}

}  // namespace gpuslot
