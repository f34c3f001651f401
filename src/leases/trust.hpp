// A lease or a waiter file is a member's word. It is checked here, as it is read, and the rest of the program may trust
// what comes out. SECURITY.md has the rules as a table.
#pragma once

#include "policy/lease.hpp"
#include "sys/fd.hpp"

namespace gpuslot {

/// Nothing if the name is no lease's, or the file has gone. One that cannot be read comes out as damaged.
std::optional<Lease> read_lease_file(const Fd& directory, const std::string& name);
/// Nothing if it has gone or cannot be read: unlike a lease, it stands for no GPU in use.
std::optional<Waiter> read_waiter_file(const Fd& directory, const std::string& name);

/// Takes from a lease the cgroup that is not its owner's, and a place in root's job that its process does not have.
/// This reads /proc and /sys, so it is not done under the lock. A container need be no descendant of its job, and
/// nothing can join it, so its place is doubted only on request.
void drop_false_claims(Lease& lease, const Leases& leases, bool even_containers = false);

/// For root, on a file of its own. In a rootless hook's user namespace, root and other members look alike, so this
/// gives the file an attribute that only root can set.
void mark_as_roots(const Fd& file);

/// Whether this user may end the lease or the waiter of that holder.
bool may_end(const Holder& holder);

}  // namespace gpuslot
