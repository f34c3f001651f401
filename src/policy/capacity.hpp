// Whether each GPU may be handed out, and to how many more.
#pragma once

#include <sys/types.h>

#include <array>
#include <string>
#include <vector>

#include "inventory/inventory.hpp"
#include "policy/lease.hpp"

namespace gpuslot {

/// A slot shows the last of these that holds for any of its GPUs.
enum class State { free, leased, foreign, drained, unhealthy, offline, missing };
inline constexpr std::array all_states{State::free,      State::leased,  State::foreign, State::drained,
                                       State::unhealthy, State::offline, State::missing};

inline std::string state_name(State state) {
  constexpr std::array names{"free", "leased", "foreign", "drained", "unhealthy", "offline", "missing"};
  return names.at(static_cast<std::size_t>(state));
}

/// Whether a GPU may be handed out, leases aside.
struct Condition {
  State state = State::free;
  std::string reason;
  bool ends_silently = false;            ///< it can end with no event to wait on, as sysfs sends none
  bool left_its_driver = false;          ///< since the inventory was made
  std::vector<pid_t> foreign_processes;  ///< those that use it with no lease
  bool needs_setup = false;              ///< its vendor's cards are no longer as the inventory has them
  std::optional<unsigned> host_index;    ///< with needs_setup: the index that it has now
  bool drained = false;                  ///< whatever its state
  Duration last_failure{};               ///< the uptime at which its last holder failed; 0 if that one passed
  bool fails_checks = false;             ///< the quick ones, whatever its state
  bool is_outage = false;                ///< it is unhealthy through the host's fault, and not the card's
  std::optional<Duration> since;         ///< the time since 1970 at which a mark gave it its state
  std::uint64_t idle_vram = 0;           ///< what its driver and a desktop keep of its memory
  bool hides_memory = false;             ///< it does not tell how much of that each process has
};

/// One for each GPU of the inventory.
using Conditions = std::vector<Condition>;

/// The inventory with what has changed since it was made. A runtime counts only the GPUs that are there now.
Inventory as_observed(Inventory inventory, const Conditions& conditions);

/// The holders that share one GPU by memory. Together they fill its slot.
struct Sharing {
  unsigned holders = 0;
  unsigned most_holders = 1;
  std::uint64_t promised = 0;  ///< their shares, or their use where that is more
  std::uint64_t room = 0;      ///< what the GPU has free while it is idle
  bool is_closed = false;      ///< to further ones
};

/// One GPU, as the picker sees it.
struct Capacity {
  unsigned shares = 0;
  unsigned holders = 0;
  bool usable = true;       ///< false while offline, unhealthy, foreign or missing
  Duration last_failure{};  ///< as in Condition
  Sharing sharing;

  [[nodiscard]] bool has_room() const { return usable && holders < shares; }
  [[nodiscard]] bool has_room_for(std::uint64_t vram) const {
    const bool is_open = holders == 0 || (sharing.holders > 0 && !sharing.is_closed);
    return usable && is_open && sharing.holders < sharing.most_holders && sharing.promised + vram <= sharing.room;
  }
  void add_share(std::uint64_t vram) {
    holders = std::max(holders, shares);
    sharing.holders += 1;
    sharing.promised += vram;
  }
};
using Capacities = std::vector<Capacity>;

/// The host with every GPU healthy and nothing leased.
Capacities idle_capacities(const Inventory& inventory);
/// The same with the leases counted in, but for those whose time limits have ended `at` that uptime.
Capacities leased_capacities(const Inventory& inventory, const Leases& leases, Duration at = Duration::min());
/// The same with the conditions counted in, as they are for a request with these needs.
Capacities capacities_for(const Needs& needs, Capacities capacities, const Conditions& conditions);

}  // namespace gpuslot
