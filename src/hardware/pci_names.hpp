#pragma once

#include "hardware/gpu.hpp"

namespace gpuslot {

/// The model as people know it: the name that its driver gives, or else the one in the system's pci.ids.
std::string model_name(const Gpu& gpu);

}  // namespace gpuslot
