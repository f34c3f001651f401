#pragma once

#include "hardware/gpu.hpp"

namespace gpuslot {

/// For root. Each returns the GPUs that the names stand for.
std::vector<GpuId> take_offline(const Strings& slots, const std::string& reason);
/// Clears the offline and the unhealthy marks.
std::vector<GpuId> put_online(const Strings& slots);

}  // namespace gpuslot
