// Which idle holders have to go for those who wait.
#pragma once

#include "policy/order.hpp"

namespace gpuslot {

/// Whether a waiter would be served if this holder ended, and perhaps some others of `idle`, but not otherwise.
/// `situation.earlier` is the whole queue, in the order in which it is served. The first of `idle` go first.
bool is_wanted_gone(const Situation& situation, const Leases& idle, const Lease& holder);

}  // namespace gpuslot
