// Intel GPUs, under i915 or xe. Their DRM nodes are all that Level Zero and OpenCL need.
#pragma once

#include "discovery/vendor.hpp"

namespace gpuslot::intel {

VendorTraits traits();

}  // namespace gpuslot::intel
