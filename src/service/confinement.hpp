// Which cgroup is a holder's own. The service works that out from the holder's process, and never from a path that a
// caller names. Only such a cgroup is fenced, admitted by the guard or killed.
#pragma once

#include "confine/cgroup.hpp"
#include "policy/lease.hpp"
#include "sys/json_fields.hpp"

namespace gpuslot {

/// The cgroup that `run` has started its command in, if that is a job's cgroup of the lease's owner's, holds nothing
/// else, and is no other lease's.
std::optional<Cgroup> cgroup_made_by_caller(const Lease& lease, const Leases& leases);

/// Makes a cgroup for the command of `run`, moves it there, and hands the cgroup to the lease's owner. It is a child of
/// the command's own, so the job keeps its caller's limits, accounting and end. Only from the cgroup of an earlier job
/// of that user's does it go beside that one. Moving a process takes the kernel milliseconds.
std::string make_job_cgroup(const Lease& lease);

/// The `run` of a job that was detached inside another.
struct JobLeaver {
  ProcessId process;
  uid_t user = 0;
  bool is_in_schedulers_job = false;
};
GPUSLOT_JSON_FIELDS(JobLeaver, process, user, is_in_schedulers_job)

/// Moves it out of the cgroups of its user's jobs, to where the outermost of them was started. Returns true.
bool move_out_of_jobs(const JobLeaver& leaver);

/// The cgroup of a container that has not started. Throws, with the fix, unless it holds that container alone and lies
/// within what is delegated to the lease's owner.
Cgroup cgroup_of_container(const Lease& lease, const Leases& leases);

/// Whether the cgroup v2 with this path, or one above it, has been handed to this user.
bool is_delegated_to(const std::string& cgroup, uid_t user);
bool is_job_cgroup_of(const std::string& cgroup, uid_t user);

/// Fences the holder to its GPUs, and to those of the kept nodes that belong to no slot.
void fence_holder(const Cgroup& cgroup, const Lease& lease, const Inventory& inventory, const std::vector<Node>& kept);

}  // namespace gpuslot
