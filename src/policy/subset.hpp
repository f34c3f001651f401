// Requests that may only be met from some of the GPUs: those of a job, or of a scheduler's allocation.
#pragma once

#include "policy/picker.hpp"

namespace gpuslot {

/// Returns what the needs ask for, within their allocation if they have one. Throws Exit::never if the GPUs do not
/// suffice.
Demand demand_of(const Inventory& inventory, const Needs& needs, uid_t uid);

/// Picks GPUs of the job that meet these needs, preferring those that the leases inside the job use least. Throws
/// Exit::never if the job's GPUs do not suffice, as waiting for more could deadlock two jobs.
/// With `exclusive_of`, avoids the GPUs in that list and those that another lease inside the job has, and returns
/// nullopt if too few are left.
std::optional<Selection> pick_within_job(const Inventory& inventory, const Conditions& conditions, const Leases& leases,
                                         const Lease& job, const Needs& needs,
                                         const std::optional<Selection>& exclusive_of);

}  // namespace gpuslot
