// Which lease is inside which. Joining, ending, capacity, verdicts and reports all ask here.
//
// A lease names the jobs around it by their ids. A caller chooses its id, and could choose that of a job that has
// ended. So a name counts only if both have one owner, or the job is root's, or the lease is root's and names the job's
// owner.
#pragma once

#include "policy/lease.hpp"

namespace gpuslot {

/// Directly, or by way of others among these leases. No lease is inside itself.
bool is_inside(const Lease& inner, const Lease& outer, const Leases& leases);

/// For a lease that joins this one.
Nesting nesting_in(const Lease& job);

/// Leases with equal keys count as one holder: a job, and all that is or was inside it.
using HolderKey = std::pair<std::string_view, uid_t>;
HolderKey holder_key(const Lease& lease, const Leases& leases);

/// Whether it is a standby lease with no job.
bool is_idle_standby(const Lease& lease, const Leases& leases);

}  // namespace gpuslot
