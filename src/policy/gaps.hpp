// Backfill: a later job may use reserved GPUs, if its time limit ends before their waiter could start.
#pragma once

#include "policy/order.hpp"

namespace gpuslot {

/// What an earlier waiter keeps from a request.
struct Reservation {
  const Waiter* waiter = nullptr;
  Demand demand;
  Selection gpus;
};

/// False if no reservation can have a gap, which spares working them all out.
bool may_have_gaps(const Situation& situation);

/// For a request that the reservations keep from free GPUs. `taken` has them counted in.
/// It sets `gpus` and `gap` of the turn if the request fits, and otherwise `longest_gap`.
void fill_gap(const Situation& situation, const LeaseRequest& request, const Demand& demand,
              const std::vector<Reservation>& reservations, const Capacities& taken, Turn& turn);

}  // namespace gpuslot
