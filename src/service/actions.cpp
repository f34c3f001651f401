// Carrying out what the core has decided.
#include "client/service_process.hpp"
#include "confine/fence.hpp"
#include "faults/slot_probe.hpp"
#include "leases/ledger.hpp"
#include "leases/table.hpp"
#include "observe/card.hpp"
#include "service/service.hpp"
#include "sys/clock.hpp"
#include "sys/lists.hpp"
#include "sys/users.hpp"
#include "sys/warn.hpp"

namespace gpuslot {
namespace {

constexpr Duration time_to_observe = std::chrono::seconds(10);
/// How long a scheduler's job may take to end after a gpuslot job inside it has been terminated, when the scheduler is
/// ending both.
constexpr Duration time_for_scheduler_to_end = std::chrono::seconds(50);
constexpr std::size_t most_blocked_cgroups = 1024;

Lane quick_lane(const Lease& lease) { return {Lane::Kind::quick, lease.holder.uid}; }

}  // namespace

void Service::carry_out(const action::Observe& observe) {
  if (host_error_) {
    core().cannot_observe(*host_error_);
    return;
  }
  const auto observed = [this](HostView view) {
    // If a mark has changed meanwhile, this makes the core discard the observation.
    refresh_host();
    if (needs_setup(view.conditions)) set_up_again();
    std::vector<GpuId> failing;
    for (std::size_t gpu = 0; gpu < std::min(view.conditions.size(), core_.inventory().gpus.size()); ++gpu) {
      if (view.conditions[gpu].fails_checks) failing.push_back(core_.inventory().gpus[gpu].id);
    }
    note_failing_cards(std::move(failing));
    core().observed(std::move(view));
  };
  const auto failed = [this](const Error& error) {
    note_failure("look at the GPUs", error);
    if (error.code() == Exit::timed_out) note_stuck_card();
    core().cannot_observe(error.code() == Exit::timed_out ? Error("a GPU's driver does not answer. See: gpuslot status")
                                                          : error);
  };
  task::gpu_being_checked() = -1;
  const bool takes_long = observe.asks_libraries && std::ranges::any_of(observe.searched, [&](std::size_t gpu) {
                            return vendor_of(core_.inventory().gpus[gpu]).use_needs_library;
                          });
  // The timeout allows for two calls to the vendors' libraries: one for the pick, and one for any foreign use that the
  // pick finds.
  const Duration timeout =
      time_to_observe + (takes_long ? 2 * time_for_libraries(core_.inventory().gpus) : Duration(0));
  workers_.run<task::observe>({}, timeout, task::ObserveOrder{observe, stuck_cards()}, observed, failed);
}

void Service::set_up_again() {
  if (is_setting_up_ || uptime() < last_setup_ + polling_interval) return;
  is_setting_up_ = true;
  const auto done = [this](bool /*has_worked*/) {
    is_setting_up_ = false;
    last_setup_ = uptime();
  };
  workers_.run<task::set_up_again>({}, std::chrono::minutes(5),
                                   post_.starter() == Starter::systemd && host_has_systemd(), done,
                                   [done](const Error& error) {
                                     note_failure("set up again", error);
                                     done(false);
                                   });
}

void Service::carry_out(const action::Offer& offer) {
  debug(fmt::format("{} is offered {}{}", offer.lease.short_id(), join(offer.lease.held.slots, ", "),
                    offer.lease.passed_over.empty() ? "" : "; passed over: " + offer.lease.passed_over));
  send_to(offer.lease.id, offer_reply(offer));
}

void Service::carry_out(const action::Satisfy& satisfy) {
  reply::Offer reply = offer_reply(satisfy.offer);
  reply.is_final = true;
  send_to(satisfy.id, reply);
  unbind(satisfy.id);
}

void Service::carry_out(const action::KeepPlace& keep) {
  const LeaseRequest& request = keep.request;
  if (!request.only_watches) store_.put_soon(waiter_path(request.id), waiter_text(request));
  log_queued(request.id, request);
  send_to(request.id, reply::Queued{});
  Caller* caller = caller_for(request.id);
  if (request.paused && caller != nullptr && !caller->is_pinged) {
    caller->is_pinged = true;
    send(caller->number, reply::Ping{});
  }
}

void Service::carry_out(const action::ForgetPlace& forget) { store_.remove(waiter_path(forget.id)); }

void Service::carry_out(const action::Announce& announce) { send_to(announce.id, reply::News{announce.text}); }

void Service::carry_out(const action::Reject& reject) {
  const LeaseRequest& request = reject.request;
  const bool is_logged = request.holder.kind != HolderKind::probe && !request.only_watches;
  if (is_logged) {
    Event refusal = request_event(EventType::refused, request, "");
    refusal.job = request.job;
    scribe_.record(refusal_event(refusal, reject.error));
  }
  send_to(request.id, reply::Failure{reject.error.cause(), reject.error.fix(), reject.error.code(), is_logged});
  unbind(request.id);
}

// Linux sends no event when a process stops or is frozen.
void Service::carry_out(const action::CheckWaiter& check_waiter) {
  const LeaseRequest* waiter = core_.waiter(check_waiter.id);
  if (waiter == nullptr || waiter->needs.is_owed) return;
  if (is_stopped(waiter->asker.pid) || is_frozen(waiter->asker.pid)) {
    debug(fmt::format("{:.8} is stopped or frozen, and is passed over", check_waiter.id));
    core().pause(check_waiter.id);
  } else if (absent_.contains(check_waiter.id) && !is_alive(waiter->asker)) {
    lose_waiter(check_waiter.id, "it was killed while it waited", SIGKILL);
  }
}

void Service::carry_out(const action::FindEndings& find) {
  const auto found = [this](const std::vector<PredecessorsEnd>& endings) { core().found_endings(endings); };
  const auto failed = [found](const Error& error) {
    note_failure("find out how a job has ended", error);
    found({});
  };
  scribe_.after_writing([this, jobs = find.jobs, found, failed] {
    workers_.run<task::find_predecessors_ends>({Lane::Kind::slow}, time_for_a_step, jobs, found, failed);
  });
}

void Service::carry_out(const action::Dismiss& dismiss) {
  send_away(dismiss.request, dismiss.is_lost ? EventType::lost : EventType::cancelled, "as " + dismiss.why, false);
}

void Service::carry_out(const action::Store& store) {
  store_.put_soon(lease_path(store.lease.id), lease_text(store.lease));
}

void Service::carry_out(const action::LogStart& start) { scribe_.record(start_event(start.lease, start.notes)); }

void Service::carry_out(const action::LogTermination& termination) {
  Event event = lease_event(EventType::cancelled, termination.lease);
  event.message = with_user_names(termination.why);
  scribe_.record(event);
}

void Service::carry_out(const action::Warn& warning) {
  const Lease& lease = warning.lease;
  if (lease.is_run() && !lease.result && caller_for(lease.id) != nullptr) {
    send_to(lease.id, reply::Warning{warning.text});
    return;
  }
  workers_.run<task::tell>(
      quick_lane(lease), time_for_a_step, warning, [](bool /*is_done*/) {},
      [who = lease.describe()](const Error& error) { note_failure("warn " + who, error); });
}

Workers::OnFailure Service::fail_step(const Lease& lease, const char* what) {
  return [this, id = lease.id, step = fmt::format("{} {}", what, lease.describe())](const Error& error) {
    note_failure(step, error);
    core().step_failed(id, error.what());
  };
}

void Service::carry_out(const action::FindExit& find) {
  const std::string id = find.lease.id;
  const auto found = [this, id](const HolderExit& exit) { core().found_exit(id, exit.code, exit.never_ran); };
  // podman removes the file with the exit code within milliseconds, so a second try would find nothing.
  const auto failed = [found, who = find.lease.describe()](const Error& error) {
    note_failure("find the exit code of " + who, error);
    found({});
  };
  workers_.run<find_exit>(quick_lane(find.lease), std::chrono::seconds(5), find.lease, found, failed);
}

void Service::carry_out(const action::Inspect& inspect) {
  const auto found = [this, id = inspect.lease.id](Remains remains) { core().found_remains(id, std::move(remains)); };
  workers_.run<task::inspect>(quick_lane(inspect.lease), time_for_a_step, inspect.lease, found,
                              fail_step(inspect.lease, "look for the leftovers of"));
}

void Service::carry_out(const action::Signal& signal) {
  const auto found = [this, id = signal.lease.id](Remains remains) { core().found_remains(id, std::move(remains)); };
  workers_.run<task::signal>(quick_lane(signal.lease), time_for_a_step, signal, found,
                             fail_step(signal.lease, "terminate"));
}

void Service::carry_out(const action::CloseFence& close) {
  try {
    core().fence_closed(close.lease.id, close_fence(close.lease, core_.inventory(), close.only_if_empty));
  } catch (const Error& error) {
    fail_step(close.lease, "close the fence of")(error);
  }
}

void Service::carry_out(const action::Judge& judge) {
  const Lease& lease = judge.lease;
  const bool may_probe = judge.failed || core_.inventory().settings.health.after_job == AfterJob::always;
  const auto judged = [this, id = lease.id](Ruling ruling) { core().judged(id, std::move(ruling)); };
  workers_.run<task::judge>(may_probe ? Lane{Lane::Kind::slow, lease.holder.uid} : quick_lane(lease),
                            time_for_verdict(core_.inventory(), lease.held.gpus.size()), judge, judged,
                            fail_step(lease, "get the verdict on"));
}

void Service::carry_out(const action::TellEnd& end) {
  const Lease& lease = end.lease;
  const bool has_ended = core_.lease(lease.id) == nullptr;
  const Caller* own = lease.is_run() && lease.has_begun ? caller_for(lease.id) : nullptr;
  std::vector<CallerId> listeners;
  for (auto& [number, caller] : callers_) {
    if (caller.awaited != lease.id && &caller != own) continue;
    caller.awaited.clear();
    listeners.push_back(number);
  }
  for (const CallerId number : listeners) send(number, reply::Ended{end.aftermath});
  if (!has_ended) return;
  if (core_.waiter(lease.id) == nullptr) unbind(lease.id);
  const bool has_news = !end.aftermath.ruling.lines.empty() || end.aftermath.termination;
  if (listeners.empty() && has_news && lease.holder.kind == HolderKind::job)
    untold_[lease.id] = {lease.holder.uid, end.aftermath, uptime()};
}

void Service::carry_out(const action::Release& release) {
  const Lease& lease = release.lease;
  debug(fmt::format("{} has ended, and frees {}", lease.short_id(), join(lease.held.slots, ", ")));
  if (lease.is_logged() && lease.has_begun) {
    const Event event = release_event(lease);
    scribe_.write({lines_for(event).log, ledger_line(event, lease, core_.leases())});
  }
  const auto supervisor = lease.holder.processes.supervisor;
  if (supervisor && lease.termination && !lease.cgroup.empty() && blocked_cgroups_.size() < most_blocked_cgroups)
    blocked_cgroups_.push_back({dirname(lease.cgroup), *supervisor, uptime() + time_for_scheduler_to_end});
  store_.remove(lease_path(lease.id));
  watches_.erase(lease.id);
}

}  // namespace gpuslot
