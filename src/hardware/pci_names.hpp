#pragma once

#include "hardware/gpu.hpp"

namespace gpuslot {

/// Returns the GPU's model as people know it: the name that the driver gives, or else the one in the system's pci.ids.
std::string model_name(const Gpu& gpu);

}  // namespace gpuslot
