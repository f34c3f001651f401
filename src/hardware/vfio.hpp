// Cards that are bound to vfio-pci, to be passed through to virtual machines.
#pragma once

#include "hardware/capture.hpp"
#include "hardware/discovery.hpp"
#include "hardware/vendor.hpp"

namespace gpuslot {

constexpr const char* vfio_driver = "/sys/bus/pci/drivers/vfio-pci";
/// The firmware must have it on too. Other processors' IOMMUs need no option.
constexpr const char* iommu_fix =
    R"(echo 'GRUB_CMDLINE_LINUX="$GRUB_CMDLINE_LINUX intel_iommu=on"' | sudo tee /etc/default/grub.d/iommu.cfg && sudo update-grub && sudo reboot)";

/// Adds them in the place of anything else that was found at their addresses.
void discover_vfio(const HostFiles& host, Discovered& found);
/// For `snapshot`: copies the files that discover_vfio reads.
void capture_vfio(Capture& copy);

/// Whether the device in this directory of sysfs is a display controller or an accelerator.
bool is_gpu_device(const HostFiles& host, const std::string& directory);

/// The virtual machines that have these cards, as far as we may see their processes. It opens no node: only one process
/// can have a group open, so a look could make a machine fail to start.
std::vector<GpuUse> find_vfio_use(const UseQuery& query);

/// The options that give QEMU these cards; "" if none is bound to vfio-pci.
std::string qemu_arguments(const GpuRefs& gpus);

}  // namespace gpuslot
