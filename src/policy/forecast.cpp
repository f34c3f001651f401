#include "policy/forecast.hpp"

#include "policy/decide.hpp"
#include "policy/picker.hpp"
#include "policy/subset.hpp"
#include "policy/time_limits.hpp"
#include "sys/lists.hpp"

namespace gpuslot {
namespace {

std::string reason_for(const Situation& situation, const Waiter& waiter, const Wait& wait) {
  const Inventory& inventory = situation.inventory;
  if (wait.obstacles.over_limit) return "at the limit for one user";
  if (wait.obstacles.reserved) return fmt::format("reserved for {:.8}", wait.reservers.back());
  const Capacities capacities = capacities_for(waiter.needs, idle_capacities(inventory), situation.conditions);
  const Selection closed = without(wait.obstacles.candidates, [&](std::size_t gpu) { return capacities[gpu].usable; });
  if (closed.empty() || pick(inventory, capacities, demand_of(inventory, waiter.needs, waiter.holder.uid)))
    return waiter.needs.vram == 0 ? "GPUs are held" : "no room for " + format_size(waiter.needs.vram);
  const Condition& condition = situation.conditions[closed[0]];
  const std::string cause = condition.reason.substr(0, condition.reason.find('\n'));
  return fmt::format("{} is {}{}{}", inventory.slots_of(closed).at(0)->name, state_name(condition.state),
                     cause.empty() ? "" : ": ", cause);
}

/// Returns why a waiter does not compete for the host's GPUs just now, or "" if the waiter does compete.
std::string reason_to_stand_aside(const Waiter& waiter) {
  if (!waiter.after.empty()) return fmt::format("after job {:.8}", waiter.after.front().id);
  if (waiter.paused) return "stopped";
  return waiter.needs.exclusive_in.empty() ? "" : "its job's GPUs are in use";
}

/// Plays the queue forward, from one holder's time limit to the next.
class Forecaster {
 public:
  explicit Forecaster(const Situation& situation)
      : present_(situation), in_turn_(situation.inventory), leases_(situation.leases), served_(situation.served) {
    // The waiters are already in the order in which they are served.
    in_turn_.settings.queue.order = QueueOrder::arrival;
    for (const Waiter& waiter : situation.earlier) {
      outlooks_[waiter.id].reason = reason_to_stand_aside(waiter);
      if (outlooks_[waiter.id].reason.empty()) queue_.push_back(waiter);
    }
  }

  std::vector<Outlook> run() {
    for (std::optional<Duration> now = present_.now; now && !queue_.empty() && starts_ < most_forecast_starts;) {
      serve(*now);
      now = end_next_leases(*now);
    }
    return mapped(present_.earlier, [&](const Waiter& waiter) { return outlooks_.at(waiter.id); });
  }

 private:
  struct Blocked {
    const Waiter* waiter;
    Wait wait;
    std::string reason;
  };

  void serve(Duration now) {
    std::vector<Blocked> blocked;  // saves decisions, since a long queue has few different needs
    const std::span<const Waiter> all(queue_);
    for (std::size_t position = 0; position < queue_.size(); ++position) {
      Waiter& waiter = queue_[position];
      std::string& reason = outlooks_.at(waiter.id).reason;
      const LeaseRequest request = as_request(waiter);
      const auto alike = std::ranges::find_if(blocked, [&](const Blocked& earlier) {
        return can_wait_behind(in_turn_, *earlier.waiter, request) && earlier.wait.holds_for(waiter.time_limit);
      });
      if (alike != blocked.end()) {
        if (reason.empty()) reason = alike->reason;
        continue;
      }
      const Situation situation{in_turn_, present_.conditions,      leases_, all.first(position),
                                now,      all.subspan(position + 1)};
      Decision decision = decide(situation, request);
      if (const auto* wait = std::get_if<Wait>(&decision)) {
        if (reason.empty()) reason = reason_for(situation, waiter, *wait);
        blocked.push_back({&waiter, *wait, reason});
        continue;
      }
      waiter.paused = true;
      auto* grant = std::get_if<Grant>(&decision);
      if (reason.empty()) reason = grant != nullptr ? "about to start" : std::get<Refuse>(decision).why;
      if (grant != nullptr) start(std::move(grant->lease));
    }
    std::erase_if(queue_, std::mem_fn(&Waiter::paused));
  }

  void start(Lease lease) {
    ++starts_;
    outlooks_.at(lease.id).start = lease.since;
    const auto waiter = std::ranges::find(queue_, lease.id, &Waiter::id);
    lease.place = waiter->arrival();
    served_[lease.holder.uid] = {lease.since, waiter->arrival()};
    leases_.push_back(std::move(lease));
  }

  /// Ends the leases whose time limits come next. Returns the uptime at which they end, or nullopt if no lease has a
  /// limit.
  std::optional<Duration> end_next_leases(Duration now) {
    std::optional<Duration> next;
    for (const Lease& lease : leases_) next = shorter_of(next, lease.ends);
    if (!next) return std::nullopt;
    next = std::max(*next, now);
    std::erase_if(leases_, [&](const Lease& lease) { return lease.ends && lease.ends <= next; });
    std::erase_if(queue_, [&](const Waiter& waiter) { return waiter.deadline && waiter.deadline < next; });
    if (present_.inventory.settings.queue.order == QueueOrder::fair)
      queue_ = in_order(present_.inventory, leases_, served_, queue_);
    return next;
  }

  const Situation& present_;
  Inventory in_turn_;
  Leases leases_;
  LastServed served_;
  std::vector<Waiter> queue_;
  std::map<std::string, Outlook> outlooks_;
  std::size_t starts_ = 0;
};

}  // namespace

std::vector<Outlook> forecast(const Situation& situation) { return Forecaster(situation).run(); }

}  // namespace gpuslot
