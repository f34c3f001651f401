// The core's part in a lease's end: its termination, its last process, its fence, its verdict and its release.
#include "policy/core.hpp"
#include "policy/tree.hpp"
#include "sys/lists.hpp"

namespace gpuslot {
namespace {

/// How long a leftover that does not have the GPU open keeps the lease. It may be about to open it, or be loading its
/// data first. The shorter time holds if the GPU is wanted.
constexpr Duration shortest_grace = std::chrono::seconds(9);
constexpr Duration longest_grace = std::chrono::minutes(10);
/// What ends this soon after the command, as the rest of a pipeline may, is no leftover.
constexpr Duration time_to_settle(100);
/// On a busy host, the end of a container that has exited can take longer than that.
constexpr Duration time_to_tidy_up = std::chrono::seconds(2);
/// How long `run` has to report its command's end. It may be stopped, or be finding a service that has restarted.
constexpr Duration time_to_report = std::chrono::seconds(2);
constexpr int code_of_sigkill = 128 + 9;

/// Looks are frequent at first, when most processes end, and then rare.
Duration pause_after(Duration passed) {
  return std::clamp<Duration>(passed / 8, Duration(10), std::chrono::seconds(1));
}

bool is_being_terminated(const Lease& lease) {
  return lease.termination && !lease.termination->is_over && !lease.termination->is_with_its_job;
}

/// A holder that was ended for its card's fault has that excuse, even if the card has come back since.
void add_termination(const Lease& lease, Ruling& ruling) {
  if (!lease.termination || !lease.termination->blames_host) return;
  ruling.blames_host = true;
  if (ruling.cause.empty()) ruling.cause = lease.fault.value_or("");
}

/// Of a job that had no use of its GPUs, as far as that could be read for most of its time.
std::optional<Duration> time_held_unused(const Lease& lease) {
  const Duration held = lease.result ? lease.result->time - lease.since : Duration(0);
  const Duration idle = lease.idle_time.idle;
  const Duration observed = lease.idle_time.observed;
  return held > std::chrono::minutes(1) && idle == observed && observed >= held / 2 ? std::optional(held)
                                                                                    : std::nullopt;
}

}  // namespace

void Core::give_back(const std::string& id) {
  Lease* found = find_lease(id);
  if (found == nullptr || (found->has_begun && found->is_logged())) return;
  if (progress_.at(id).step == Step::running) set_result(*found, {.is_given_back = true});
}

void Core::main_ended(const std::string& id) {
  if (progress_.contains(id) && !progress_.at(id).main_ended) progress_.at(id).main_ended = now_;
}

void Core::caller_ended(const std::string& id, bool was_seen) {
  Lease* found = find_lease(id);
  if (found == nullptr) return;
  Progress& progress = progress_.at(id);
  progress.caller_has_ended = true;
  // `run` is the handle by which schedulers and runners stop the work. A job of release 0.4 goes on without it.
  if (!found->is_run() || found->result || found->holder.processes.reaper) return;
  const bool is_lost = found->is_detached && !found->termination;
  if (!found->termination) terminate(*found, {}, "");
  set_result(*found, {.kind = WorkResult::Kind::failed,
                      .exit_code = was_seen ? std::optional(code_of_sigkill) : std::nullopt,
                      .message = was_seen ? "`run` was killed" : "`run` ended while the service was not running",
                      .is_lost = is_lost});
}

void Core::finish(const std::string& id, std::optional<int> exit_code, bool has_leftovers, bool was_cut_off) {
  Lease* found = find_lease(id);
  if (found == nullptr) return;
  Progress& progress = progress_.at(id);
  progress.is_told = false;
  if (found->result) {  // it asks again, as after a restart
    if (!found->result->exit_code) found->result->exit_code = exit_code;
    return;
  }
  WorkResult result{found->is_logged() ? work_of(exit_code.value_or(0)) : WorkResult::Kind::unjudged, exit_code};
  result.is_lost = was_cut_off && found->is_detached && !found->termination;
  if (result.is_lost) result.message = "it was told to end while it ran, as at a shutdown";
  set_result(*found, std::move(result));
  if (found->is_run() && !has_leftovers && !found->termination) progress.step = Step::close_if_empty;
}

void Core::set_result(Lease& lease, WorkResult result) {
  if (!result.is_given_back) begin(lease.id, {});
  if (lease.is_run() && lease.termination && lease.termination->at_limit) {
    result.kind = WorkResult::Kind::failed;
    result.exit_code = code_at_limit;
  }
  result.time = now_;
  lease.result = std::move(result);
  // A pass is stored only if its end takes time. If it is lost, `run` says it again, or it counts as a failure.
  if (lease.result->kind != WorkResult::Kind::passed && lease.is_logged()) actions_.emplace_back(action::Store{lease});
  const auto waits_inside = [&](const Waiter& each) { return each.needs.exclusive_in == lease.id; };
  if (std::ranges::any_of(queue_, waits_inside)) next_observation_ = now_;
}

void Core::cancel(const std::string& id, uid_t by, const std::string& reason) {
  Lease* found = find_lease(id);
  // One that has only its verdict left has no process to end.
  if (found == nullptr || progress_.at(id).step >= Step::verdict) return;
  const std::string why = "by " + user_mark(by) + (reason.empty() ? "" : ": " + reason);
  const auto& earlier = found->termination;
  if (earlier && !earlier->is_over && !earlier->spares_containers && (by != 0 || earlier->by == by)) return;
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
  // The scheduler has waited already, and may be giving the GPUs to its next job.
  found->termination->since = std::min(found->termination->since, now_ - time_to_end);
  found->termination->has_signalled = true;
  progress_.at(id).not_before = {};
}

void Core::terminate(Lease& lease, Termination termination, const std::string& logged) {
  termination.since = now_;
  if (!logged.empty()) actions_.emplace_back(action::LogTermination{lease, logged});
  // The process of a `starting` lease is its engine, which may be a service with other containers.
  if (lease.holder.kind == HolderKind::starting) return set_result(lease, {});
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
    // What root has started inside a member's job is not that member's to end. It has the job's time limit, though.
    const bool has_right = other.holder.uid == lease.holder.uid || lease.holder.uid == 0 || termination.by == 0U ||
                           (termination.at_limit && other.ends && now_ >= *other.ends);
    if (!has_right) continue;
    if (!other.termination) {
      other.termination = termination;
      other.termination->is_with_its_job = true;
    }
    signal.inside.push_back(other);
  }
  progress.awaits_result = progress.is_signalling = true;
  actions_.emplace_back(std::move(signal));
}

