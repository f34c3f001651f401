#pragma once

#include "hardware/discovery.hpp"

namespace gpuslot {

constexpr const char* drm_class = "/sys/class/drm";
constexpr const char* accel_class = "/sys/class/accel";

/// Finds every device that has a render node, of any vendor.
Discovered discover_drm(const HostFiles& host);
/// Adds the devices under /dev/accel, of any vendor: NPUs, and other accelerators that are not GPUs.
void discover_accel(const HostFiles& host, Discovered& found);

/// Returns the node that the entry `name` of a sysfs class has in `directory`, which is in /dev. Returns nullopt if the
/// entry has no device number.
std::optional<Node> class_node(const HostFiles& host, const char* sysfs_class, const char* directory,
                               const std::string& name);

/// Formats a Gpu::pci_id, as in "1002:73bf".
inline std::string pci_id_text(std::uint32_t id) { return fmt::format("{:04x}:{:04x}", id >> 16, id & 0xffff); }

/// Returns the paths of the files in a card's hwmon directories. Reading a label is safe, but reading a sensor's value
/// may wake the card.
Strings sensor_files(const HostFiles& host, const std::string& card);

/// Returns the first of the card's temperatures. May wake the card.
std::optional<double> read_celsius(const std::string& card);
/// Returns the number in a sysfs file divided by `divisor`, or nullopt if the file cannot be read or has no number.
std::optional<double> read_scaled(const std::string& path, double divisor = 1);

/// Describes the card in this sysfs directory, leaving its nodes empty.
Gpu describe_card(const HostFiles& host, const std::string& directory);

}  // namespace gpuslot
