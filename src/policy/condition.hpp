#pragma once

#include <sys/types.h>

#include <array>
#include <string>
#include <vector>

namespace gpuslot {

/// A slot shows the last of these that holds for any of its GPUs.
enum class State { free, leased, foreign, unhealthy, offline, missing };
inline constexpr std::array all_states{State::free,      State::leased,  State::foreign,
                                       State::unhealthy, State::offline, State::missing};

inline std::string state_name(State state) {
  constexpr std::array names{"free", "leased", "foreign", "unhealthy", "offline", "missing"};
  return names.at(static_cast<std::size_t>(state));
}

/// Whether a GPU may be handed out, leases aside.
struct Condition {
  State state = State::free;
  std::string reason;
  bool ends_silently = false;            ///< it can end with no event to wait on, as sysfs sends none
  bool left_its_driver = false;          ///< since the inventory was made
  std::vector<pid_t> foreign_processes;  ///< those that use it with no lease
};

/// One for each GPU of the inventory.
using Conditions = std::vector<Condition>;

/// The GPUs that have left their driver.
inline std::vector<std::size_t> cards_gone(const Conditions& conditions) {
  std::vector<std::size_t> gone;
  for (std::size_t gpu = 0; gpu < conditions.size(); ++gpu) {
    if (conditions[gpu].left_its_driver) gone.push_back(gpu);
  }
  return gone;
}

}  // namespace gpuslot
