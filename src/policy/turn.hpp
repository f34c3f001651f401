#pragma once

#include "inventory/request.hpp"
#include "policy/order.hpp"

namespace gpuslot {

/// What the queue and the limit for each user leave for a request.
struct Turn {
  std::optional<Selection> gpus;
  std::vector<const Waiter*> reservers;  ///< none if too few GPUs are free in any case
  Selection reserved;                    ///< by the last of them
  bool over_limit = false;               ///< its user would hold more slots than one may
};

Turn take_turn(const Situation& situation, const std::vector<const Waiter*>& ahead, const LeaseRequest& request,
               const Demand& demand);

/// Whether two requests of these users, with the same needs, can have the same GPUs.
bool are_treated_alike(const Inventory& inventory, uid_t one, uid_t other);

}  // namespace gpuslot
