// What a peer may ask of the service. SECURITY.md has these rules as a table.
#pragma once

#include "client/protocol.hpp"
#include "policy/core.hpp"

namespace gpuslot {

/// The user and the process at the other end of a connection, as the kernel reports them.
struct Peer {
  uid_t uid = 0;
  ProcessId process;
};

/// Throws unless the request is well formed and this peer may make it. Every request passes here first.
void require_right(const Peer& peer, const Request& request, const Core& core);

/// Converts an Ask that has passed require_right into the core's request. The caller still has to fill in the holder's
/// processes and the jobs around it.
LeaseRequest lease_request_of(const Peer& peer, const request::Ask& ask, Duration now);

}  // namespace gpuslot
