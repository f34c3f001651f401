// Who is served before whom.
#pragma once

#include <map>
#include <span>

#include "inventory/request.hpp"
#include "policy/capacity.hpp"
#include "policy/lease.hpp"

namespace gpuslot {

/// A user's latest grant.
struct Served {
  Duration time{};     ///< uptime
  Duration arrival{};  ///< the arrival of the request that was granted
};
using LastServed = std::map<uid_t, Served>;

/// All that a decision depends on.
struct Situation {
  const Inventory& inventory;
  const Conditions& conditions;
  const Leases& leases;             ///< the live leases
  std::span<const Waiter> earlier;  ///< the live waiters that arrived before the request, in order
  Duration now{};                   ///< uptime
  std::span<const Waiter> later;    ///< the other waiters; only a fair queue and queue.per_user need them
  LastServed served;
};

/// Returns the waiters that are served before the request, in order.
std::vector<const Waiter*> waiters_ahead(const Situation& situation, const LeaseRequest& request);

/// Takes the whole queue in order of arrival, and returns it in the order in which it is served.
std::vector<Waiter> in_order(const Inventory& inventory, const Leases& leases, const LastServed& served,
                             const std::vector<Waiter>& queue);

/// Returns how many slots a user holds through requests that had arrived by `arrived_by`. A job and the leases inside
/// it count once.
std::size_t slots_held(const Leases& leases, uid_t user, Duration arrived_by = Duration::max());

/// What the queue and the limit for each user leave for a request.
struct Turn {
  std::optional<Selection> gpus;
  std::vector<const Waiter*> reservers;     ///< the waiters ahead that reserve GPUs; empty if too few are free anyway
  Selection reserved;                       ///< the GPUs that the last of the reservers has reserved
  bool over_limit = false;                  ///< the request's user would hold more slots than one user may
  const Waiter* keeps_the_limit = nullptr;  ///< with over_limit: that user's older waiter, if there is one
  std::optional<Gap> gap;                   ///< set if `gpus` are reserved for others, who cannot use them yet
  Duration longest_gap{};  ///< the longest time limit with which the request could have had reserved GPUs
};

Turn take_turn(const Situation& situation, const std::vector<const Waiter*>& ahead, const LeaseRequest& request,
               const Demand& demand);

/// Returns whether two requests with the same needs, one from each of these users, can have the same GPUs.
bool are_treated_alike(const Inventory& inventory, uid_t one, uid_t other);

}  // namespace gpuslot
