#pragma once

#include "doctor/examine.hpp"
#include "setup/host.hpp"

namespace gpuslot {

/// Whether `setup` would now write another spec or inventory than those installed.
std::optional<Finding> stale_setup(const HostPlan& plan);

/// That, and specs of our kind that are broken or clash with ours.
void examine_specs(const HostPlan& plan, Findings& findings);

}  // namespace gpuslot
