// Judges the simulated host by counting. It calls nothing of the policy's.
#pragma once

#include "host.hpp"

namespace gpuslot::simulation {

/// A free, healthy GPU may stand idle beside a waiter for this long.
constexpr Duration longest_delay = std::chrono::seconds(5);

/// A lease may outlast its work by this long. That covers an idle leftover that is cancelled at the last moment, and
/// ignores SIGTERM.
constexpr Duration longest_end = std::chrono::seconds(25);

/// Each returns the promise that is broken, or "".
std::string check_release(const Body& body);
std::string check_host(Host& host);
/// Before the offer is added to the host. `is_fresh` if nothing has changed since the service looked.
std::string check_grant(Host& host, const Client& client, const Lease& lease, bool is_fresh);

bool is_open_to(const Slot& slot, const Client& client);

}  // namespace gpuslot::simulation
