// Which time limit a request gets.
#pragma once

#include "policy/lease.hpp"

namespace gpuslot {

/// The shorter of two limits, where nothing is no limit.
inline std::optional<Duration> shorter_of(std::optional<Duration> one, std::optional<Duration> other) {
  return one && other ? std::min(one, other) : one ? one : other;
}

/// The shortest that the slots of these GPUs have.
std::optional<Duration> limit_of_slots(const Inventory& inventory, const Selection& gpus);

/// The longest that a request could get from any of the slots that would do. Nothing if one of them has none.
std::optional<Duration> longest_limit_of_slots(const Inventory& inventory, const Needs& needs, uid_t user);

/// That of a lease for this request on these GPUs.
std::optional<Duration> limit_for(const Inventory& inventory, const LeaseRequest& request, const Selection& gpus);

}  // namespace gpuslot
