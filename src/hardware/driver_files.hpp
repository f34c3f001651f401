// Checks whether the libraries that a container is given still fit the driver.
#pragma once

#include "hardware/gpu.hpp"
#include "hardware/host_files.hpp"

namespace gpuslot {

/// Returns why the files do not fit the running driver, or "" if they do. The check is quick, and wakes no card.
std::string driver_mismatch(const HostFiles& host, const DriverFiles& files);

/// Returns why a container could not use this GPU now, or nullopt if it could. Work outside a container is not
/// affected, since it uses the host's own libraries.
std::optional<Finding> container_obstacle(const HostFiles& host, const Gpu& gpu);

}  // namespace gpuslot
