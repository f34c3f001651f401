// The core's state, and its start from what was stored.
#include "policy/core.hpp"

#include <utility>

#include "policy/tree.hpp"
#include "sys/lists.hpp"

namespace gpuslot {

Core::Core(Inventory inventory, Memory memory, Duration now)
    : now_(now),
      inventory_(std::move(inventory)),
      conditions_(inventory_.gpus.size()),
      served_(std::move(memory.served)) {
  for (Lease& lease : memory.leases) add_lease(std::move(lease));
  for (LeaseRequest& request : memory.waiters) {
    // A lease is stored before its waiter's file is removed, so a restart in between finds both.
    const Lease* taken = lease(request.id);
    if (taken != nullptr && !taken->result && taken->holder.kind == request.holder.kind) {
      actions_.emplace_back(action::ForgetPlace{request.id});
    } else {
      add_waiter(std::move(request));
    }
  }
}

Actions Core::advance() {
  next_time_.reset();
  // Releasing a lease can let the enclosing job or a waiter go on, so repeat until a pass releases nothing.
  std::size_t count_before = 0;
  do {
    count_before = leases_.size();
    for (Lease& each : leases_) {
      Progress& progress = progress_.at(each.id);
      keep_limits(each, progress);
      advance_end(each, progress);
    }
    const auto is_over = [&](const Lease& each) { return progress_.at(each.id).step == Step::release; };
    auto over = std::find_if(leases_.begin(), leases_.end(), is_over);
    while (over != leases_.end()) {
      const Lease ended = std::move(*over);
      over = leases_.erase(over);
      release(ended);
      over = std::find_if(over, leases_.end(), is_over);
    }
  } while (leases_.size() != count_before);
  follow_predecessors();
  watch_cards();
  start_recoveries();
  patrol();
  watch_offers();
  start_observation();
  return std::exchange(actions_, {});
}

const Lease* Core::lease(const std::string& id) const {
  const auto found = std::ranges::find(leases_, id, &Lease::id);
  return found == leases_.end() ? nullptr : &*found;
}

Lease* Core::find_lease(const std::string& id) { return const_cast<Lease*>(lease(id)); }

const LeaseRequest* Core::waiter(const std::string& id) const {
  const auto found = places_.find(id);
  return found == places_.end() ? nullptr : &found->second.request;
}

const action::Offer* Core::offer_to(const std::string& id) const {
  const auto found = places_.find(id);
  return found == places_.end() || !found->second.offer ? nullptr : &*found->second.offer;
}

Memory Core::memory() const {
  Memory all{.leases = leases_, .served = served_};
  for (const auto& [id, place] : places_) {
    if (place.request.has_waited && !place.request.only_watches) all.waiters.push_back(place.request);
  }
  return all;
}

void Core::wake_at(Duration moment) { next_time_ = std::min(next_time_.value_or(moment), moment); }

bool Core::has_come(Duration moment) {
  if (now_ < moment) wake_at(moment);
  return now_ >= moment;
}

void Core::add_lease(Lease lease) {
  Progress& progress = progress_[lease.id];
  progress = {.last_measure = now_, .idle_since = now_, .stalled_since = now_};
  // A standby lease is not measured, since each of the worker's jobs is. The first look comes early, and only gives the
  // next look something to compare with.
  if (lease.is_logged() && !lease.standby) progress.next_measure = now_ + shortest_measure;
  for (const Lease& job : leases_) {
    if (!is_inside(lease, job, leases_)) continue;
    progress_.at(job.id).is_inside_changed = true;
    if (lease.is_logged()) progress_.at(job.id).has_new_work_inside = true;
  }
  if (leases_.empty()) {
    next_patrol_ = {};
    next_watch_ = {};
  }
  leases_.insert(std::ranges::upper_bound(leases_, lease.since, {}, &Lease::since), std::move(lease));
}

Leases Core::leases_and_offers() const {
  Leases all = leases_;
  for (const auto& id : offered_) all.push_back(places_.at(id).offer->lease);
  return all;
}

void Core::take(Lease lease) {
  const std::string id = lease.id;
  Lease* known = find_lease(id);
  if (known != nullptr && known->holder.kind == lease.holder.kind) {
    *known = std::move(lease);
    return;
  }
  std::erase_if(leases_, [&](const Lease& starting) { return starting.id == id; });
  add_lease(std::move(lease));
  if (places_.contains(id)) {
    places_.at(id).offer.reset();
    std::erase(offered_, id);
    remove_waiter(id);
  }
  // In a fair queue, a grant changes who is next.
  if (std::ranges::any_of(leased_capacities(inventory_, leases_), &Capacity::has_room)) next_observation_ = now_;
}

void Core::begin(const std::string& id, Strings notes) {
  Lease* found = find_lease(id);
  if (found == nullptr || found->has_begun || (found->result && found->result->is_given_back)) return;
  found->has_begun = true;
  if (!found->is_logged()) return;
  actions_.emplace_back(action::LogStart{*found, std::move(notes)});
  actions_.emplace_back(action::Store{*found});
}

void Core::host_changed(Inventory inventory, Selection drained) {
  inventory_ = std::move(inventory);
  drained_ = std::move(drained);
  conditions_.assign(inventory_.gpus.size(), {});
  last_observation_.reset();
  while (!offered_.empty()) withdraw_offer(places_.at(offered_.back()));
  is_observation_stale_ = is_observing_;
  next_observation_ = now_;
}

}  // namespace gpuslot
