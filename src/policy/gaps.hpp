// Backfill: a later job may use reserved GPUs, if its time limit ends before their waiter could start.
#pragma once

#include "policy/order.hpp"

namespace gpuslot {

/// The GPUs that an earlier waiter keeps from a request.
struct Reservation {
  const Waiter* waiter = nullptr;
  Demand demand;
  Selection gpus;
};

/// Returns false if no reservation can have a gap, so that the caller need not work out every reservation.
bool may_have_gaps(const Situation& situation);

/// Looks for a gap for a request that the reservations keep from free GPUs. `taken` has the reservations counted in.
/// Sets `turn.gpus` and `turn.gap` if the request fits, and otherwise `turn.longest_gap`.
void fill_gap(const Situation& situation, const LeaseRequest& request, const Demand& demand,
              const std::vector<Reservation>& reservations, const Capacities& taken, Turn& turn);

}  // namespace gpuslot
