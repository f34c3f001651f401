// The vendors' hooks that our CDI spec has wrapped, because they are for only some of a request's candidates.
#pragma once

#include "hardware/gpu.hpp"
#include "sys/json.hpp"

namespace gpuslot {

/// For precreate: of those in a configuration's `hooks`, unwraps the leased GPUs' and takes out the others.
void choose_vendor_hooks(Json& hooks, const std::vector<GpuId>& leased);

}  // namespace gpuslot
