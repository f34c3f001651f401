// Who had each GPU last, and whether that holder failed. These records decide between equal slots, and whether a GPU is
// cleaned for its next user.
#pragma once

#include "policy/lease.hpp"

namespace gpuslot {

/// The file has its full size from the start, so that a full disk loses nothing.
constexpr std::size_t last_holders_size = 32768;

struct LastHolder {
  Duration failed{};  ///< the uptime at which the last holder failed; 0 if that holder passed
  std::optional<uid_t> user;
};

/// Returns the last holder of each GPU, in the order of the inventory.
std::vector<LastHolder> last_holders(const Inventory& inventory);

void note_user(const Lease& lease);
void note_result(const Lease& lease, bool failed);

}  // namespace gpuslot
