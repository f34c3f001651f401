// Judges the simulated host by counting. It calls nothing of the policy's.
#pragma once

#include "host.hpp"

namespace gpuslot::simulation {

/// A free, healthy GPU may stand idle beside a waiter for this long.
constexpr Duration longest_delay = std::chrono::seconds(5);

/// Each returns the promise that is broken, or "".
std::string check_ends(Host& host);
std::string check_host(Host& host);
/// Before the lease is added to the host.
std::string check_grant(Host& host, const Client& client, const Lease& lease);

bool is_open_to(const Slot& slot, const Client& client);

}  // namespace gpuslot::simulation
