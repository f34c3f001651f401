// Requests that may only be met from some of the GPUs: those of a job, or of a scheduler's allocation.
#pragma once

#include "policy/picker.hpp"

namespace gpuslot {

/// What is asked for, within the allocation if there is one. Throws Exit::never if that does not suffice.
Demand demand_of(const Inventory& inventory, const Needs& needs, uid_t uid);

/// The GPUs of a job that meet these needs, those that its other containers use least first.
/// Throws Exit::never if they do not suffice, as waiting could deadlock two jobs.
/// With `exclusive_of`, it takes none of those and none that another in the job has, and gives nothing if too few are
/// left.
std::optional<Selection> pick_within_job(const Inventory& inventory, const Conditions& conditions, const Leases& leases,
                                         const Lease& job, const Needs& needs,
                                         const std::optional<Selection>& exclusive_of);

}  // namespace gpuslot
