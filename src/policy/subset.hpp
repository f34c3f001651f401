// Requests that may only be met from some of the GPUs: those of a job, or of a scheduler's allocation.
#pragma once

#include "policy/picker.hpp"

namespace gpuslot {

/// As pick(), where `any` and `all` range over these GPUs alone. Nothing if they do not suffice.
std::optional<Selection> pick_among(const Inventory& inventory, const Capacities& capacities, const Strings& requests,
                                    const Selection& gpus);

/// What is asked for, within the allocation if there is one. Throws Exit::never if that does not suffice.
Demand demand_of(const Inventory& inventory, const Needs& needs);

/// The GPUs of a job that meet these needs, those that its other containers use least first.
/// Throws Exit::never if they do not suffice, as waiting could deadlock two jobs.
Selection pick_within_job(const Inventory& inventory, const Conditions& conditions, const Leases& leases,
                          const Lease& job, const Needs& needs);

}  // namespace gpuslot
