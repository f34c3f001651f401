#include "hardware/drm.hpp"

#include "hardware/vendor.hpp"
#include "sys/file.hpp"

namespace gpuslot {
namespace {

/// Returns whether the device is a buffer allocator or a virtual display. Those have render nodes too.
bool is_software(const std::string& directory) {
  const std::string name = basename(directory);
  return name == "vgem" || name == "vkms" || name.starts_with("evdi") ||
         directory.starts_with("/sys/devices/virtual/") || directory.starts_with("/sys/devices/faux/");
}

std::uint64_t hex_attribute(const HostFiles& host, const std::string& path) {
  const std::string text = host.read(path).value_or("");
  return text.starts_with("0x") ? parse_number<std::uint64_t>(text.substr(2), 16).value_or(0) : 0;
}

}  // namespace

std::optional<Node> class_node(const HostFiles& host, const char* sysfs_class, const char* directory,
                               const std::string& name) {
  const auto number = DeviceNumber::parse(host.read(fmt::format("{}/{}/dev", sysfs_class, name)).value_or(""));
  if (!number) return std::nullopt;
  return Node{directory + name, *number};
}

Strings sensor_files(const HostFiles& host, const std::string& card) {
  Strings paths;
  for (const auto& monitor : host.list(card + "/hwmon")) {
    const std::string directory = fmt::format("{}/hwmon/{}", card, monitor);
    for (const auto& name : host.list(directory)) paths.push_back(fmt::format("{}/{}", directory, name));
  }
  return paths;
}

std::optional<double> read_celsius(const std::string& card) {
  for (const auto& path : sensor_files(LiveFiles(), card)) {
    if (!basename(path).starts_with("temp") || !path.ends_with("_input")) continue;
    if (const auto celsius = read_scaled(path, 1000)) return celsius;
  }
  return std::nullopt;
}

std::optional<double> read_scaled(const std::string& path, double divisor) {
  const auto number = parse_number<std::int64_t>(read_attribute(path).value_or(""));
  return number ? std::optional(static_cast<double>(*number) / divisor) : std::nullopt;
}

Gpu describe_card(const HostFiles& host, const std::string& directory) {
  Gpu gpu{.sysfs = directory};
  // Older kernels attach virtio-gpu's nodes to a virtio device below the PCI device.
  const bool below_pci = number_after("virtio", basename(directory)) && PciAddress::parse(basename(dirname(directory)));
  const std::string card = below_pci ? dirname(directory) : directory;
  gpu.id.pci = PciAddress::parse(basename(card));
  const std::string driver = basename(host.resolve(directory + "/driver").value_or(""));
  if (!gpu.id.pci) {
    gpu.id.platform = basename(card);
    gpu.model = driver;
    gpu.kind = GpuKind::integrated;  // a GPU off the PCI bus is part of the chip, with no memory of its own
    return gpu;
  }
  const std::uint64_t vendor_id = hex_attribute(host, card + "/vendor");
  for (const Vendor& vendor : vendors()) {
    if (vendor.pci_id == vendor_id) gpu.vendor = vendor.name;
  }
  gpu.pci_id = static_cast<std::uint32_t>(vendor_id << 16 | (hex_attribute(host, card + "/device") & 0xffff));
  gpu.model = host.read(card + "/product_name").value_or("");
  if (gpu.model.empty()) gpu.model = trim(fmt::format("{} {}", driver, pci_id_text(gpu.pci_id)));
  gpu.numa_node = parse_number<unsigned>(host.read(card + "/numa_node").value_or(""));
  gpu.local_cpus = host.read(card + "/local_cpulist").value_or("");
  return gpu;
}

Discovered discover_drm(const HostFiles& host) {
  Discovered found;
  for (const auto& name : host.list(drm_class)) {
    if (!number_after("renderD", name)) continue;
    const auto directory = host.resolve(fmt::format("{}/{}/device", drm_class, name));
    const auto render = class_node(host, drm_class, "/dev/dri/", name);
    if (!directory || !render) {
      found.warnings.push_back(name + " has no device or number in sysfs; leaving it out");
      continue;
    }
    if (is_software(*directory)) continue;
    Gpu gpu = describe_card(host, *directory);
    gpu.render = render;
    // Card and render numbers are out of step on a host with a display-only device, so the card node is looked up in
    // the render node's own device.
    for (const auto& sibling : host.list(*directory + "/drm")) {
      if (number_after("card", sibling)) gpu.card = class_node(host, drm_class, "/dev/dri/", sibling);
    }
    found.gpus.push_back(std::move(gpu));
  }
  return found;
}

}  // namespace gpuslot
