// One round of the core's decisions, on an observation that has just come in.
#include "policy/core.hpp"
#include "policy/overview.hpp"
#include "policy/wanted.hpp"
#include "sys/lists.hpp"

namespace gpuslot {

/// How long after an offer the waiter is first checked. A waiter that can run has usually taken its offer by then, and
/// so costs no check.
constexpr Duration first_offer_check(50);

/// How far past its deadline a request waits for a lingering lease that is giving way, whose end may need a probe.
constexpr Duration time_to_reclaim = std::chrono::seconds(30);

struct Core::Round {
  const HostView& view;
  Leases held;  ///< the leases, the offers, and Core::just_ended_
  /// For each kind of request that has to wait, the position of the first such waiter and its decision. This saves
  /// decisions, since a long queue has few different needs.
  std::vector<std::pair<std::size_t, Wait>> waiting;
  std::vector<std::pair<Place*, Obstacles>> listeners;  ///< the waiters that want to know what they wait for
  Strings reservers;
  Strings gone;
  std::optional<Duration> next;

  void look_again(Duration moment) { next = std::min(next.value_or(moment), moment); }
};

void Core::serve(const HostView& view) {
  Round round{view, leases_and_offers()};
  std::ranges::move(just_ended_, std::back_inserter(round.held));
  for (std::size_t position = 0; position < queue_.size(); ++position) decide_for(position, round);
  for (const auto& id : round.gone) remove_waiter(id);
  for (const auto& id : round.reservers) actions_.emplace_back(action::CheckWaiter{id});
  if (!round.gone.empty()) round.look_again(now_);
  if (round.next) next_observation_ = std::min(next_observation_.value_or(*round.next), *round.next);
  if (round.listeners.empty()) return;

  std::map<std::string, std::size_t> numbers;
  std::map<std::string, std::size_t> lengths;  // each job has a queue of its own for the waiters inside it
  for (const Waiter& each : in_order(inventory_, leases_, served_, queue_)) {
    const Place& place = places_.at(each.id);
    if (!place.offer && !place.request.only_watches && each.after.empty())
      numbers[each.id] = ++lengths[each.needs.exclusive_in];
  }
  for (const auto& [place, obstacles] : round.listeners) {
    const std::string& id = place->request.id;
    const std::string number = numbers.contains(id) ? fmt::format("; number {} in the queue", numbers.at(id)) : "";
    // A waiter is told again only if something has changed. A holder's age does not count as a change.
    std::string news = number + obstacles.also;
    for (const std::size_t gpu : obstacles.candidates) news += conditions_[gpu].drained ? "; drained" : "";
    if (place->announced == news) continue;
    place->announced = news;
    actions_.emplace_back(action::Announce{id, describe(obstacles, round.held) + number});
  }
}

void Core::reject(std::size_t position, const Error& error, Round& round) {
  Waiter& waiter = queue_[position];
  actions_.emplace_back(action::Reject{places_.at(waiter.id).request, error});
  round.gone.push_back(waiter.id);
  waiter.paused = true;
}

Situation Core::situation_at(std::size_t position, const Round& round) const {
  const std::span<const Waiter> all(queue_);
  return {inventory_, conditions_, round.held, all.first(position), now_, all.subspan(position + 1), served_};
}

void Core::keep_behind_predecessors(std::size_t position, Round& round) {
  Place& place = places_.at(queue_[position].id);
  const LeaseRequest& request = place.request;
  // A request that can never be met is refused at once, while its caller is still there.
  if (!request.has_waited) {
    next_look_at_predecessors_ = now_;
    const Decision decision = decide(situation_at(position, round), request);
    if (const auto* refusal = std::get_if<Refuse>(&decision); refusal != nullptr && !refusal->why.empty()) {
      reject(position, Error(refusal->why, refusal->code), round);
      return;
    }
  }
  const std::string obstacle = fmt::format("job {:.8} has not ended", request.after.front().id);
  if (request.deadline && now_ >= *request.deadline) {
    const std::string waited = format_duration(*request.deadline - request.arrival);
    reject(position, Error(fmt::format("{}; waited {}", obstacle, waited), Exit::timed_out), round);
    return;
  }
  keep_waiting(place, {.obstacles = {.also = obstacle}, .until = request.deadline}, round);
}

void Core::decide_for(std::size_t position, Round& round) {
  Waiter& waiter = queue_[position];
  const auto is_behind = [&](const std::pair<std::size_t, Wait>& earlier) {
    const Waiter& first = queue_[earlier.first];
    return earlier.second.holds_for(waiter.time_limit) && !first.paused && first.needs == waiter.needs &&
           are_treated_alike(inventory_, first.holder.uid, waiter.holder.uid);
  };
  if (waiter.only_stands_in_line && std::ranges::any_of(round.waiting, is_behind)) return;

  Place& place = places_.at(waiter.id);
  const LeaseRequest& request = place.request;
  if (!place.is_observed || place.offer) return;
  const bool is_due = request.deadline && now_ >= *request.deadline;
  if (!request.after.empty()) {
    keep_behind_predecessors(position, round);
    return;
  }

  // The job that the request was to join, or the lease that it was to take over, may have ended since the observation
  // began. No search for foreign use was made for this request, so it needs a new observation.
  const Lease* job = request.job.empty() ? nullptr : lease(request.job);
  const bool has_lost_its_job = !request.job.empty() && (job == nullptr || !can_be_joined(*job, request));
  if (has_lost_its_job || std::ranges::count(just_ended_, request.id, &Lease::id) > 0) {
    round.look_again(now_);
    return;
  }
  if (const Lease* given_back = lease(request.id); given_back != nullptr && given_back->result) return;
  if (request.paused || now_ < place.put_off_until) {
    if (is_due) {
      const Error error(request.paused ? "it was stopped or did not answer when its turn came" : place.put_off_for,
                        !request.paused && place.keeps_claim ? Exit::failed : Exit::timed_out);
      reject(position, error, round);
    } else {
      keep_waiting(place, {.obstacles = {.also = place.put_off_for}, .until = request.deadline}, round);
    }
    return;
  }

  const auto own_work = round.view.own_work.find(request.id);
  const bool has_own_work = own_work != round.view.own_work.end();
  const bool competes = competes_for_gpus(leases_, request);
  const bool stands_in_line =
      !has_own_work && request.in_use.empty() && !request.outranks_slots && (competes || request.exclusive);
  if (const auto alike = std::ranges::find_if(round.waiting, is_behind);
      alike != round.waiting.end() && stands_in_line && !is_due && !request.job_is_drained) {
    waiter.only_stands_in_line = request.holder.kind == HolderKind::job && request.jobs_around.empty() &&
                                 !request.deadline && !request.wants_news && !request.needs.allocation &&
                                 place.put_off_until == Duration(0);
    keep_waiting(place, {.obstacles = alike->second.obstacles, .until = request.deadline}, round);
    return;
  }

  LeaseRequest asked = request;
  if (has_own_work) asked.needs.own_processes = own_work->second;
  const Situation situation = situation_at(position, round);
  Decision decision = decide(situation, asked);
  if (auto* grant = std::get_if<Grant>(&decision)) {
    make_offer(place, std::move(*grant), round);
    return;
  }
  const bool is_reclaiming = reclaim_for(situation, asked);
  if (const auto* wait = std::get_if<Wait>(&decision)) {
    if (stands_in_line) round.waiting.emplace_back(position, *wait);
    keep_waiting(place, *wait, round);
    return;
  }
  const Refuse& refusal = std::get<Refuse>(decision);
  if (!refusal.why.empty()) {
    reject(position, Error(refusal.why, refusal.code), round);
    return;
  }
  if (const Duration latest = request.deadline.value() + time_to_reclaim; is_reclaiming && now_ < latest) {
    keep_waiting(place, {.obstacles = refusal.obstacles, .until = latest}, round);
    return;
  }
  // The request's time has run out. But a reserver that has been stopped since it was last checked must not cost the
  // request its GPU, so each reserver is checked once more before the refusal.
  asked.deadline.reset();
  const Decision with_time = refusal.obstacles.reserved ? decide(situation, asked) : decision;
  const auto* wait = std::get_if<Wait>(&with_time);
  const auto is_checked = [&](const std::string& id) { return contains(place.checked_reservers, id); };
  Strings unchecked;
  if (wait != nullptr) unchecked = without(wait->reservers, is_checked);
  for (const auto& id : unchecked) {
    place.checked_reservers.push_back(id);
    add_once(round.reservers, id);
  }
  if (!unchecked.empty()) {
    round.look_again(now_);
    return;
  }
  const std::string why = fmt::format("{}; waited {}. See: gpuslot status", describe(refusal.obstacles, round.held),
                                      format_duration(request.deadline.value() - request.arrival));
  reject(position, Error(why, refusal.code), round);
}

// Returns whether lingering leases are all that stands in the request's way. If so, makes those leases give way.
bool Core::reclaim_for(const Situation& situation, const LeaseRequest& request) {
  const bool is_routine_probe = request.needs.for_probe && !request.needs.even_offline;
  if (is_routine_probe || std::ranges::none_of(situation.leases, &Lease::lingers)) return false;
  const auto needed =
      fewest_to_end(situation, request, without(situation.leases, [](const Lease& each) { return !each.lingers; }));
  if (!needed) return false;
  for (const Lease& each : *needed) have_yield(each.id);
  return true;
}

void Core::make_offer(Place& place, Grant grant, Round& round) {
  const LeaseRequest& request = place.request;
  grant.lease.needs.own_processes.clear();
  action::Offer offer{std::move(grant.lease), std::move(grant.gpus), ++last_offer_};
  if (!grant.is_new || request.only_watches) {
    round.gone.push_back(request.id);
    actions_.emplace_back(action::Satisfy{request.id, std::move(offer)});
    return;
  }
  if (competes_for_gpus(leases_, request)) served_[request.holder.uid] = {now_, offer.lease.arrival()};
  round.held.push_back(offer.lease);
  // An owed probe has no caller. Its lease starts with a failed result, and exists only to get the verdict.
  if (request.needs.is_owed) {
    offer.lease.result = {.kind = WorkResult::Kind::failed, .time = now_};
    actions_.emplace_back(action::Store{offer.lease});
    add_lease(std::move(offer.lease));
    round.gone.push_back(request.id);
    std::ranges::find(queue_, request.id, &Waiter::id)->paused = true;
    return;
  }
  place.offer = offer;
  place.offer_ends = now_ + place.time_to_take;
  place.next_check = now_ + first_offer_check;
  offered_.push_back(request.id);
  update_waiter(place);
  actions_.emplace_back(std::move(offer));
}

void Core::keep_waiting(Place& place, const Wait& wait, Round& round) {
  LeaseRequest& request = place.request;
  if (!request.has_waited) {
    request.has_waited = true;
    actions_.emplace_back(action::KeepPlace{request});
    measure_idle_holders();
  }
  if (wait.until) round.look_again(*wait.until);
  if (wait.needs_polling) round.look_again(now_ + polling_interval);
  if (now_ < place.put_off_until) round.look_again(place.put_off_until);
  for (const auto& id : wait.reservers) add_once(round.reservers, id);
  if (request.wants_news && !request.paused) round.listeners.emplace_back(&place, wait.obstacles);
}

std::string Core::describe(const Obstacles& obstacles, const Leases& leases) const {
  std::string text = Overview(inventory_, conditions_, leases).obstacles(obstacles.candidates, [&](const Lease& each) {
    return fmt::format(" of {} for {}", user_mark(each.holder.uid), format_duration(now_ - each.since));
  });
  if (!obstacles.also.empty()) text += (text.empty() ? "" : "; ") + obstacles.also;
  if (obstacles.reserved_by) text += " of " + user_mark(*obstacles.reserved_by);
  return text;
}

}  // namespace gpuslot
