// What `run`, `acquire` and `check` have in common.
#pragma once

#include "cli/commands.hpp"
#include "leases/acquire.hpp"

namespace gpuslot::cli {

/// A wish for a job of these processes, the first of which may itself belong to a job.
Wish job_wish(const GpuOptions& options, const std::string& name, const std::vector<ProcessId>& processes);

/// Takes the lease, and logs it or the refusal.
Lease take_lease(Sleeper& sleeper, const Wish& wish);

/// For a process on the host, which can reach every GPU.
Environment job_variables(const Lease& lease);

}  // namespace gpuslot::cli
