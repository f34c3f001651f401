// Requests that may only be met from some of the GPUs: those of a job, or of a scheduler's allocation.
#pragma once

#include "leases/claim.hpp"
#include "leases/picker.hpp"

namespace gpuslot {

/// As pick(), where `any` and `all` range over these GPUs alone. Nothing if they do not suffice.
std::optional<Selection> pick_among(const Inventory& inventory, const Rooms& rooms, const Strings& requests,
                                    const Selection& gpus);

/// What a claim asks for, within its allocation if it has one. Throws Exit::never if that does not suffice.
Demand demand_of(const Inventory& inventory, const Claim& claim);

}  // namespace gpuslot
