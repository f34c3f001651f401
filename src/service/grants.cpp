// A request's way through the service: ask, take the offer, be confined, begin or give up.
#include "confine/membership.hpp"
#include "faults/cleaning.hpp"
#include "leases/last_holders.hpp"
#include "leases/table.hpp"
#include "policy/tree.hpp"
#include "service/confinement.hpp"
#include "service/service.hpp"
#include "sys/clock.hpp"
#include "sys/lists.hpp"

namespace gpuslot {
namespace {

constexpr Duration time_to_confine = std::chrono::seconds(30);

/// Returns whether the lease has been granted, and its holder has neither started nor given it back.
bool is_being_handed_over(const Lease* lease) { return lease != nullptr && !lease->has_begun && !lease->result; }

void name_cgroup(Lease& lease, const Cgroup& cgroup) {
  if (!host_has_cgroup_v2()) return;
  lease.cgroup = cgroup.path;
  lease.cgroup_id = stat_of(cgroup.directory).st_ino;
}

bool is_to_be_fenced(const Lease& lease, const request::Take& take) {
  if (take.fence == FenceWish::none || take.fence == FenceWish::by_scheduler) return false;
  return lease.holder.kind == HolderKind::container ? lease.isolation != Isolation::none
                                                    : lease.isolation == Isolation::fenced;
}

/// Throws if GPUSLOT_JOB names a job that the request cannot join, since the request must not silently get another GPU.
/// An inherited id of a job that has ended is no error.
void require_job_to_join(const Core& core, const LeaseRequest& request, const request::Ask& ask) {
  const auto refusal = [&](const std::string& cause) {
    return Error(fmt::format("{}={:.64} {}", job_variable, ask.inherited_job, cause),
                 fmt::format("give the id of a running job of yours from gpuslot status, or: unset {}", job_variable),
                 Exit::usage);
  };
  const auto named =
      std::ranges::find_if(core.leases(), [&](const Lease& each) { return each.is_named_by(ask.inherited_job); });
  const bool is_running = named != core.leases().end() && !named->result;
  if (!is_running && !ask.job_may_have_ended) throw refusal("names no running job");
  if (!is_running || contains(request.jobs_around, named->id)) return;
  throw refusal(named->is_job() ? "names a job of " + user_mark(named->holder.uid) : "names a container, and no job");
}

}  // namespace

void Service::handle(Caller& caller, const request::Ask& ask, Fd process) {
  refresh_host();
  if (resume_request(caller, ask)) return;
  if (host_error_) throw Error(*host_error_);
  std::erase_if(damaged_, [](const std::string& path) { return !exists(path); });
  if (!damaged_.empty()) {
    throw Error(quote(damaged_[0]) + " cannot be read, so it is not known which GPUs are held",
                "once its holder has ended: sudo rm " + damaged_[0]);
  }
  if (caller.peer.process.pid == 0) throw Error("the process that has connected is not its user's, or has ended");
  if (core_.waiter(caller.subject) != nullptr) throw Error("one connection serves one request", Exit::usage);
  const Duration now = uptime();
  core_.set_time(now);
  LeaseRequest request = lease_request_of(caller.peer, ask, now);
  name_processes(request, ask, std::move(process));
  if (const Lease* earlier = core_.lease(ask.id); ask.gives_back && is_being_handed_over(earlier)) {
    request.arrival = earlier->arrival();
    core_.give_back(ask.id);
  }
  core_.ask(std::move(request));
  bind(caller, ask.id);
  caller.is_detached = ask.is_detached && !ask.gives_back;
}

// A client that has lost its connection asks again, and its request goes on from the stage that it had reached. Returns
// false if there is nothing to resume.
bool Service::resume_request(Caller& caller, const request::Ask& ask) {
  if (const LeaseRequest* waiter = core_.waiter(ask.id)) {
    bind(caller, ask.id);
    if (waiter->has_waited) send(caller.number, reply::Queued{});
    if (const action::Offer* offer = core_.offer_to(ask.id)) send(caller.number, offer_reply(*offer));
    core().resume(ask.id);
    return true;
  }
  const Lease* lease = core_.lease(ask.id);
  if (!is_being_handed_over(lease) || ask.gives_back ||
      (lease->holder.kind == HolderKind::starting && ask.kind == HolderKind::container))
    return false;
  bind(caller, ask.id);
  const Selection held = core_.inventory().find(lease->held.gpus);
  const Selection in_slot_order =
      without(core_.inventory().offered(), [&](std::size_t gpu) { return !contains(held, gpu); });
  send(caller.number, offer_reply({*lease, in_slot_order}));
  return true;
}

void Service::name_processes(LeaseRequest& request, const request::Ask& ask, Fd process) {
  Holder& holder = request.holder;
  holder.processes = {request.asker};
  Processes& processes = holder.processes;
  if (ask.is_run || holder.kind == HolderKind::probe) processes.caller = request.asker;
  if (!ask.is_run && !ask.only_watches) {
    const Process main = process_behind(std::move(process));
    processes.main = identify(main);
    processes.is_anothers = !is_process_of(main.pid, holder.uid);
    if (main.pid == 1) throw Error("process 1 is init, so all that it starts would share the GPU", Exit::usage);
    if (processes.is_anothers && holder.kind != HolderKind::job)
      throw Error(fmt::format("process {} is not yours", main.pid));
  }
  // A request that names another user's process must not join the job that the named process is in.
  const Candidate asking(
      holder.kind == HolderKind::job && !processes.is_anothers ? processes.main.pid : request.asker.pid, false);
  if (holder.kind == HolderKind::container) processes.reaper = conmon_above(request.asker.pid, holder.uid);
  if (ask.supervisor && is_surely_alive(*ask.supervisor)) processes.supervisor = ask.supervisor;
  if (!ask.may_join) return;
  request.jobs_around = jobs_around(core_.leases(), asking, holder.uid, ask.named_job, ask.inherited_job);
  if (!ask.inherited_job.empty()) require_job_to_join(core_, request, ask);
  // A detached job joins no other job, unless it has had to stay in that job's cgroup.
  if (ask.is_detached) request.jobs_around = jobs_around(core_.leases(), asking, holder.uid, "", "");
  std::erase(request.jobs_around, request.id);
}

reply::Offer Service::offer_reply(const action::Offer& offer) const {
  reply::Offer reply{offer.number, false, offer.lease, offer.gpus, host_versions_[0]};
  const Conditions& conditions = core_.conditions();
  for (std::size_t gpu = 0; gpu < conditions.size(); ++gpu) {
    if (conditions[gpu].left_its_driver || conditions[gpu].host_index)
      reply.changes.push_back({gpu, conditions[gpu].left_its_driver, conditions[gpu].host_index});
  }
  return reply;
}

void Service::handle(Caller& caller, const request::Take& take, Fd process) {
  const std::string id = caller.subject;
  refresh_host();  // this withdraws the offer if a mark has changed
  const action::Offer* offer = core_.offer_to(id);
  if (core_.waiter(id) == nullptr && is_being_handed_over(core_.lease(id))) {
    confine(id, take);
    return;
  }
  if (offer == nullptr || offer->number != take.offer) {
    core().resume(id);
    return;
  }

  Lease lease = offer->lease;
  if (lease.is_run()) {
    const Process command = process_behind(std::move(process));
    const bool is_its_child = parent_pid(command.pid) == lease.holder.processes.caller->pid;
    if (!is_its_child || !is_process_of(command.pid, lease.holder.uid))
      throw Error("the command is no child of `run`'s");
    lease.holder.processes.main = identify(command);
  }
  lease.is_testbed = take.is_testbed;
  choose_isolation(lease, take);
  log_queued(id, *core_.waiter(id));
  try {
    store_.put(lease_path(id), lease_text(lease));
  } catch (const Error& error) {
    note_failure("store a grant", error);
    core().put_off(id, error.what(), true);
    return;
  }
  core().take(lease);
  watch_processes(lease, false);
  if (core_.inventory().settings.queue.order == QueueOrder::fair)
    store_.put_soon(paths::served, served_text(core_.served()));
  confine(id, take);
}

// Fills in the isolation that the lease is to get, and its cgroup if that exists already, before the lease is stored.
void Service::choose_isolation(Lease& lease, const request::Take& take) {
  if (lease.holder.kind == HolderKind::container) {
    try {
      name_cgroup(lease, cgroup_of_container(lease, core_.leases()));
    } catch (const Error&) {
      if (take.fence == FenceWish::insist) throw;
      if (take.fence == FenceWish::usual) lease.isolation = Isolation::none;
    }
    if (take.fence == FenceWish::none && lease.isolation == Isolation::fenced) lease.isolation = Isolation::none;
    if (take.fence == FenceWish::by_scheduler) lease.isolation = Isolation::none;
    return;
  }
  if (!lease.is_run() || take.fence == FenceWish::none) return;
  if (take.fence != FenceWish::insist && !core_.inventory().settings.jobs.fenced) return;
  if (!jobs_can_have_cgroups()) {
    if (take.fence != FenceWish::insist) return;
    throw Error("a job can be fenced only where cgroup v2 can be written",
                "boot with systemd.unified_cgroup_hierarchy=1");
  }
  lease.isolation = Isolation::fenced;
  if (take.fence == FenceWish::by_scheduler) return;
  if (const auto cgroup = cgroup_made_by_caller(lease, core_.leases())) name_cgroup(lease, *cgroup);
}

void Service::confine(const std::string& id, const request::Take& take) {
  if (watches_.at(id).is_confining) return;
  watches_.at(id).is_confining = true;
  const Lease& lease = *core_.lease(id);
  if (!lease.is_run() || !is_to_be_fenced(lease, take) || !lease.cgroup.empty()) {
    raise_fence(id, take);
    return;
  }
  const auto with_cgroup = [this, id, take](const std::string& path) {
    if (!is_being_handed_over(core_.lease(id))) {
      fail_to_confine(id, Error("its lease has ended"));
      return;
    }
    try {
      Lease placed = *core_.lease(id);
      const Cgroup cgroup{path, open_path(cgroup_directory(path), O_RDONLY | O_DIRECTORY)};
      // The lease's owner may have replaced the cgroup by now, but only with one that they own.
      if (stat_of(cgroup.directory).st_uid != placed.holder.uid) throw Error("the job's cgroup has been replaced");
      name_cgroup(placed, cgroup);
      update(placed);
    } catch (const Error& error) {
      fail_to_confine(id, error);
      return;
    }
    raise_fence(id, take);
  };
  workers_.run<make_job_cgroup>({Lane::Kind::quick, lease.holder.uid}, time_to_confine, lease, with_cgroup,
                                [this, id](const Error& error) { fail_to_confine(id, error); });
}

void Service::raise_fence(const std::string& id, const request::Take& take) {
  Lease lease = *core_.lease(id);
  reply::Taken taken;
  try {
    if (is_to_be_fenced(lease, take) && !lease.cgroup.empty()) {
      const Cgroup cgroup{lease.cgroup, open_path(cgroup_directory(lease.cgroup), O_RDONLY | O_DIRECTORY)};
      if (stat_of(cgroup.directory).st_ino != lease.cgroup_id) throw Error("its cgroup has been replaced");
      fence_holder(cgroup, lease, core_.inventory(), take.kept_nodes);
    } else if (is_to_be_fenced(lease, take)) {
      if (host_has_cgroup_v2()) throw Error("it has no cgroup of its own");
      fence_holder(cgroup_of_container(lease, {}), lease, core_.inventory(), take.kept_nodes);
    }
  } catch (const Error& error) {
    // A job goes on unfenced only where the kernel offers no fence, and a container only if it can reach no other GPU
    // anyway.
    const bool is_impossible = lease.is_run() && error.code() == Exit::never;
    lease.isolation = Isolation::none;
    update(lease);
    if (is_impossible && take.fence == FenceWish::insist) {
      fail_to_confine(
          id, {"the kernel allows no fence here: " + error.cause(),
               "inside a scheduler's job, have it constrain devices and ask for --gpu all; or leave out --fence"});
      return;
    }
    if (take.fence == FenceWish::insist || (lease.is_run() && !is_impossible)) {
      fail_to_confine(id, error);
      return;
    }
    taken.notes.push_back("not fenced: " + error.cause());
  }
  taken.isolation = lease.isolation;
  taken.cgroup = lease.cgroup;
  clean_and_hand_over(id, taken);
}

void Service::clean_and_hand_over(const std::string& id, const reply::Taken& taken) {
  const Lease* lease = core_.lease(id);
  if (lease == nullptr) {
    fail_to_confine(id, Error("its lease has ended"));
    return;
  }
  const std::vector<GpuId> cards = mapped(lease->held.gpus, std::mem_fn(&GpuId::card));
  // The cleaner needs its card to itself, so no holder of another part of that card starts meanwhile.
  if (overlap(cards, being_cleaned_)) {
    after_cleaning_.emplace_back([this, id, taken] { clean_and_hand_over(id, taken); });
    return;
  }
  const bool is_new_holder = lease->is_logged() && lease->nesting.parent.empty();
  const auto hand_over = [this, id, taken, is_new_holder](const Strings& warnings) {
    if (!watches_.contains(id)) {
      fail_to_confine(id, Error("its lease has ended"));
      return;
    }
    watches_.at(id).is_confining = false;
    reply::Taken reply = taken;
    reply.warnings = warnings;
    send_to(id, reply);
    if (is_new_holder && warnings.empty()) attempt("note a GPU's user", [&] { note_user(*core_.lease(id)); });
  };
  if (!is_new_holder || !may_need_cleaning(core_.inventory(), *lease)) {
    hand_over({});
    return;
  }
  being_cleaned_.insert(being_cleaned_.end(), cards.begin(), cards.end());
  const auto cleaned = [this, cards, hand_over](const Strings& warnings) {
    std::erase_if(being_cleaned_, [&](const GpuId& card) { return contains(cards, card); });
    hand_over(warnings);
    for (const auto& waiting : std::exchange(after_cleaning_, {})) waiting();
  };
  auto not_cleaned = [this, event = lease_event(EventType::uncleared, *lease), cleaned](const Error& error) mutable {
    event.message = fmt::format("the GPU's local memory was not cleared after its last user: {}", error.what());
    scribe_.record(event);
    cleaned({event.message});
  };
  workers_.run<task::clean>({Lane::Kind::quick, lease->holder.uid}, time_to_confine, *lease, cleaned, not_cleaned);
}

// The client gives the lease back when it gets this failure. If it does not, the lease ends with its processes, as any
// other does.
void Service::fail_to_confine(const std::string& id, const Error& error) {
  if (watches_.contains(id)) watches_.at(id).is_confining = false;
  send_to(id, reply::Failure{error.cause(), error.fix(), error.code()});
}

void Service::update(const Lease& lease) {
  store_.put_soon(lease_path(lease.id), lease_text(lease));
  core().take(lease);
}

void Service::log_queued(const std::string& id, const LeaseRequest& request) {
  Caller* caller = caller_for(id);
  if (caller == nullptr || !caller->is_detached) return;
  caller->is_detached = false;
  scribe_.record(request_event(EventType::queued, request, ""));
}

void Service::handle(Caller& caller, const request::PutOff& put_off, Fd /*process*/) {
  refresh_host();
  core().put_off(caller.subject, put_off.why, false);
  core().resume(caller.subject);
}

void Service::handle(Caller& caller, const request::Present& /*present*/, Fd /*process*/) {
  caller.is_pinged = false;
  core().resume(caller.subject);
}

void Service::handle(Caller& /*caller*/, const request::Begin& begin, Fd /*process*/) {
  core().begin(begin.id, begin.notes);
}

void Service::handle(Caller& caller, const request::GiveUp& give_up, Fd /*process*/) {
  const std::string& id = give_up.asked.id;
  if (give_up.signal != 0) {
    lose_waiter(id, give_up.why, give_up.signal);
    return;
  }
  const LeaseRequest* waiter = core_.waiter(id);
  const action::Offer* offer = core_.offer_to(id);
  const Lease* lease = core_.lease(id);
  if (lease != nullptr && lease->has_begun && lease->is_logged()) lease = nullptr;
  Event refusal = request_event(EventType::refused,
                                waiter != nullptr ? *waiter : lease_request_of(caller.peer, give_up.asked, {}), "");
  if (offer != nullptr || lease != nullptr)
    refusal = lease_event(EventType::refused, offer != nullptr ? offer->lease : *lease);
  // A lease that has begun logs its own end. Refusals that cost the caller nothing must not crowd out other lines.
  if (core_.lease(id) != lease) refusal.id.clear();
  if (waiter != nullptr || lease != nullptr || !scribe_.is_behind())
    scribe_.record(refusal_event(refusal, Error(give_up.why, give_up.code)));
  core().leave(id);
  if (lease == nullptr) {
    unbind(id);
    send(caller.number, reply::Done{});
    return;
  }
  core().give_back(id);
  caller.awaited = id;
}

void Service::handle(Caller& caller, const request::Hold& hold, Fd process) {
  refresh_host();
  if (core_.lease(hold.id) != nullptr) {  // the client is repeating its request
    send(caller.number, reply::Done{});
    return;
  }
  const Inventory& inventory = core_.inventory();
  const Selection gpus = inventory.find(hold.gpus);
  if (gpus.empty() || core_.waiter(hold.id) != nullptr) throw Error("the probe's GPUs are no longer on this host");
  Lease lease{.id = hold.id};
  lease.since = uptime();
  lease.holder = {.kind = HolderKind::probe, .name = hold.name};
  lease.holder.processes = {identify(process_behind(std::move(process))), caller.peer.process};
  lease.held = holding_of(inventory, gpus);
  lease.needs = {.requests = lease.held.slots, .for_probe = true};
  if (hold.inside.empty()) {
    for (const Lease& other : core_.leases_and_offers()) {
      if (overlap(held_gpus(inventory, other), gpus)) throw Error(other.describe() + " holds its card");
    }
    store_.put(lease_path(lease.id), lease_text(lease));
  } else {
    const Lease* holder = core_.lease(hold.inside);
    if (holder == nullptr) throw Error("its lease has ended");
    lease.nesting = nesting_in(*holder);
    // If /run is full, the enclosing holder's file has to stand for the probe too.
    store_.put_soon(lease_path(lease.id), lease_text(lease));
  }
  core().take(lease);
  watch_processes(lease, false);
  send(caller.number, reply::Done{});
}

}  // namespace gpuslot
