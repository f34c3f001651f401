// Which lease a process belongs to.
#pragma once

#include "policy/lease.hpp"

namespace gpuslot {

/// Give a job's id to what it starts.
constexpr const char* job_variable = "GPUSLOT_JOB";
constexpr const char* job_annotation = "gpuslot.job";

enum class Jobs { all, with_command };  ///< the latter leaves out those that only their leftovers still hold

/// The job that a process works for: the one that it names, or else the nearest among its ancestors, or else the one
/// in its environment, or else the one whose cgroup it is in. `ancestors` starts with the process itself.
/// Root may join any job. Others may join their own, and one that root has taken for an ancestor of theirs.
const Lease* find_job(const Leases& leases, const std::vector<pid_t>& ancestors, const std::string& named = "",
                      Jobs which = Jobs::all);

/// Whether a process uses a GPU under this lease. Where /proc cannot tell, it may.
bool runs_under(const Lease& lease, pid_t pid);

}  // namespace gpuslot
