// The vendors' hooks that our CDI spec has wrapped, because they are for only some of a request's candidates.
#pragma once

#include "hardware/gpu.hpp"
#include "sys/json.hpp"

namespace gpuslot {

/// Unwraps the vendors' hooks in a configuration's `hooks` that are for the leased GPUs, and removes the other wrapped
/// hooks. precreate calls it.
void choose_vendor_hooks(Json& hooks, const std::vector<GpuId>& leased);

}  // namespace gpuslot
