// Who had each GPU last, and how that went. It decides between equal slots, and whether a GPU is cleaned for its next
// user.
#pragma once

#include "policy/lease.hpp"

namespace gpuslot {

/// The file has its full size from the start, so that a full disk loses nothing.
constexpr std::size_t last_holders_size = 32768;

struct LastHolder {
  Duration failed{};  ///< uptime; 0 if it passed
  std::optional<uid_t> user;
};

/// One for each GPU of the inventory.
std::vector<LastHolder> last_holders(const Inventory& inventory);

void note_user(const Lease& lease);
void note_result(const Lease& lease, bool failed);

}  // namespace gpuslot
