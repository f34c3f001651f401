// Keeping the command of `run` to its GPUs.
#pragma once

#include "jobs/job.hpp"
#include "monitor/monitor.hpp"

namespace gpuslot {

/// Nothing where the job is to have variables only. Throws, with the fix, where it needs a fence and can have none.
std::optional<JobCgroup> cgroup_for(const Job& job, const Inventory& inventory, const JobOptions& options);

/// Fences the command, which has not started yet, sets its slots' limits, and brings the lease up to date. Returns what
/// could not be had, for the log; with `insists` it throws that.
Strings confine(JobCgroup& cgroup, Acquired& held, bool insists);

/// Throws if a device cgroup keeps the command from one of its GPUs.
void check_access(const Acquired& held, const Monitor& monitor);

/// For a process that gets no fence: throws, with the fix, if the guard would refuse it its GPU.
void require_way_past_guard(pid_t pid);

}  // namespace gpuslot
