#pragma once

#include "doctor/finding.hpp"
#include "setup/host.hpp"

namespace gpuslot {

/// Whether `setup` would now write another spec or inventory than those installed.
std::optional<Finding> stale_setup(const HostPlan& plan);

/// That, and specs of our kind that are broken or clash with ours.
void examine_specs(const HostPlan& plan, Findings& findings);

/// NVIDIA's own spec, its control nodes and its library.
void examine_nvidia(const HostPlan& plan, Findings& findings);

}  // namespace gpuslot
