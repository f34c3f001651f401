// Which idle or lingering holders have to go for those who wait.
#pragma once

#include "policy/order.hpp"

namespace gpuslot {

/// Returns the fewest of `holders` that have to end for the request to be served, preferring to end those early in the
/// list. Returns nullopt if ending them all would not be enough.
std::optional<Leases> fewest_to_end(const Situation& situation, const LeaseRequest& request, Leases holders);

/// Returns whether some waiter can be served only if `holder` ends, perhaps with others of `idle`. Holders early in
/// `idle` are ended first. `situation.earlier` must be the whole queue, in the order in which it is served.
bool is_wanted_gone(const Situation& situation, const Leases& idle, const Lease& holder);

}  // namespace gpuslot
