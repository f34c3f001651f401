#pragma once

#include "discovery/discovery.hpp"

namespace gpuslot {

constexpr const char* drm_class = "/sys/class/drm";

/// Every device that has a render node, of any vendor.
Discovered discover_drm(const HostFiles& host);

/// What sysfs says of the card in this folder; no nodes.
Gpu describe_card(const HostFiles& host, const std::string& folder);

}  // namespace gpuslot
