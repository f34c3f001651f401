// The checks that run gpuslot's own programs, which they can only do in the sandbox.
#pragma once

#include "inventory/inventory.hpp"
#include "report.hpp"
#include "sandbox.hpp"

namespace gpuslot::suite {

/// Sets gpuslot up with a slot for each of these GPUs and no other, and puts them to work one after another.
void check_jobs(const Inventory& host, const Selection& gpus, const Sandbox& sandbox, Report& report);

/// What is left to do with no sandbox: the probe's work, and whether the runtime obeys our variables.
void check_without_jobs(const Inventory& host, const Selection& gpus, Report& report);

}  // namespace gpuslot::suite
