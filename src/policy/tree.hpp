// Which lease is inside which. Joining, ending, capacity, verdicts and reports all ask here.
//
// A lease names the jobs around it by their ids, which any member can copy. So a name counts only by a rule about both
// owners, whom the kernel vouches for: they are the same user, or the job is root's, or the lease is root's and
// names the job's owner.
#pragma once

#include "policy/lease.hpp"

namespace gpuslot {

/// Directly, or by way of others among these leases. No lease is inside itself.
bool is_inside(const Lease& inner, const Lease& outer, const Leases& leases);

/// Whether they are one lease, which may have been stored again in between.
inline bool is_same_lease(const Lease& one, const Lease& other) {
  return one.id == other.id && one.holder.uid == other.holder.uid;
}

/// For a lease that joins this one.
Nesting nesting_in(const Lease& job);

/// Leases with equal keys count as one holder: a job, and all that is or was inside it.
using HolderKey = std::pair<std::string_view, uid_t>;
HolderKey holder_key(const Lease& lease, const Leases& leases);

/// Whether it is a standby lease with no job.
bool is_idle_standby(const Lease& lease, const Leases& leases);

/// A lease of another user's that proves this one cannot have been granted that GPU; null if there is none.
const Lease* rightful_holder(const Inventory& inventory, const Lease& lease, std::size_t gpu, const Leases& leases);

}  // namespace gpuslot
