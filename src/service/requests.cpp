// The requests that are about a lease which is held already, or about the host.
#include "faults/examination.hpp"
#include "faults/slot_probe.hpp"
#include "service/confinement.hpp"
#include "service/service.hpp"
#include "sys/clock.hpp"
#include "sys/users.hpp"

namespace gpuslot {
namespace {

constexpr Duration time_to_search = std::chrono::seconds(20);

}  // namespace

void Service::handle(Caller& caller, const request::Attach& attach, Fd /*process*/) {
  if (core_.lease(attach.id) != nullptr) bind(caller, attach.id);
}

void Service::handle(Caller& caller, const request::Finish& finish, Fd /*process*/) {
  const Lease* lease = core_.lease(finish.id);
  if (lease == nullptr) {
    const auto untold = untold_.find(finish.id);
    const bool is_known = untold != untold_.end() && untold->second.user == caller.peer.uid;
    send(caller.number, reply::Ended{is_known ? untold->second.aftermath : Aftermath{}});
    return;
  }
  if (lease->holder.kind == HolderKind::probe && finish.has_leftovers) {
    Lease stuck = *lease;
    stuck.holder.processes.caller.reset();
    update(stuck);
    send(caller.number, reply::Done{});
    return;
  }
  caller.awaited = finish.id;
  core().finish(finish.id, finish.exit_code, finish.has_leftovers, finish.was_cut_off);
}

// AwaitContainer never removes a live container's lease, so a repeated poststop cannot free the GPU of a container that
// has been started again under the same id.
void Service::handle(Caller& caller, const request::AwaitContainer& await, Fd /*process*/) {
  for (const Lease& lease : core_.leases()) {
    if (lease.holder.uid != caller.peer.uid && caller.peer.uid != 0) continue;
    const bool never_started = lease.holder.kind == HolderKind::starting && lease.id == await.starting_lease;
    const bool has_ended = lease.holder.kind == HolderKind::container && lease.holder.container == await.container &&
                           !is_alive(lease.holder.processes.main);
    if (!never_started && !has_ended) continue;
    caller.awaited = lease.id;
    if (never_started) core().give_back(lease.id);
    return;
  }
  send(caller.number, reply::Done{});
}

void Service::handle(Caller& caller, const request::FindJobs& /*find*/, Fd process) {
  const Process wanted = process_behind(std::move(process));
  reply::Found found;
  for (const Lease& lease : core_.leases()) {
    if (lease.is_job() && is_same_process(lease.holder.processes.main, wanted.pid) && !wanted.has_ended())
      found.leases.push_back(lease);
  }
  send(caller.number, found);
}

Lane Service::lane_for_inquiry(const Caller& caller) const {
  const Lane lane{Lane::Kind::slow, caller.peer.uid};
  if (workers_.load_of(lane) >= most_inquiries) {
    throw Error(fmt::format("you have reached the limit of {} probes and searches at a time", most_inquiries),
                "wait until some have ended", Exit::timed_out);
  }
  return lane;
}

Workers::OnFailure Service::pass_failure_to(const Caller& caller) {
  return [this, number = caller.number](const Error& error) {
    send(number, reply::Failure{error.cause(), error.fix(), error.code()});
  };
}

void Service::handle(Caller& caller, const request::Examine& examine, Fd /*process*/) {
  const Lane lane = lane_for_inquiry(caller);
  const Inventory& inventory = core_.inventory();
  task::Inquiry inquiry{.lease = *core_.lease(examine.id)};
  inquiry.examination =
      examine.is_before ? Examination::before : examination_after(inventory.settings.health, examine.has_failed);
  if (inquiry.examination != Examination::look) inquiry.delay = pace_.delay_for(caller.peer.uid, examine.id, uptime());
  const auto answered = [this, number = caller.number](const task::Answer& answer) {
    core().owe_probes(answer.owed);
    send(number, reply::Findings{answer.text});
  };
  workers_.run<task::examine>(lane, inquiry.delay + time_for_verdict(inventory, inquiry.lease->held.gpus.size()),
                              inquiry, answered, pass_failure_to(caller));
}

void Service::handle(Caller& caller, const request::CheckSlot& check_slot, Fd /*process*/) {
  const Lane lane = lane_for_inquiry(caller);
  const Inventory& inventory = core_.inventory();
  const task::Inquiry inquiry{.delay = pace_.delay_for(caller.peer.uid, check_slot.slot, uptime()),
                              .slot = check_slot.slot};
  const std::size_t gpus = std::ranges::find(inventory.slots, check_slot.slot, &Slot::name)->gpus.size();
  const auto answered = [this, number = caller.number](const task::Answer& answer) {
    send(number, reply::Findings{answer.text});
  };
  workers_.run<task::check_slot>(lane, inquiry.delay + time_for_verdict(inventory, gpus), inquiry, answered,
                                 pass_failure_to(caller));
}

void Service::handle(Caller& caller, const request::Cancel& cancel, Fd /*process*/) {
  const std::string why = "by " + user_mark(caller.peer.uid) + (cancel.reason.empty() ? "" : ": " + cancel.reason);
  for (const auto& id : cancel.ids) {
    if (const LeaseRequest* waiter = core_.waiter(id)) cancel_waiter(LeaseRequest(*waiter), why);
    core().cancel(id, caller.peer.uid, cancel.reason);
  }
  settle();  // so that the caller finds the cancellation in the service's files
  send(caller.number, reply::Done{});
}

void Service::cancel_waiter(const LeaseRequest& waiter, const std::string& why) {
  core().leave(waiter.id);
  // The waiter is signalled too, since it may be stopped and so not read the reply.
  send_away(waiter, EventType::cancelled, why, true);
}

void Service::send_away(const LeaseRequest& waiter, EventType event_type, const std::string& why, bool signals) {
  Event event = request_event(event_type, waiter, with_user_names(why));
  event.exit_code = 128 + SIGTERM;
  scribe_.record(event);
  const bool would_ask_again = caller_for(waiter.id) == nullptr;
  send_to(waiter.id, reply::Cancelled{why});
  unbind(waiter.id);
  if (!signals && !would_ask_again) return;
  if (const auto process = process_of_user(waiter.asker, waiter.holder.uid)) {
    process->signal(SIGTERM);
    process->signal(SIGCONT);
  }
}

void Service::handle(Caller& caller, const request::Change& change, Fd /*process*/) {
  refresh_host();
  const uid_t by = caller.peer.uid;
  // This check comes before any change, so that the request is carried out either whole or not at all.
  if (change.goes_first && core_.waiter(change.id) == nullptr)
    throw Error(fmt::format("{:.8} does not wait, so it cannot go first. See: gpuslot status", change.id));
  Strings changes;
  if (change.time_limit) {
    const Duration limit = core().change_limit(change.id, by, *change.time_limit, change.adds_time);
    changes.push_back("has a time limit of " + format_duration(limit));
  }
  if (change.goes_first) {
    core().put_first(change.id, by);
    changes.emplace_back(by == 0 ? "goes before all others" : "goes before its user's others");
  }
  if (changes.empty()) throw Error("there is nothing to change", Exit::usage);
  const LeaseRequest* waiter = core_.waiter(change.id);
  Event event = waiter != nullptr ? request_event(EventType::changed, *waiter, "")
                                  : lease_event(EventType::changed, *core_.lease(change.id));
  event.message = fmt::format("by {}: it {}", user_name(by), join(changes, ", and "));
  scribe_.record(event);
  settle();  // so that the caller finds the change in the service's files
  send(caller.number, reply::Done{fmt::format("{} {}", event.holder, join(changes, ", and "))});
}

void Service::lose_waiter(const std::string& id, const std::string& why, int signal) {
  const LeaseRequest* waiter = core_.waiter(id);
  if (waiter == nullptr) return;
  if (waiter->holder.kind != HolderKind::probe && !waiter->only_watches) {
    Event event = request_event(EventType::lost, *waiter, why);
    event.exit_code = 128 + signal;
    scribe_.record(event);
  }
  core().leave(id);
  unbind(id);
}

void Service::handle(Caller& caller, const request::CancelForeign& /*cancel*/, Fd process) {
  const Lane lane = lane_for_inquiry(caller);
  const task::Inquiry inquiry{.user = caller.peer.uid, .foreign_process = identify(process_behind(std::move(process)))};
  const auto answered = [this, number = caller.number](const task::Answer& answer) {
    send(number, reply::Done{answer.text});
  };
  workers_.run<task::cancel_foreign>(
      lane, time_to_search + time_for_libraries(core_.inventory().gpus) + time_to_end + time_to_die, inquiry, answered,
      pass_failure_to(caller));
}

void Service::handle(Caller& caller, const request::StepOut& step_out, Fd /*process*/) {
  const auto moved = [this, number = caller.number](bool /*is_done*/) { send(number, reply::Done{}); };
  workers_.run<move_out_of_jobs>(lane_for_inquiry(caller), time_to_search,
                                 JobLeaver{caller.peer.process, caller.peer.uid, step_out.is_in_schedulers_job}, moved,
                                 pass_failure_to(caller));
}

void Service::handle(Caller& caller, const request::Reclaim& reclaim, Fd /*process*/) {
  refresh_host();
  core().reclaim(core_.inventory().find(reclaim.gpus));
  send(caller.number, reply::Done{});
}

void Service::handle(Caller& caller, const request::Sync& sync, Fd /*process*/) {
  refresh_host();
  if (sync.wants_setup) set_up_again();
  const auto answer = [this, number = caller.number](bool /*is_done*/) {
    scribe_.after_writing([this, number] { send(number, reply::Done{}); });
  };
  if (!sync.looks_for_foreign_use) {
    answer(true);
    return;
  }
  workers_.run<task::patrol>(lane_for_inquiry(caller), time_to_search + time_for_libraries(core_.inventory().gpus),
                             task::Search::everything, answer, pass_failure_to(caller));
}

}  // namespace gpuslot
