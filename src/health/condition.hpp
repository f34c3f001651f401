#pragma once

#include <functional>

#include "health/use.hpp"

namespace gpuslot {

/// A slot shows the last of these that holds for any of its GPUs.
enum class State { free, leased, foreign, unhealthy, offline, missing };
inline constexpr std::array all_states{State::free,      State::leased,  State::foreign,
                                       State::unhealthy, State::offline, State::missing};
std::string state_name(State state);

/// Whether a GPU may be handed out, leases aside.
struct Condition {
  State state = State::free;
  std::string reason;
  bool unannounced = false;      ///< it can end with no event to wait on, as sysfs sends none
  std::vector<pid_t> processes;  ///< those that use it with no lease
};

/// Whether a process that uses a GPU does so under a lease.
using IsTenant = std::function<bool(std::size_t gpu, pid_t pid)>;

/// The condition of each GPU of the inventory. Wakes no sleeping card.
/// Foreign use, which is the dearest to find, is looked for only on the GPUs in `search`.
std::vector<Condition> survey(const Inventory& inventory, const std::vector<bool>& search, const Sightings& sightings,
                              const IsTenant& is_tenant);

}  // namespace gpuslot
