// The core's queue: who waits, who has an offer, and when the host is observed for the waiters.
#include "policy/core.hpp"
#include "policy/tree.hpp"
#include "sys/lists.hpp"

namespace gpuslot {
namespace {

constexpr Duration between_offer_checks(250);
constexpr Duration longest_time_to_take = std::chrono::seconds(32);
constexpr Duration put_off_time(250);

}  // namespace

void Core::require_room_for(const LeaseRequest& request) const {
  const uid_t user = request.holder.uid;
  const auto past_limit = [](std::size_t limit, const char* what) {
    return Error(fmt::format("you have reached the limit of {} {} for one user", limit, what),
                 "wait until some have ended", Exit::timed_out);
  };
  std::size_t waiters = 0;
  std::vector<const Needs*> kinds{&request.needs};
  for (const Waiter& other : queue_) {
    if (other.holder.uid != user) continue;
    ++waiters;
    if (std::ranges::none_of(kinds, [&](const Needs* kind) { return *kind == other.needs; }))
      kinds.push_back(&other.needs);
  }
  if (waiters >= most_waiters_of_a_user) throw past_limit(most_waiters_of_a_user, "waiters");
  if (kinds.size() > most_kinds_of_waiters) throw past_limit(most_kinds_of_waiters, "different waiting requests");
  const auto held = std::ranges::count(leases_, user, [](const Lease& each) { return each.holder.uid; });
  if (static_cast<std::size_t>(held) >= most_leases_of_a_user) throw past_limit(most_leases_of_a_user, "leases");
}

void Core::ask(LeaseRequest request) {
  // A request may have a lease's id only if it takes that lease over, or has given the lease back and asks again.
  const Lease* same = lease(request.id);
  const bool may_share_id = same == nullptr || (same->holder.uid == request.holder.uid &&
                                                (same->holder.kind == HolderKind::starting || same->result));
  const auto names_it = [&](const Lease& other) {
    return other.nesting.parent == request.id || other.nesting.root == request.id;
  };
  if (places_.contains(request.id) || !may_share_id || std::ranges::any_of(leases_, names_it))
    throw Error("the request's id is in use", Exit::usage);
  choose_job(request);
  if (request.holder.uid != 0) require_room_for(request);
  // A request that asks again gets the place of its first arrival.
  request.ticket = request.arrival < now_ ? static_cast<std::uint64_t>(request.arrival.count()) << 16 : next_ticket();
  if (!request.follows.empty()) admit_successor(request);
  const std::string id = request.id;
  add_waiter(std::move(request));
  apply_first(places_.at(id));
}

std::uint64_t Core::next_ticket() {
  last_ticket_ = std::max(static_cast<std::uint64_t>(now_.count()) << 16, last_ticket_ + 1);
  return last_ticket_;
}

void Core::sort_queue() {
  std::ranges::stable_sort(queue_, {}, [&](const Waiter& each) { return rank_in_queue(places_.at(each.id).request); });
  next_observation_ = now_;
}

void Core::add_waiter(LeaseRequest request) {
  last_ticket_ = std::max(last_ticket_, request.ticket);
  const auto position = std::ranges::upper_bound(queue_, rank_in_queue(request), {}, [&](const Waiter& other) {
    return rank_in_queue(places_.at(other.id).request);
  });
  queue_.insert(position, as_waiter(request));
  if (request.has_waited) next_look_at_predecessors_ = now_;
  Place& place = places_[request.id];
  place.request = std::move(request);
  update_waiter(place);
  next_observation_ = now_;
}

void Core::update_waiter(const Place& place) {
  const LeaseRequest& request = place.request;
  Waiter& seen = *std::ranges::find(queue_, request.id, &Waiter::id);
  seen = as_waiter(request);
  seen.paused =
      seen.paused || request.only_watches || place.offer || (now_ < place.put_off_until && !place.keeps_claim);
}

void Core::remove_waiter(const std::string& id) {
  if (const LeaseRequest& request = places_.at(id).request; request.has_waited && !request.only_watches)
    actions_.emplace_back(action::ForgetPlace{id});
  queue_.erase(std::ranges::find(queue_, id, &Waiter::id));
  places_.erase(id);
  next_look_at_predecessors_ = now_;
}

void Core::leave(const std::string& id) {
  if (!places_.contains(id)) return;
  withdraw_offer(places_.at(id));
  remove_waiter(id);
  next_observation_ = now_;
}

void Core::withdraw_offer(Place& place) {
  if (!place.offer) return;
  if (is_observing_) just_ended_.push_back(place.offer->lease);
  std::erase(offered_, place.request.id);
  place.offer.reset();
  update_waiter(place);
  next_observation_ = now_;
}

void Core::pause(const std::string& id) {
  if (!places_.contains(id) || places_.at(id).request.paused) return;
  Place& place = places_.at(id);
  place.request.paused = true;
  place.request.has_waited = true;
  withdraw_offer(place);
  update_waiter(place);
  actions_.emplace_back(action::KeepPlace{place.request});
  next_observation_ = now_;
}

void Core::resume(const std::string& id) {
  if (!places_.contains(id) || !places_.at(id).request.paused) return;
  Place& place = places_.at(id);
  place.request.paused = false;
  update_waiter(place);
  actions_.emplace_back(action::KeepPlace{place.request});
  next_observation_ = now_;
}

void Core::put_off(const std::string& id, const std::string& why, bool keeps_claim) {
  if (offer_to(id) == nullptr) return;
  Place& place = places_.at(id);
  place.put_off_until = now_ + put_off_time;
  place.put_off_for = why;
  place.keeps_claim = keeps_claim;
  withdraw_offer(place);
}

void Core::watch_offers() {
  for (const auto& id : Strings(offered_)) {
    Place& place = places_.at(id);
    if (has_come(place.offer_ends)) {
      // A waiter that is merely slow, as on an overloaded host, must succeed in the end. So its next offer lasts
      // longer.
      place.time_to_take = std::min(2 * place.time_to_take, longest_time_to_take);
      pause(id);
    } else if (has_come(place.next_check)) {
      actions_.emplace_back(action::CheckWaiter{id});
      place.next_check = now_ + between_offer_checks;
      wake_at(place.next_check);
    }
  }
}

void Core::owe_probes(const Strings& slots) {
  for (const auto& slot : slots) {
    const Needs needs{.requests = {slot}, .for_probe = true, .even_offline = true, .is_owed = true};
    if (std::ranges::any_of(queue_, [&](const Waiter& other) { return other.needs == needs; })) continue;
    const std::uint64_t ticket = next_ticket();
    // No caller can choose such an id, as callers' ids have only hex digits.
    LeaseRequest request{.id = fmt::format("owed{:028x}", ticket),
                         .holder = {.kind = HolderKind::probe, .name = "after a failure"},
                         .needs = needs,
                         .arrival = now_,
                         .ticket = ticket,
                         .has_waited = true};
    actions_.emplace_back(action::KeepPlace{request});
    add_waiter(std::move(request));
  }
}

bool Core::can_be_joined(const Lease& job, const LeaseRequest& request) const {
  const Progress& progress = progress_.at(job.id);
  const bool has_command = !job.result && !progress.main_ended;
  // Nothing that starts while a job is being terminated may prolong the termination.
  const bool is_being_ended = job.termination && !job.termination->spares_containers;
  if (is_being_ended && (!has_command || now_ >= job.termination->since + time_to_end)) return false;
  // A tmux server may outlast the command that first started it, and the server's later windows are not part of that
  // job.
  if (request.holder.processes.caller || !job.is_run()) return has_command;
  return progress.step == Step::running || progress.step == Step::last_process;
}

void Core::choose_job(LeaseRequest& request) const {
  const Lease* job = nullptr;
  for (const auto& id : request.jobs_around) {
    job = lease(id);
    if (job != nullptr && can_be_joined(*job, request)) break;
    job = nullptr;
  }
  request.job = job == nullptr ? "" : job->id;
  request.needs.exclusive_in = request.exclusive ? request.job : "";
  request.needs.every_share = request.exclusive && job == nullptr;
  // `drain` does not wait for a worker that has no job, so such a worker may not start a job on a drained GPU.
  request.job_is_drained =
      job != nullptr && is_idle_standby(*job, leases_) && overlap(held_gpus(inventory_, *job), drained_);
}

void Core::start_observation() {
  if (queue_.size() == offered_.size()) next_observation_.reset();
  if (is_observing_ || !next_observation_ || !has_come(*next_observation_)) return;
  next_observation_.reset();
  is_observing_ = true;
  action::Observe observe;
  bool has_competitor = false;
  bool has_only_takeovers = true;
  for (const Waiter& waiter : queue_) {
    if (waiter.only_stands_in_line) {
      has_competitor = true;
      observe.asks_libraries = true;
      has_only_takeovers = false;
      observe.asks_for_memory = observe.asks_for_memory || waiter.needs.vram != 0;
      continue;
    }
    Place& place = places_.at(waiter.id);
    if (place.offer) {
      place.is_observed = false;
      continue;
    }
    LeaseRequest& request = place.request;
    place.is_observed = true;
    if (!request.jobs_around.empty() || place.put_off_until != Duration(0)) {
      choose_job(request);
      update_waiter(place);
    }
    has_only_takeovers = has_only_takeovers && takes_over_a_lease(leases_, request);
    if (!competes_for_gpus(leases_, request) || (!request.after.empty() && request.has_waited)) continue;
    has_competitor = true;
    observe.asks_for_memory = observe.asks_for_memory || request.needs.vram != 0;
    // A vendor's library can take seconds to start, so a container relies on what `check` has noted instead.
    observe.asks_libraries =
        observe.asks_libraries || request.holder.kind == HolderKind::job || request.needs.for_probe;
    if (!request.in_use.empty() || (request.needs.allocation && !request.needs.allocation->sharing_job.empty()))
      observe.with_own_work.push_back(request);
  }
  // prestart usually follows precreate within moments, so the observation that was made for precreate still serves.
  if (has_only_takeovers && last_observation_ && now_ < *last_observation_ + polling_interval) {
    is_observing_ = false;
    serve({});
    if (next_observation_) wake_at(*next_observation_);
    return;
  }
  if (has_competitor) {
    const Capacities capacities = leased_capacities(inventory_, leases_and_offers());
    observe.searched = without(inventory_.offered(), [&](std::size_t gpu) {
      return !capacities[gpu].has_room() && !(observe.asks_for_memory && capacities[gpu].has_room_for(1));
    });
  }
  actions_.emplace_back(std::move(observe));
}

void Core::observed(HostView view) {
  is_observing_ = false;
  const bool is_stale = std::exchange(is_observation_stale_, false);
  if (!is_stale) {
    conditions_ = std::move(view.conditions);
    last_observation_ = now_;
    follow_outages();
    serve(view);
  }
  just_ended_.clear();
}

void Core::cannot_observe(const Error& error) {
  is_observing_ = false;
  is_observation_stale_ = false;
  just_ended_.clear();
  // A waiter that already has a place keeps it until its deadline. Only the others, if they have no offer, get the
  // error.
  for (const Waiter& each : std::vector(queue_)) {
    const LeaseRequest& request = places_.at(each.id).request;
    if (places_.at(each.id).offer || (request.has_waited && now_ < request.deadline.value_or(Duration::max())))
      continue;
    actions_.emplace_back(action::Reject{request, error});
    remove_waiter(each.id);
  }
  next_observation_ = now_ + polling_interval;
}

}  // namespace gpuslot