void Core::advance_end(Lease& lease, Progress& progress) {
  if (progress.awaits_result || progress.step == Step::release) return;
  if (progress.step == Step::successor) return await_successor(lease, progress);
  if (is_being_terminated(lease) && !progress.wants_early_verdict) {
    if (has_come(progress.not_before)) signal_processes(lease, progress);
    return;
  }
  if (!lease.result) notice_end(lease, progress);
  if (lease.result && !progress.awaits_result && has_come(progress.not_before)) take_step(lease, progress);
}

void Core::notice_end(Lease& lease, Progress& progress) {
  const Processes& processes = lease.holder.processes;
  if (lease.deadline && has_come(*lease.deadline)) return set_result(lease, {});
  if (!progress.main_ended) return;
  if (lease.is_acquired()) return set_result(lease, {.kind = WorkResult::Kind::failed, .message = "its process ended"});
  if (!lease.is_logged()) {
    // What runs a probe may still have its result to act on.
    if (!processes.caller || progress.caller_has_ended) set_result(lease, {});
    return;
  }
  const bool expects_report = lease.is_run() && !processes.reaper;
  if ((expects_report && !has_come(*progress.main_ended + time_to_report)) || !has_come(progress.not_before)) return;
  progress.awaits_result = true;
  actions_.emplace_back(action::FindExit{lease});
}

void Core::take_step(Lease& lease, Progress& progress) {
  if (progress.step == Step::running) {
    progress.step = lease.is_run() ? Step::last_process : Step::close_if_empty;
    if (lease.holder.kind != HolderKind::container && !lease.is_run()) progress.step = Step::verdict;
  }
  if (progress.step == Step::close_if_empty || progress.step == Step::close_fence) {
    if (has_offer_inside(lease)) {
      progress.step = Step::last_process;
    } else if (lease.cgroup.empty()) {
      progress.step = Step::verdict;
    }
  }
  const bool is_judging = progress.step == Step::verdict || progress.wants_early_verdict;
  if (is_judging && (lease.result->kind == WorkResult::Kind::unjudged || is_judged_with_its_job(lease))) {
    if (std::exchange(progress.wants_early_verdict, false)) {
      tell_end(lease, progress);
      wake_at(now_);
    } else {
      progress.step = Step::release;
    }
    return;
  }
  progress.awaits_result = true;
  progress.is_inside_changed = false;
  if (is_judging) {
    // How the leftovers ended is not known.
    const bool failed = lease.result->kind == WorkResult::Kind::failed || (progress.was_kept && progress.is_told);
    actions_.emplace_back(action::Judge{lease, failed});
  } else if (progress.step == Step::last_process || progress.step == Step::second_look) {
    actions_.emplace_back(action::Inspect{lease});
  } else {
    actions_.emplace_back(action::CloseFence{lease, progress.step == Step::close_if_empty});
  }
}

Core::Progress* Core::end_action(const std::string& id) {
  const auto found = progress_.find(id);
  if (found == progress_.end() || !std::exchange(found->second.awaits_result, false)) return nullptr;
  return &found->second;
}

