// The GPUs that a scheduler has given to a job.
#pragma once

#include <sys/types.h>

#include "hardware/host_files.hpp"
#include "inventory/inventory.hpp"
#include "policy/capacity.hpp"
#include "policy/request.hpp"

namespace gpuslot {

/// Returns the GPUs that a job's variables say it was given. Returns nullopt if the variables are not a job's, or if
/// the job's scheduler does not hand out this host's GPUs. Throws if the variables name a GPU that cannot be identified
/// for sure.
std::optional<Allocation> allocation_in(const Variables& env, const Inventory& inventory, const HostFiles& host);

/// Calls allocation_in for the first of these processes that has a scheduler's variables. Returns nullopt if none has.
std::optional<Allocation> find_allocation(const std::vector<pid_t>& pids, const Inventory& inventory);

/// Calls find_allocation for a process and its ancestors. Returns nullopt where find_allocation would throw.
std::optional<Allocation> known_allocation_of(pid_t pid, const Inventory& inventory);

/// Calls find_allocation. If that throws and the calling process is inside a gpuslot job that has an allocation,
/// returns that job's allocation. A container's hook may have left the cgroup that showed the GPUs.
std::optional<Allocation> find_allocation_in_job(const std::vector<pid_t>& pids, const Inventory& inventory,
                                                 const std::string& named_job = "");

/// Returns whether the process is in a job of the scheduler with this name, whatever the process's variables are. Also
/// returns true if the process has just ended.
bool runs_under_scheduler(std::string_view name, pid_t pid);

/// Returns the process that runs the scheduler's job which these ancestors are in, or nullopt if that process is not in
/// view.
std::optional<ProcessId> supervisor_of(const Allocation& allocation, const std::vector<pid_t>& ancestors);

/// Removes this cgroup and those above it, as far as they are empty and below a scheduler's scope.
void remove_schedulers_cgroups(const std::string& path);

/// Returns whether any of these processes has the variables of a scheduler's job, with or without GPUs.
bool is_in_a_schedulers_job(const std::vector<pid_t>& pids);

}  // namespace gpuslot
