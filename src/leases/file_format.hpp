// A lease or a waiter as a file. The parsers throw on anything malformed. What they return is still only a member's
// word, and the rest of the program has it from leases/trust.hpp.
#pragma once

#include "policy/lease.hpp"

namespace gpuslot {

std::string lease_text(const Lease& lease);
/// One of another boot has lapsed.
Lease parse_lease(std::string_view text);

std::string waiter_text(const Waiter& waiter);
Waiter parse_waiter(std::string_view text);

/// "lease-PID-RANDOM.NAMESPACE.MONITOR.NUMBER...": enough to keep its GPUs closed for as long as its holder may live,
/// should its text be damaged.
std::string new_lease_name(const Lease& lease);
/// The damaged lease that this name stands for; nothing if it is no lease's.
std::optional<Lease> lease_named(const std::string& name);

/// Whether the log has the lease's start, and is to have its end.
bool is_logged(const Lease& lease);

}  // namespace gpuslot
