// The core's part in `run --after`. When a predecessor has gone, the core has the service read from the log how that
// job ended. So nothing more has to be stored, and a restart in between loses nothing.
#include "policy/core.hpp"
#include "sys/lists.hpp"

namespace gpuslot {

bool Core::is_live(const Predecessor& job) const {
  for (auto at = places_.lower_bound(job.id); at != places_.end() && at->first.starts_with(job.id); ++at) {
    if (at->second.request.holder.uid == job.uid) return true;
  }
  return std::ranges::any_of(leases_,
                             [&](const Lease& each) { return each.holder.uid == job.uid && each.is_named_by(job.id); });
}

void Core::follow_predecessors() {
  if (is_finding_endings_ || !next_look_at_predecessors_ || !has_come(*next_look_at_predecessors_)) return;
  next_look_at_predecessors_.reset();
  constexpr std::size_t most_at_once = 256;
  action::FindEndings find;
  for (const Waiter& each : queue_) {
    for (const Predecessor& job : each.after) {
      // A waiter must not be dismissed before it has heard that it has a place.
      if (find.jobs.size() < most_at_once && !is_live(job) && waiter(each.id)->has_waited) add_once(find.jobs, job);
    }
  }
  is_finding_endings_ = !find.jobs.empty();
  if (is_finding_endings_) actions_.emplace_back(std::move(find));
}

void Core::found_endings(const std::vector<PredecessorsEnd>& endings) {
  is_finding_endings_ = false;
  next_look_at_predecessors_ = endings.empty() ? now_ + polling_interval : now_;
  for (const PredecessorsEnd& end : endings) {
    const auto is_unaffected = [&](const Waiter& each) { return !contains(each.after, end.job); };
    for (const Waiter& follower : without(queue_, is_unaffected)) {
      Place& place = places_.at(follower.id);
      LeaseRequest& request = place.request;
      if (!end.failure.empty()) {
        actions_.emplace_back(
            action::Dismiss{request, fmt::format("job {:.8} {}", end.job.id, end.failure), end.is_lost});
        remove_waiter(follower.id);
        continue;
      }
      std::erase(request.after, end.job);
      if (request.after.empty()) {  // the job joins the queue only now
        request.arrival = now_;
        request.ticket = next_ticket();
        place.is_observed = false;
      }
      update_waiter(place);
      if (request.has_waited) actions_.emplace_back(action::KeepPlace{request});
    }
  }
  sort_queue();
  for (auto& [id, place] : places_) apply_first(place);
}

}  // namespace gpuslot
