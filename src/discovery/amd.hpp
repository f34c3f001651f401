// AMD GPUs, as the compute driver KFD and the ROCm runtime see them.
#pragma once

#include "discovery/vendor.hpp"

namespace gpuslot::amd {

constexpr const char* kfd_folder = "/sys/class/kfd/kfd";
constexpr const char* rocr = "ROCR_VISIBLE_DEVICES";

VendorTraits traits();

/// Whether ROCm offers this GPU. ROCm fails outright unless it can open every such GPU that its cgroup allows.
bool is_compute_gpu(const Gpu& gpu);

}  // namespace gpuslot::amd
