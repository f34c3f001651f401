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
  /// "0000:09:00.0".
  [[nodiscard]] std::string str() const;
  /// In either case. Without a domain it is domain 0, as lspci prints it.
  static std::optional<PciAddress> parse(std::string_view text);
};

/// Where a GPU is, which unlike its node numbers does not change when drivers load in another order.
struct GpuId {
  std::string platform;  ///< the device's name, for a GPU that is not on the PCI bus
  std::optional<PciAddress> pci;
  std::optional<unsigned> partition;

  auto operator<=>(const GpuId&) const = default;
  [[nodiscard]] GpuId card() const { return {platform, pci}; }
  [[nodiscard]] bool same_card(const GpuId& other) const { return pci == other.pci && platform == other.platform; }
  /// A whole card overlaps each of its partitions.
  [[nodiscard]] bool overlaps(const GpuId& other) const {
    return same_card(other) && (!partition || !other.partition || partition == other.partition);
  }
  /// "0000:09:00.0", "0000:09:00.0/3" for a partition, or "platform:fb000000.gpu".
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

/// What a vendor's own CDI spec takes for granted of the host. A driver upgrade ends that, and sends no event.
struct DriverFiles {
  Strings needed;            ///< the files without which a container cannot use the GPU
  std::string version;       ///< of the driver that they belong to; "" if it is not known
  std::string version_file;  ///< has the running driver's version as one of its words
  std::string fix;           ///< the command that writes that spec again
  std::string mismatch;      ///< what `setup` found wrong already

  bool operator==(const DriverFiles&) const = default;
};

inline constexpr std::array hook_stages{"prestart",       "createRuntime", "createContainer",
                                        "startContainer", "poststart",     "poststop"};

/// In the order in which a request such as `any` prefers them.
enum class GpuKind { discrete, unknown, integrated };
inline constexpr std::array gpu_kind_names{"discrete", "unknown", "integrated"};
inline const char* kind_name(GpuKind kind) { return gpu_kind_names.at(static_cast<std::size_t>(kind)); }

/// A card, or one partition of it. Text that it lacks is empty.
struct Gpu {
  GpuId id;
  std::string vendor = other_vendor;
  std::string arch;
  std::string uuid;            ///< shared by the partitions of a card
  std::string partition_uuid;  ///< where a partition has its own
  std::string model;
  std::uint32_t pci_id = 0;  ///< its vendor's number and then its device's; only from discovery
  GpuKind kind = GpuKind::unknown;
  std::uint64_t vram = 0;     ///< bytes; 0 if the driver does not say
  bool npu = false;           ///< an accelerator that is no GPU
  std::string presence_file;  ///< a path that is gone once the driver no longer has this device at these nodes
  std::string sysfs;          ///< the card's directory
  std::optional<Node> render;
  std::optional<Node> card;
  std::vector<Node> compute;           ///< its nodes outside DRM; partitions may share all but the last
  std::vector<Node> control;           ///< nodes that all GPUs of the vendor share
  std::optional<unsigned> host_index;  ///< what the vendor's compute runtime calls it on the host, if it has one
  std::uint64_t driver_id = 0;         ///< what the driver calls it in its lists of who uses it
  std::uint64_t hive = 0;              ///< shared by GPUs with direct links; 0 for none
  std::optional<unsigned> numa_node;
  std::string local_cpus;
  std::vector<Edit> edits;
  std::optional<DriverFiles> driver_files;
  bool vfio =
      false;  ///< bound to vfio-pci, for virtual machines; `compute` then has its IOMMU groups' nodes, its own last
  std::vector<PciAddress> companions;  ///< with vfio: the devices other than GPUs that a virtual machine gets with it
  std::vector<Node> vfio_devices;      ///< with vfio: its and their own nodes, which iommufd uses in place of a group's
  std::string capability;              ///< its runtime's version of its features, such as "8.0"; only from discovery
  std::string layout;                  ///< what Vendor::read_layout said at discovery
  std::optional<unsigned> number;      ///< stays with the card for good; given by the inventory
  bool missing = false;                ///< it keeps its slot, but cannot be used today
  std::optional<Finding> problem;      ///< why it is missing, if more is known; or else why it can never be a slot

  bool operator==(const Gpu&) const = default;
  /// Its own nodes, without the control nodes.
  [[nodiscard]] std::vector<Node> nodes() const;
  /// The nodes that no other GPU has, and that work is submitted through.
  [[nodiscard]] std::vector<DeviceNumber> work_nodes() const;
  /// A partition with nodes of its own, made on request. Its number changes when one before it is destroyed.
  [[nodiscard]] bool is_instance() const { return id.partition && !compute.empty(); }
  [[nodiscard]] const std::string& own_uuid() const {
    return is_instance() || !partition_uuid.empty() ? partition_uuid : uuid;
  }
};

/// What is remembered of a GPU that is not there, or cannot be used.
Gpu as_missing(const Gpu& gpu, std::optional<Finding> problem = std::nullopt);

/// Whether both are bound to vfio-pci and in one IOMMU group, which only one virtual machine can have.
inline bool share_a_group(const Gpu& one, const Gpu& other) {
  return one.vfio && other.vfio && !one.compute.empty() && one.work_nodes() == other.work_nodes();
}

constexpr unsigned drm_major = 226;
constexpr unsigned accel_major = 261;

}  // namespace gpuslot
