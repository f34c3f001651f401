// Whether each GPU may be handed out, and to how many more holders.
#pragma once

#include <sys/types.h>

#include <array>
#include <string>
#include <vector>

#include "inventory/inventory.hpp"
#include "policy/lease.hpp"

namespace gpuslot {

/// The state of a GPU or a slot. A slot shows the last state in this list that holds for any of its GPUs.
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
  bool ends_silently = false;            ///< the state can end with no event to wait on, as sysfs sends none
  bool left_its_driver = false;          ///< the GPU has left its driver since the inventory was made
  std::vector<pid_t> foreign_processes;  ///< the processes that use the GPU with no lease
  bool needs_setup = false;              ///< the vendor's cards are no longer as the inventory has them
  std::optional<unsigned> host_index;    ///< with needs_setup: the index that the GPU has now
  bool drained = false;                  ///< the GPU is drained, whatever `state` says
  Duration last_failure{};               ///< the uptime at which the last holder failed; 0 if that holder passed
  bool fails_checks = false;             ///< the GPU fails the quick checks, whatever `state` says
  bool is_outage = false;                ///< the GPU is unhealthy through the host's fault, not the card's
  std::optional<Duration> since;         ///< the time since 1970 at which a mark gave the GPU its state
  std::uint64_t idle_vram = 0;           ///< the bytes of memory that the driver and a desktop keep
  bool hides_memory = false;             ///< the driver does not tell how much memory each process has
};

/// Has one condition for each GPU of the inventory.
using Conditions = std::vector<Condition>;

/// Returns the inventory with the changes that the conditions show. A GPU that has left its driver is marked missing,
/// and the host indices after it move down, since a runtime counts only the GPUs that are there now.
Inventory as_observed(Inventory inventory, const Conditions& conditions);

/// The holders that share one GPU by memory. Together they fill its slot.
struct Sharing {
  unsigned holders = 0;
  unsigned most_holders = 1;
  std::uint64_t promised = 0;  ///< the sum of the holders' shares, or of their use where that is more
  std::uint64_t room = 0;      ///< the bytes that the GPU has free while it is idle
  bool is_closed = false;      ///< no further holder may join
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

/// Returns the capacities of the host with every GPU healthy and nothing leased.
Capacities idle_capacities(const Inventory& inventory);
/// Returns the capacities with the leases counted in, except for the leases whose time limits have ended by uptime
/// `at`.
Capacities leased_capacities(const Inventory& inventory, const Leases& leases, Duration at = Duration::min());
/// Returns `capacities` with the conditions counted in, as they affect a request with these needs.
Capacities capacities_for(const Needs& needs, Capacities capacities, const Conditions& conditions);

}  // namespace gpuslot
