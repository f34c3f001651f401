// Which lease is inside which. Joining, ending, capacity, verdicts and reports all ask here.
//
// A lease names the jobs around it by their ids. A caller chooses its own id, and could choose the id of a job that has
// ended. So an id names a job only if the lease and the job have the same owner, or the job is root's, or the lease is
// root's and has the job's owner in Nesting::member.
#pragma once

#include "policy/lease.hpp"

namespace gpuslot {

/// Returns whether `inner` is inside `outer`, directly or by way of others among `leases`. No lease is inside itself.
bool is_inside(const Lease& inner, const Lease& outer, const Leases& leases);

/// Returns the nesting for a lease that joins this job.
Nesting nesting_in(const Lease& job);

/// Leases with equal keys count as one holder: a job, and all that is or was inside it.
using HolderKey = std::pair<std::string_view, uid_t>;
HolderKey holder_key(const Lease& lease, const Leases& leases);

/// Returns whether the lease is a standby lease with no job inside it.
bool is_idle_standby(const Lease& lease, const Leases& leases);

}  // namespace gpuslot
