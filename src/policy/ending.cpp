// The steps by which the core ends a lease: its result, its last process, its fence, its verdict and its release.
#include "policy/ending.hpp"

#include "policy/core.hpp"
#include "policy/tree.hpp"
#include "sys/lists.hpp"

namespace gpuslot {
namespace {

/// How long `run` has to report its command's end. `run` may be stopped, or be reconnecting after the service's
/// restart.
constexpr Duration time_to_report = std::chrono::seconds(2);
constexpr int code_of_sigkill = 128 + 9;

bool is_being_terminated(const Lease& lease) {
  return lease.termination && !lease.termination->is_over && !lease.termination->is_with_its_job;
}

/// Returns how long a holder had its GPUs, if that was over a minute and no use of them was seen. Returns nullopt
/// otherwise, or if the use could be read for less than half of that time.
std::optional<Duration> time_held_unused(const Lease& lease) {
  const Duration held = lease.result ? lease.result->time - lease.since : Duration(0);
  const Duration idle = lease.idle_time.idle;
  const Duration observed = lease.idle_time.observed;
  const bool was_unused = idle == observed && observed >= held / 2;
  if (held > std::chrono::minutes(1) && was_unused) return held;
  return std::nullopt;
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
  // Schedulers and runners stop the work by killing `run`, so the job ends with `run`. The exception is a job that
  // release 0.4 started, which has a reaper and goes on.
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
  if (found->result) {  // the client repeats its report, as it does after the service's restart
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
  // A pass is stored only later, if the lease's end takes time. If a restart loses the pass, either `run` reports it
  // again or the work counts as failed.
  if (lease.result->kind != WorkResult::Kind::passed && lease.is_logged()) actions_.emplace_back(action::Store{lease});
  const auto waits_inside = [&](const Waiter& each) { return each.needs.exclusive_in == lease.id; };
  if (std::ranges::any_of(queue_, waits_inside)) next_observation_ = now_;
}

void Core::advance_end(Lease& lease, Progress& progress) {
  if (progress.awaits_result || progress.step == Step::release) return;
  if (progress.step == Step::successor) {
    await_successor(lease, progress);
    return;
  }
  if (is_being_terminated(lease) && !progress.wants_early_verdict) {
    if (has_come(progress.not_before)) signal_processes(lease, progress);
    return;
  }
  if (!lease.result) notice_end(lease, progress);
  if (lease.result && !progress.awaits_result && has_come(progress.not_before)) take_step(lease, progress);
}

void Core::notice_end(Lease& lease, Progress& progress) {
  const Processes& processes = lease.holder.processes;
  if (lease.deadline && has_come(*lease.deadline)) {
    set_result(lease, {});
    return;
  }
  if (!progress.main_ended) return;
  if (lease.is_acquired()) {
    set_result(lease, {.kind = WorkResult::Kind::failed, .message = "its process ended"});
    return;
  }
  if (!lease.is_logged()) {
    // The process that runs a probe may still have to act on the probe's result, so the lease lasts until that process
    // ends.
    if (!processes.caller || progress.caller_has_ended) set_result(lease, {});
    return;
  }
  const bool expects_report = lease.is_run() && !processes.reaper;
  if (expects_report && !has_come(*progress.main_ended + time_to_report)) return;
  if (!has_come(progress.not_before)) return;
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
    if (progress.wants_early_verdict) {
      progress.wants_early_verdict = false;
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
    // How leftovers ended is not known, so the verdict that follows them treats the work as failed.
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
  if (found == progress_.end() || !found->second.awaits_result) return nullptr;
  found->second.awaits_result = false;
  return &found->second;
}

void Core::found_exit(const std::string& id, std::optional<int> exit_code, bool never_ran) {
  const Progress* progress = end_action(id);
  if (progress == nullptr || lease(id)->result) return;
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
  if (progress->is_signalling) {
    progress->is_signalling = false;
    follow_termination(found, *progress, remains);
  } else {
    follow_leftovers(found, *progress, remains);
  }
}

void Core::fence_closed(const std::string& id, FenceState state) {
  Progress* progress = end_action(id);
  if (progress == nullptr) return;
  if (state == FenceState::unneeded) {
    progress->step = Step::verdict;
  } else if (state == FenceState::closed) {
    progress->step = Step::second_look;
  } else {
    progress->step = Step::last_process;
  }
}

void Core::judged(const std::string& id, Ruling ruling) {
  Progress* progress = end_action(id);
  if (progress == nullptr) return;
  // The owed probes join the queue before the holder's share of the slot is freed, so no new holder gets in first.
  owe_probes(ruling.owed);
  Lease& found = *find_lease(id);
  add_termination(found, ruling);
  excuse_if_crowded(found, ruling);
  const bool was_ended_for_fault = found.termination && found.termination->blames_host;
  if (ruling.blames_host && (!progress->is_told || was_ended_for_fault)) blame_host(found, ruling);
  // A job whose leftovers were ended so that it can be queued again gets a second verdict. The first ruling, which
  // blamed the host, is then kept unless the second blames the host too.
  if (ruling.blames_host || !is_to_be_requeued(found, *progress)) progress->aftermath.ruling = std::move(ruling);
  const bool has_leftovers = std::exchange(progress->wants_early_verdict, false);
  if (!is_to_be_requeued(found, *progress)) {
    if (has_leftovers) {
      tell_end(found, *progress);
    } else {
      progress->step = Step::release;
    }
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
  progress->not_before = now_ + Duration(250) * (1 << std::min(progress->failures, 10U));
  ++progress->failures;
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
  if (progress.aftermath.ruling.had_trespasser) {  // a container can be told only through the log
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
  next_observation_ = now_;
  next_look_at_predecessors_ = now_;
}

// A job that still has its command, or is being terminated, gets one verdict at its end for all the leases inside it. A
// nested `run` gets a verdict of its own unless the job is being terminated, since its caller is waiting for one.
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
