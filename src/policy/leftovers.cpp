// How long the processes that outlive a job's command keep its lease.
#include "policy/core.hpp"
#include "policy/ending.hpp"
#include "policy/tree.hpp"
#include "sys/lists.hpp"

namespace gpuslot {
namespace {

/// How long a leftover that does not have the GPU open keeps the lease. The leftover may be about to open the GPU, or
/// be loading its data first. The shorter time applies if the GPU is wanted.
constexpr Duration shortest_grace = std::chrono::seconds(9);
constexpr Duration longest_grace = std::chrono::minutes(10);
/// A process that ends this soon after the command, as the rest of a pipeline may, does not count as a leftover.
constexpr Duration time_to_settle(100);

}  // namespace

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
  const bool lingers = !is_in_use && passed >= shortest_grace;
  if (lease.lingers != lingers) {
    lease.lingers = lingers;
    actions_.emplace_back(action::Store{lease});
    next_observation_ = now_;
  }
  progress.not_before = now_ + pause_after(passed);
  if (passed < shortest_grace) progress.not_before = std::min(progress.not_before, lease.result->time + shortest_grace);
  if (progress.is_told || !lease.is_run() || !lease.has_begun) return;
  // If nothing of the job is at work any more, the caller would not expect the GPU to be held when `run` returns. So
  // `run` then waits longer for the lease to end.
  const auto is_at_work_inside = [&](const Lease& other) {
    return other.is_logged() && !progress_.at(other.id).main_ended && is_inside(other, lease, leases_);
  };
  const bool is_tidying_up = remains.count == 0 && std::ranges::none_of(leases_, is_at_work_inside);
  if (passed < (is_tidying_up ? time_to_tidy_up : time_to_settle)) return;
  if (inventory_.settings.jobs.end_leftovers && !lease.termination) terminate(lease, {.spares_containers = true}, "");
  progress.wants_early_verdict = true;
  progress.was_kept = true;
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
  if (found == progress_.end() || found->second.must_yield) return;
  found->second.must_yield = true;
  found->second.not_before = {};
}

}  // namespace gpuslot
