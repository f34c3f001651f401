// A lease or a waiter as a file. A waiter's has the keys of a lease with no GPUs, since release 0.2 requires them.
#pragma once

#include "policy/lease.hpp"

namespace gpuslot {

std::string lease_text(const Lease& lease);
/// Throws on anything malformed. The text is untrusted: nothing in it is ever used as a path or a command.
Lease parse_lease(std::string_view text);

std::string waiter_text(const Waiter& waiter);
/// Nothing if it is of another boot. Throws as parse_lease does.
std::optional<Waiter> parse_waiter(std::string_view text);

/// Whether the log has the lease's start, and is to have its end.
bool is_logged(const Lease& lease);

}  // namespace gpuslot
