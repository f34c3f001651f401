#pragma once

#include "discovery/gpu.hpp"

namespace gpuslot {

/// NVIDIA's nodes are made by the first program that uses the driver, and after a boot that may be in a container.
/// Makes those that are absent or stale, as the driver's parameters say.
void make_nvidia_nodes(const std::vector<Gpu>& gpus);

}  // namespace gpuslot
