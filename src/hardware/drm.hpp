#pragma once

#include "hardware/discovery.hpp"

namespace gpuslot {

constexpr const char* drm_class = "/sys/class/drm";
constexpr const char* accel_class = "/sys/class/accel";

/// Every device that has a render node, of any vendor.
Discovered discover_drm(const HostFiles& host);
/// Adds the devices under /dev/accel, of any vendor: NPUs, and other accelerators that are no GPU.
void discover_accel(const HostFiles& host, Discovered& found);

/// The node that an entry of a class in sysfs has in this directory of /dev.
std::optional<Node> class_node(const HostFiles& host, const char* sysfs_class, const char* directory,
                               const std::string& name);

/// "1002:73bf".
inline std::string pci_id_text(std::uint32_t id) { return fmt::format("{:04x}:{:04x}", id >> 16, id & 0xffff); }

/// The paths of the files in a card's hwmon directories. Reading a label is safe, but a reading may wake the card.
Strings sensor_files(const HostFiles& host, const std::string& card);

/// The first of the card's temperatures. It may wake the card.
std::optional<double> read_celsius(const std::string& card);
/// A number in sysfs, divided.
std::optional<double> read_scaled(const std::string& path, double divisor = 1);

/// What sysfs says of the card in this directory; no nodes.
Gpu describe_card(const HostFiles& host, const std::string& directory);

}  // namespace gpuslot
