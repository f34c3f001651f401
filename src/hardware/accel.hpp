#pragma once

#include "hardware/discovery.hpp"

namespace gpuslot {

constexpr const char* accel_class = "/sys/class/accel";

/// Adds the devices under /dev/accel, of any vendor: NPUs, and other accelerators that are no GPU.
void discover_accel(const HostFiles& host, Discovered& found);

}  // namespace gpuslot
