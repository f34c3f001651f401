// The core's part in a card's fault: noticing the fault under a holder, ending a stalled holder, and recovery.
#include "policy/core.hpp"
#include "policy/tree.hpp"
#include "sys/lists.hpp"

namespace gpuslot {
namespace {

/// The cards are polled, since a card can leave the bus, and a reset can hang, with no record in the kernel's log.
constexpr Duration between_watches = std::chrono::seconds(5);
/// A noisy log must not keep the service busy.
constexpr Duration least_between_watches = std::chrono::seconds(1);
constexpr Duration between_rechecks = std::chrono::seconds(10);

}  // namespace

void Core::watch_cards() {
  if (is_watching_ || std::ranges::none_of(leases_, &Lease::is_logged)) return;
  if (next_watch_ == Duration(0)) next_watch_ = now_ + between_watches;
  if (!has_come(next_watch_)) return;
  is_watching_ = true;
  next_watch_ = now_ + between_watches;
  actions_.emplace_back(action::WatchCards{});
}

// The kernel's records usually come in bursts, and setting up each container's network writes some. So the look is
// delayed until the rest of the burst has come.
void Core::kernel_has_news() {
  if (next_watch_ != Duration(0)) next_watch_ = std::min(next_watch_, now_ + least_between_watches);
}

void Core::watched(const std::optional<std::vector<CardFault>>& faults) {
  is_watching_ = false;
  if (!faults) return;
  for (Lease& each : leases_) {
    Progress& progress = progress_.at(each.id);
    if (!each.is_logged() || !each.has_begun || each.termination || has_just_ended(each, progress)) continue;
    const auto is_on_held_gpu = [&](const CardFault& fault) {
      return std::ranges::any_of(each.held.gpus, [&](const GpuId& gpu) { return gpu.overlaps(fault.gpu); });
    };
    const auto found = std::ranges::find_if(*faults, is_on_held_gpu);
    note_fault(each, progress, found == faults->end() ? std::nullopt : std::optional(found->cause));
  }
}

void Core::note_fault(Lease& lease, Progress& progress, const std::optional<std::string>& fault) {
  if (lease.standby) {
    // The lease of a worker that has no job ends at once. The worker loses nothing, and would otherwise keep the card
    // from being recovered.
    if (!fault || lease.result || !is_idle_standby(lease, leases_) || has_offer_inside(lease)) return;
    lease.fault = fault;
    set_result(lease, {.message = *fault});
    return;
  }
  if (lease.fault.has_value() == fault.has_value()) return;
  lease.fault = fault;
  progress.stalled_since = now_;
  measure_soon(progress);
  actions_.emplace_back(action::Store{lease});
  if (is_enclosed(lease)) return;  // only the enclosing job is warned
  std::string text = fault ? "warning: " + *fault : join(lease.held.slots, ", ") + " works again";
  if (const auto limit = inventory_.settings.health.end_holders; fault && limit)
    text += fmt::format(". The job will be ended once it has done no work for {}", format_duration(*limit));
  actions_.emplace_back(action::Warn{lease, text});
}

void Core::end_if_stalled(Lease& lease, Progress& progress, const UseReading& reading) {
  const auto limit = inventory_.settings.health.end_holders;
  if (!reading.is_stalled || is_enclosed(lease)) progress.stalled_since = now_;
  if (!lease.fault || !limit || now_ - reading.age < progress.stalled_since + *limit) return;
  const std::string why = fmt::format("it has done no work for {}, and {}", format_duration(*limit), *lease.fault);
  terminate(lease, {.why = "the job was ended, as " + why, .at_limit = true, .blames_host = true}, why);
}

void Core::start_recoveries() {
  if (to_recover_.empty()) return;
  const Leases held = leases_and_offers();
  const auto must_wait = [&](const GpuId& gpu) {
    const Selection card = inventory_.find({gpu.card()});
    const auto holds_it = [&](const Lease& each) { return overlap(held_gpus(inventory_, each), card); };
    // Recovery also waits for an owed probe, which would otherwise take the card in the same moment.
    const auto is_owed_to_it = [&](const Waiter& each) {
      return each.needs.is_owed &&
             std::ranges::count(inventory_.slots_of(card), each.needs.requests.at(0), &Slot::name) > 0;
    };
    return std::ranges::any_of(held, holds_it) || std::ranges::any_of(queue_, is_owed_to_it);
  };
  action::Recover recover{without(to_recover_, must_wait)};
  std::erase_if(to_recover_, [&](const GpuId& gpu) { return contains(recover.gpus, gpu); });
  if (!recover.gpus.empty()) actions_.emplace_back(std::move(recover));
}

// No event marks the end of an outage, so the GPUs that it has closed are probed for as long as anybody waits.
void Core::follow_outages() {
  action::Recheck recheck;
  for (std::size_t gpu = 0; gpu < conditions_.size(); ++gpu) {
    if (conditions_[gpu].is_outage) recheck.gpus.push_back(inventory_.gpus[gpu].id);
  }
  const auto is_probe = [](const Waiter& each) { return each.needs.for_probe; };
  if (recheck.gpus.empty() || is_rechecking_ || std::ranges::all_of(queue_, is_probe)) return;
  if (now_ < next_recheck_) {
    next_observation_ = std::min(next_observation_.value_or(next_recheck_), next_recheck_);
    return;
  }
  is_rechecking_ = true;
  actions_.emplace_back(std::move(recheck));
}

void Core::rechecked() {
  is_rechecking_ = false;
  next_recheck_ = now_ + between_rechecks;
  next_observation_ = now_;
}

}  // namespace gpuslot
