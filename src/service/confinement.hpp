// Finds or makes a holder's own cgroup. The service works it out from the holder's process, and never from a path that
// a caller names. Only such a cgroup is fenced, admitted by the guard or killed.
#pragma once

#include "confine/cgroup.hpp"
#include "policy/lease.hpp"
#include "sys/json_fields.hpp"

namespace gpuslot {

/// Returns the cgroup that `run` has started its command in. Returns nullopt unless it is a job's cgroup that belongs
/// to the lease's owner, holds no other process, and belongs to no other lease.
std::optional<Cgroup> cgroup_made_by_caller(const Lease& lease, const Leases& leases);

/// Makes a cgroup for the command of `run`, moves the command there, delegates the cgroup to the lease's owner, and
/// returns its path. The new cgroup is a child of the command's present one, so the job keeps its caller's limits and
/// accounting, and ends with its caller's cgroup. If the command is in the cgroup of an earlier job of the same user,
/// the new cgroup goes beside that job's instead. Moving a process takes the kernel milliseconds.
std::string make_job_cgroup(const Lease& lease);

/// The `run` of a job that was detached inside another.
struct JobLeaver {
  ProcessId process;
  uid_t user = 0;
  bool is_in_schedulers_job = false;
};
GPUSLOT_JSON_FIELDS(JobLeaver, process, user, is_in_schedulers_job)

/// Moves the leaver's process out of the cgroups of its user's jobs, to where the outermost of those jobs was started.
/// Always returns true, since a worker's task needs a result.
bool move_out_of_jobs(const JobLeaver& leaver);

/// Returns the cgroup of a container that has not started. Throws, with the fix, unless the cgroup holds that container
/// alone and lies within a cgroup that is delegated to the lease's owner.
Cgroup cgroup_of_container(const Lease& lease, const Leases& leases);

/// Returns whether a cgroup above the cgroup v2 with this path has been delegated to this user. Always true for root.
bool is_delegated_to(const std::string& cgroup, uid_t user);
bool is_job_cgroup_of(const std::string& cgroup, uid_t user);

/// Fences the holder to its GPUs, and to those of the kept nodes that belong to no slot.
void fence_holder(const Cgroup& cgroup, const Lease& lease, const Inventory& inventory, const std::vector<Node>& kept);

}  // namespace gpuslot
