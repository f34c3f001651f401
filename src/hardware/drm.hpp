#pragma once

#include "hardware/discovery.hpp"

namespace gpuslot {

constexpr const char* drm_class = "/sys/class/drm";

/// Every device that has a render node, of any vendor.
Discovered discover_drm(const HostFiles& host);

/// The node that an entry of a class in sysfs has in this folder of /dev.
std::optional<Node> class_node(const HostFiles& host, const char* sysfs_class, const char* folder,
                               const std::string& name);

/// What sysfs says of the card in this folder; no nodes.
Gpu describe_card(const HostFiles& host, const std::string& folder);

}  // namespace gpuslot
