// Which time limit a request gets.
#pragma once

#include "policy/lease.hpp"

namespace gpuslot {

/// Returns the shorter of two limits, where nullopt means no limit.
inline std::optional<Duration> shorter_of(std::optional<Duration> one, std::optional<Duration> other) {
  if (one && other) return std::min(one, other);
  return one ? one : other;
}

/// Returns the shortest time limit among the slots of these GPUs.
std::optional<Duration> limit_of_slots(const Inventory& inventory, const Selection& gpus);

/// Returns the longest time limit that the slots could give a request with these needs. Returns nullopt if slots with
/// no limit could meet the request.
std::optional<Duration> longest_limit_of_slots(const Inventory& inventory, const Needs& needs, uid_t user);

/// Returns the time limit of a lease for this request on these GPUs.
std::optional<Duration> limit_for(const Inventory& inventory, const LeaseRequest& request, const Selection& gpus);

}  // namespace gpuslot