void Core::found_exit(const std::string& id, std::optional<int> exit_code, bool never_ran) {
  if (end_action(id) == nullptr || lease(id)->result) return;
  set_result(*find_lease(id),
             never_ran ? WorkResult{.message = "it did not start"} : WorkResult{work_of(exit_code), exit_code});
}

void Core::found_remains(const std::string& id, Remains remains) {
  Progress* progress = end_action(id);
  if (progress == nullptr) return;
  Lease& found = *find_lease(id);
  progress->failures = 0;
  if (found.strays != remains.strays) {
    found.strays = std::move(remains.strays);
    actions_.emplace_back(action::Store{found});
  }
  progress->aftermath.leftovers = remains.names;
  progress->aftermath.leftover_count = remains.count;
  if (std::exchange(progress->is_signalling, false)) {
    follow_termination(found, *progress, remains);
  } else {
    follow_leftovers(found, *progress, remains);
  }
}

void Core::follow_termination(Lease& lease, Progress& progress, const Remains& remains) {
  Termination& termination = *lease.termination;
  const Duration passed = now_ - termination.since;
  const bool is_news = !std::exchange(termination.has_signalled, true);
  termination.is_over = remains.count == 0 && !remains.may_use_gpu && !progress.is_inside_changed;
  progress.is_inside_changed = false;
  if (is_news || termination.is_over) actions_.emplace_back(action::Store{lease});
  if (termination.is_over) return;
  progress.not_before = now_ + pause_after(passed < time_to_end ? passed : passed - time_to_end);
  if (passed < time_to_end) progress.not_before = std::min(progress.not_before, termination.since + time_to_end);
  if (progress.is_told || !lease.is_run()) return;
  // A process that is stuck in a driver does not die of SIGKILL, and one that ignores SIGTERM need not keep `run`.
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

void Core::follow_leftovers(Lease& lease, Progress& progress, const Remains& remains) {
  const Duration passed = now_ - lease.result->time;
  if (auto& termination = lease.termination; termination && !termination->spares_containers && remains.count > 0)
    termination->is_over = false;  // a process that forks all the time has slipped through
  const bool is_in_use =
      remains.may_use_gpu || remains.encloses_a_lease || progress.is_inside_changed || has_offer_inside(lease);
  const bool is_wanted = progress.must_yield || overlap(held_gpus(inventory_, lease), drained_);
  const bool has_grace = remains.count > 0 && lease.is_run() && lease.has_begun &&
                         progress.step == Step::last_process && passed < (is_wanted ? shortest_grace : longest_grace);
  if (!is_in_use && !has_grace) {
    progress.step = progress.step == Step::last_process ? Step::close_fence : Step::verdict;
    return;
  }
  progress.must_yield = false;
  if (const bool lingers = !is_in_use && passed >= shortest_grace; std::exchange(lease.lingers, lingers) != lingers) {
    actions_.emplace_back(action::Store{lease});
    next_observation_ = now_;
  }
  progress.not_before = now_ + pause_after(passed);
  if (passed < shortest_grace) progress.not_before = std::min(progress.not_before, lease.result->time + shortest_grace);
  if (progress.is_told || !lease.is_run() || !lease.has_begun) return;
  // While nothing of the job's is at work, its caller would not expect the GPU to be held.
  const auto is_at_work_inside = [&](const Lease& other) {
    return other.is_logged() && !progress_.at(other.id).main_ended && is_inside(other, lease, leases_);
  };
  const bool is_tidying_up = remains.count == 0 && std::ranges::none_of(leases_, is_at_work_inside);
  if (passed < (is_tidying_up ? time_to_tidy_up : time_to_settle)) return;
  if (inventory_.settings.jobs.end_leftovers && !lease.termination) terminate(lease, {.spares_containers = true}, "");
  progress.wants_early_verdict = progress.was_kept = true;
  progress.not_before = {};
  actions_.emplace_back(action::Store{lease});
}

void Core::reclaim(const Selection& gpus) {
  for (const Lease& each : leases_) {
    if (each.lingers && overlap(held_gpus(inventory_, each), gpus)) have_yield(each.id);
  }
}

void Core::have_yield(const std::string& id) {
  const auto found = progress_.find(id);
  if (found == progress_.end() || std::exchange(found->second.must_yield, true)) return;
  found->second.not_before = {};
}

void Core::fence_closed(const std::string& id, FenceState state) {
  Progress* progress = end_action(id);
  if (progress == nullptr) return;
  progress->step = state == FenceState::unneeded ? Step::verdict
                   : state == FenceState::closed ? Step::second_look
                                                 : Step::last_process;
}

void Core::judged(const std::string& id, Ruling ruling) {
  Progress* progress = end_action(id);
  if (progress == nullptr) return;
  // They have their places before the holder's share is free.
  owe_probes(ruling.owed);
  Lease& found = *find_lease(id);
  add_termination(found, ruling);
  excuse_if_crowded(found, ruling);
  const bool was_ended_for_fault = found.termination && found.termination->blames_host;
  if (ruling.blames_host && (!progress->is_told || was_ended_for_fault)) blame_host(found, ruling);
  // This is the second verdict on a job whose leftovers have been ended so that it can be queued again.
  if (ruling.blames_host || !is_to_be_requeued(found, *progress)) progress->aftermath.ruling = std::move(ruling);
  const bool has_leftovers = std::exchange(progress->wants_early_verdict, false);
  if (!is_to_be_requeued(found, *progress)) {
    if (has_leftovers) return tell_end(found, *progress);
    progress->step = Step::release;
  } else if (has_leftovers) {
    terminate(found, {}, "");  // two attempts must not run at once
  } else {
    progress->step = Step::successor;
    requeue(found, *progress);
  }
}

void Core::blame_host(Lease& lease, const Ruling& ruling) {
  WorkResult& result = *lease.result;
  if (!lease.fault_code || result.exit_code.value_or(0) == 0 || result.exit_code == lease.fault_code) return;
  result.message =
      fmt::format("its command gave {}{}{}", *result.exit_code, ruling.cause.empty() ? "" : ", and ", ruling.cause);
  result.exit_code = lease.fault_code;
  actions_.emplace_back(action::Store{lease});
}

void Core::step_failed(const std::string& id, const std::string& why) {
  Progress* progress = end_action(id);
  if (progress == nullptr) return;
  progress->is_signalling = false;
  progress->not_before = now_ + Duration(250) * (1 << std::min(progress->failures++, 10U));
  if (progress->failures < 3 || progress->is_told || !lease(id)->result) return;
  progress->aftermath.ruling.lines = {"the GPU stays held, as its lease cannot be ended yet: " + why};
  tell_end(*lease(id), *progress);
}

void Core::tell_end(const Lease& lease, Progress& progress) {
  progress.is_told = true;
  progress.aftermath.termination = lease.termination;
  progress.aftermath.unused_for = time_held_unused(lease);
  actions_.emplace_back(action::TellEnd{lease, progress.aftermath});
}

void Core::release(const Lease& lease) {
  Progress progress = std::move(progress_.extract(lease.id).mapped());
  Lease logged = lease;
  WorkResult& result = *logged.result;
  if (lease.is_replaced) result.message += result.message.empty() ? "it is queued again" : "; it is queued again";
  if (progress.was_kept) {
    if (!result.message.empty()) result.message += "; ";
    result.message += lease.termination ? "its leftovers were ended"
                                        : "its leftovers kept it for " + format_duration(now_ - result.time);
  }
  if (progress.aftermath.ruling.had_trespasser) {  // the log is all that a container can be told through
    result.message += fmt::format("{}its GPU had a trespasser{}", result.message.empty() ? "" : "; ",
                                  result.exit_code.value_or(0) != 0 ? ", so its failure counts as the host's" : "");
  }
  if (progress.was_crowded_out)
    result.message +=
        fmt::format("{}a neighbour left too little memory for its share", result.message.empty() ? "" : "; ");
  actions_.emplace_back(action::Release{std::move(logged)});
  progress.aftermath.leftovers.clear();
  progress.aftermath.leftover_count = 0;
  tell_end(lease, progress);
  if ((lease.fault || !progress.aftermath.ruling.cause.empty()) && !inventory_.settings.health.recover.empty()) {
    for (const GpuId& gpu : lease.held.gpus) add_once(to_recover_, gpu);
  }
  for (const Lease& job : leases_) {
    if (job.id == lease.nesting.parent || job.id == lease.nesting.root) progress_.at(job.id).not_before = {};
  }
  if (is_observing_) just_ended_.push_back(lease);
  next_observation_ = next_look_at_predecessors_ = now_;
}

// A job that still has its command, or is being terminated, gets one verdict for all that is inside it when it ends.
// A nested `run` otherwise gets its own, since its caller is waiting for it.
bool Core::is_judged_with_its_job(const Lease& lease) const {
  if (lease.nesting.counted_in.empty()) return false;
  return std::ranges::any_of(leases_, [&](const Lease& job) {
    if (job.standby || !is_inside(lease, job, leases_)) return false;
    const Progress& progress = progress_.at(job.id);
    if (job.termination && progress.step < Step::verdict) return true;
    return !lease.is_run() && !job.result && !progress.main_ended;
  });
}

bool Core::has_offer_inside(const Lease& job) const {
  return std::ranges::any_of(
      offered_, [&](const std::string& id) { return is_inside(places_.at(id).offer->lease, job, leases_); });
}

}  // namespace gpuslot
