// The core's part in `change` and `--first`.
#include "policy/core.hpp"
#include "policy/time_limits.hpp"
#include "policy/tree.hpp"
#include "sys/lists.hpp"

namespace gpuslot {
namespace {

Error no_limit_to_add_to(const std::string& who) {
  return {who + " has no time limit", "give it one, without the +", Exit::usage};
}

Error past_slots_limit(const std::string& id, Duration of_slots, Duration wanted) {
  return {fmt::format("its slot limits a job to {}", format_duration(of_slots)),
          fmt::format("sudo gpuslot change {:.8} --time-limit {}", id, format_duration(wanted))};
}

}  // namespace

void Core::put_first(const std::string& id, uid_t by) {
  if (!places_.contains(id)) return;
  Place& place = places_.at(id);
  place.request.first_by = by;
  apply_first(place);
  if (place.request.first_by) actions_.emplace_back(action::KeepPlace{place.request});
}

void Core::apply_first(Place& place) {
  LeaseRequest& request = place.request;
  if (!request.first_by || !request.after.empty()) return;
  const bool is_by_root = request.first_by == 0U;
  request.first_by.reset();
  if (is_by_root) {
    request.needs.is_urgent = true;
    request.ticket = next_ticket();
    update_waiter(place);
    if (request.has_waited) actions_.emplace_back(action::KeepPlace{request});
  } else {
    move_before_own_waiters(request);
  }
  sort_queue();
}

// The user's waiters only swap places among themselves, so no other user's waiter moves back.
void Core::move_before_own_waiters(const LeaseRequest& moved) {
  std::vector<Place*> own;
  for (const Waiter& each : queue_) {
    Place& place = places_.at(each.id);
    const Needs& needs = each.needs;
    const bool has_ordinary_place = !place.offer && !place.request.only_watches && each.after.empty() &&
                                    !needs.for_probe && !needs.is_urgent && !needs.is_requeued;
    if (has_ordinary_place && each.holder.uid == moved.holder.uid && needs.exclusive_in == moved.needs.exclusive_in)
      own.push_back(&place);
    if (each.id == moved.id) break;
  }
  if (own.size() < 2 || own.back()->request.id != moved.id) return;
  const auto places = mapped(own, [](const Place* each) {
    return std::pair(each->request.ticket, each->request.place.value_or(each->request.arrival));
  });
  for (std::size_t index = 0; index < own.size(); ++index) {
    LeaseRequest& request = own[index]->request;
    std::tie(request.ticket, request.place) = places[(index + 1) % own.size()];
    update_waiter(*own[index]);
    if (request.has_waited) actions_.emplace_back(action::KeepPlace{request});
  }
}

Duration Core::change_limit(const std::string& id, uid_t by, Duration time, bool adds) {
  // A request that has given its lease back and asked again has both a lease and a place. The limit is then the
  // waiter's.
  if (Lease* found = find_lease(id); found != nullptr && !(found->result && places_.contains(id)))
    return change_holders_limit(*found, by, time, adds);
  if (!places_.contains(id)) throw Error(fmt::format("{:.8} has ended. See: gpuslot jobs", id));
  return change_waiters_limit(places_.at(id), by, time, adds);
}

Duration Core::change_waiters_limit(Place& place, uid_t by, Duration time, bool adds) {
  LeaseRequest& request = place.request;
  const std::string who = request.holder.describe(request.id);
  if (request.holder.kind == HolderKind::probe || request.standby) throw Error(who + " can have no time limit");
  const auto of_slots = longest_limit_of_slots(inventory_, request.needs, request.holder.uid);
  const auto before = request.outranks_slots ? request.time_limit : shorter_of(request.time_limit, of_slots);
  if (adds && !before) throw no_limit_to_add_to(who);
  const Duration limit = adds ? *before + time : time;
  if (by != 0 && of_slots && limit > std::max(*of_slots, before.value()))
    throw past_slots_limit(request.id, *of_slots, limit);
  request.outranks_slots = by == 0 || (request.outranks_slots && limit <= before);
  request.time_limit = limit;
  request.is_limit_changed = true;
  withdraw_offer(place);
  update_waiter(place);
  if (request.has_waited) actions_.emplace_back(action::KeepPlace{request});
  next_observation_ = now_;
  return limit;
}

void Core::require_room_until(const Lease& lease, uid_t by, Duration end) const {
  if (end <= lease.ends.value_or(Duration::max())) return;
  const auto of_slots = limit_of_slots(inventory_, held_gpus(inventory_, lease));
  if (by != 0 && of_slots && end > lease.since + *of_slots)
    throw past_slots_limit(lease.id, *of_slots, end - lease.since);
  for (const Lease& job : leases_) {
    if (!job.ends || end <= *job.ends || !is_inside(lease, job, leases_)) continue;
    throw Error(fmt::format("it is inside {}, which ends sooner", job.describe()), "change that job's limit");
  }
  if (!lease.gap || end <= lease.gap->end) return;
  for (const auto& id : lease.gap->waiters) {
    if (waiter(id) == nullptr) continue;
    throw Error(fmt::format("it was let into a gap before {}, so its limit can be {} at most",
                            waiter(id)->holder.describe(id), format_duration(lease.gap->end - lease.since)));
  }
}

Duration Core::change_holders_limit(Lease& lease, uid_t by, Duration time, bool adds) {
  if (!lease.is_logged() || lease.standby) throw Error(lease.describe() + " can have no time limit just now");
  if (lease.termination || progress_.at(lease.id).step >= Step::verdict) throw Error(lease.describe() + " is ending");
  if (adds && !lease.ends) throw no_limit_to_add_to(lease.describe());
  const Duration end = (adds ? *lease.ends : lease.since) + time;
  if (end <= now_) {
    throw Error(fmt::format("{} has run for {} already", lease.describe(), format_duration(now_ - lease.since)),
                fmt::format("for more time, --time-limit +{}; to end it, gpuslot cancel {}", format_duration(time),
                            lease.short_id()));
  }
  require_room_until(lease, by, end);
  if (!lease.nesting.parent.empty()) lease.own_end = end;
  for (Lease& each : leases_) {
    if (&each != &lease && (!each.is_logged() || !is_inside(each, lease, leases_))) continue;
    // A member may not shorten the limit of a lease that root has started inside the member's job.
    if (by != 0 && each.holder.uid != by && end < each.ends.value_or(Duration::max())) continue;
    each.ends = shorter_of(each.own_end, end);
    each.is_limit_changed = true;
    progress_.at(each.id).is_warned_of_time = false;
    actions_.emplace_back(action::Store{each});
  }
  next_observation_ = now_;  // a gap may have opened
  return end - lease.since;
}

}  // namespace gpuslot
