#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "sys/device.hpp"
#include "sys/finding.hpp"
#include "sys/text.hpp"

namespace gpuslot {

struct PciAddress {
  std::uint32_t domain = 0;
  unsigned bus = 0;
  unsigned device = 0;
  unsigned function = 0;

  auto operator<=>(const PciAddress&) const = default;
  /// Returns a text such as "0000:09:00.0".
  [[nodiscard]] std::string str() const;
  /// Parses an address in upper or lower case. An address with no domain, as lspci prints it, is in domain 0.
  static std::optional<PciAddress> parse(std::string_view text);
};

/// Identifies a GPU by where it is. Unlike the GPU's node numbers, its place does not change when drivers load in
/// another order.
struct GpuId {
  std::string platform;  ///< the device's name, for a GPU that is not on the PCI bus
  std::optional<PciAddress> pci;
  std::optional<unsigned> partition;

  auto operator<=>(const GpuId&) const = default;
  [[nodiscard]] GpuId card() const { return {platform, pci}; }
  [[nodiscard]] bool same_card(const GpuId& other) const { return pci == other.pci && platform == other.platform; }
  /// Returns whether the two ids have hardware in common. A whole card overlaps each of its partitions.
  [[nodiscard]] bool overlaps(const GpuId& other) const {
    return same_card(other) && (!partition || !other.partition || partition == other.partition);
  }
  /// Returns "0000:09:00.0" for a card, "0000:09:00.0/3" for a partition, or "platform:fb000000.gpu".
  [[nodiscard]] std::string str() const;
  static std::optional<GpuId> parse(std::string_view text);
};

/// Positions in a list of GPUs.
using Selection = std::vector<std::size_t>;

constexpr const char* other_vendor = "other";

/// An entry of a vendor's own CDI spec, such as the mount of a driver library.
struct Edit {
  std::string list;  ///< the key in containerEdits
  std::string json;

  bool operator==(const Edit&) const = default;
};

/// What a vendor's own CDI spec assumes about the host. A driver upgrade breaks those assumptions, and sends no event.
struct DriverFiles {
  Strings needed;            ///< the files without which a container cannot use the GPU
  std::string version;       ///< of the driver that the files belong to; "" if it is not known
  std::string version_file;  ///< a file that has the running driver's version as one of its words
  std::string fix;           ///< the command that writes the vendor's spec again
  std::string mismatch;      ///< what `setup` had already found wrong with the files; "" if nothing

  bool operator==(const DriverFiles&) const = default;
};

inline constexpr std::array hook_stages{"prestart",       "createRuntime", "createContainer",
                                        "startContainer", "poststart",     "poststop"};

/// The kinds of GPU, in the order in which a request such as `any` prefers them.
enum class GpuKind { discrete, unknown, integrated };
inline constexpr std::array gpu_kind_names{"discrete", "unknown", "integrated"};
inline const char* kind_name(GpuKind kind) { return gpu_kind_names.at(static_cast<std::size_t>(kind)); }

/// A card, or one partition of a card. A text field is empty if the GPU has no such value.
struct Gpu {
  GpuId id;
  std::string vendor = other_vendor;
  std::string arch;
  std::string uuid;            ///< shared by the partitions of a card
  std::string partition_uuid;  ///< set if the partition has a UUID of its own
  std::string model;
  std::uint32_t pci_id = 0;  ///< the PCI vendor id, then the device id, 16 bits each; set only by discovery
  GpuKind kind = GpuKind::unknown;
  std::uint64_t vram = 0;     ///< bytes; 0 if the driver does not say
  bool npu = false;           ///< an accelerator that is not a GPU
  std::string presence_file;  ///< a path that is gone once the driver no longer has this device at these nodes
  std::string sysfs;          ///< the card's directory in sysfs
  std::optional<Node> render;
  std::optional<Node> card;
  std::vector<Node> compute;           ///< the GPU's nodes outside DRM; partitions may share all but the last
  std::vector<Node> control;           ///< nodes that all GPUs of the vendor share
  std::optional<unsigned> host_index;  ///< the GPU's index on the host in its vendor's compute runtime, if any
  std::uint64_t driver_id = 0;         ///< the GPU's id in the driver's lists of the processes that use it
  std::uint64_t hive = 0;              ///< shared by GPUs with direct links; 0 for none
  std::optional<unsigned> numa_node;
  std::string local_cpus;
  std::vector<Edit> edits;
  std::optional<DriverFiles> driver_files;
  /// Whether the card is bound to vfio-pci, for virtual machines. `compute` then has the nodes of the IOMMU groups of
  /// the card and its companions, with the card's own group last.
  bool vfio = false;
  /// With vfio, the devices other than GPUs that a virtual machine gets with the card.
  std::vector<PciAddress> companions;
  /// With vfio, the device nodes of the card and its companions, which iommufd uses in place of a group's node.
  std::vector<Node> vfio_devices;
  std::string capability;          ///< the runtime's feature level, such as "8.0"; set only by discovery
  std::string layout;              ///< what Vendor::read_layout said at discovery
  std::optional<unsigned> number;  ///< stays with the card for good; given by the inventory
  bool missing = false;            ///< the GPU keeps its slot, but cannot be used at present
  /// Why the GPU is missing, if more is known. For a GPU that is not missing, why it can never be a slot.
  std::optional<Finding> problem;

  bool operator==(const Gpu&) const = default;
  /// Returns the GPU's own nodes, without the control nodes.
  [[nodiscard]] std::vector<Node> nodes() const;
  /// Returns the nodes through which work is submitted, and which no other GPU has.
  [[nodiscard]] std::vector<DeviceNumber> work_nodes() const;
  /// Returns whether the GPU is an instance: a partition that is made on request and has nodes of its own. An
  /// instance's number changes when an earlier instance is destroyed.
  [[nodiscard]] bool is_instance() const { return id.partition && !compute.empty(); }
  [[nodiscard]] const std::string& own_uuid() const {
    return is_instance() || !partition_uuid.empty() ? partition_uuid : uuid;
  }
};

/// Returns the GPU marked as missing, with only the fields that are remembered while it is absent or cannot be used.
Gpu as_missing(const Gpu& gpu, std::optional<Finding> problem = std::nullopt);

/// Returns whether both GPUs are bound to vfio-pci and in the same IOMMU group. Only one virtual machine can have a
/// group.
inline bool share_a_group(const Gpu& one, const Gpu& other) {
  return one.vfio && other.vfio && !one.compute.empty() && one.work_nodes() == other.work_nodes();
}

constexpr unsigned drm_major = 226;
constexpr unsigned accel_major = 261;

}  // namespace gpuslot
