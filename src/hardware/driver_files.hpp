// Whether the libraries that a container is given still fit the driver.
#pragma once

#include "hardware/gpu.hpp"
#include "hardware/host_files.hpp"

namespace gpuslot {

/// What is wrong with them, or "". It is quick, and wakes no card.
std::string driver_mismatch(const HostFiles& host, const DriverFiles& files);

/// Why a container could not use this GPU now. Work outside a container has the host's own libraries.
std::optional<Finding> container_obstacle(const HostFiles& host, const Gpu& gpu);

}  // namespace gpuslot
