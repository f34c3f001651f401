// The GPUs that a scheduler has given to a job.
#pragma once

#include <sys/types.h>

#include "hardware/host_files.hpp"
#include "inventory/inventory.hpp"
#include "policy/capacity.hpp"
#include "policy/request.hpp"

namespace gpuslot {

/// Nothing where the variables are of no job, or of a scheduler that does not hand out this host's GPUs.
/// Throws if they name a GPU that cannot be told for sure.
std::optional<Allocation> allocation_in(const Variables& env, const Inventory& inventory, const HostFiles& host);

/// As allocation_in, for the first of these processes that has a scheduler's variables.
std::optional<Allocation> find_allocation(const std::vector<pid_t>& pids, const Inventory& inventory);

/// The same for one process and its ancestors. Returns nullopt also where it cannot be told.
std::optional<Allocation> known_allocation_of(pid_t pid, const Inventory& inventory);

/// As find_allocation, but where that cannot be told and these processes are inside a job of ours, what that job was
/// given. A container's hook may have left the cgroup that told.
std::optional<Allocation> find_allocation_in_job(const std::vector<pid_t>& pids, const Inventory& inventory,
                                                 const std::string& named_job = "");

/// Whether the process is in a job of the scheduler with this name, whatever its variables are; or has just ended.
bool runs_under_scheduler(std::string_view name, pid_t pid);

/// The process that runs the scheduler's job which these ancestors are in, if it is in view.
std::optional<ProcessId> supervisor_of(const Allocation& allocation, const std::vector<pid_t>& ancestors);

/// Removes this cgroup and those above it, as far as they are empty and below a scheduler's scope.
void remove_schedulers_cgroups(const std::string& path);

/// Whether any of these processes has the variables of a job, with or without GPUs.
bool is_in_a_schedulers_job(const std::vector<pid_t>& pids);

}  // namespace gpuslot
