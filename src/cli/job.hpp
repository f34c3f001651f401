// What `run`, `acquire`, `env` and `check` have in common.
#pragma once

#include "cli/commands.hpp"
#include "leases/acquire.hpp"

namespace gpuslot::cli {

/// A wish for a job of these processes, the first of which may itself belong to a job.
Wish job_wish(const GpuOptions& options, const std::string& name, const std::vector<ProcessId>& processes);

/// Takes the lease, and logs it or the refusal.
Lease take_lease(Sleeper& sleeper, const Wish& wish);

/// For a process on the host that is in our device cgroup.
Environment host_variables(Inventory inventory, const Selection& gpus);
Environment job_variables(const Lease& lease);

Json variables_json(const Environment& environment);
/// What follows --device, for exactly these GPUs.
Strings cdi_names(const Inventory& inventory, const Selection& gpus);

}  // namespace gpuslot::cli
