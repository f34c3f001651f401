// Which idle or lingering holders have to go for those who wait.
#pragma once

#include "policy/order.hpp"

namespace gpuslot {

/// The fewest of `holders` that have to end for the request to be served; the first go first. Nothing if not even all
/// would do.
std::optional<Leases> fewest_to_end(const Situation& situation, const LeaseRequest& request, Leases holders);

/// Whether a waiter would be served if this holder ended, and perhaps some others of `idle`, but not otherwise.
/// `situation.earlier` is the whole queue, in the order in which it is served. The first of `idle` go first.
bool is_wanted_gone(const Situation& situation, const Leases& idle, const Lease& holder);

}  // namespace gpuslot
