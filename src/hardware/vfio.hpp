// Cards that are bound to vfio-pci, to be passed through to virtual machines.
#pragma once

#include "hardware/capture.hpp"
#include "hardware/discovery.hpp"
#include "hardware/vendor.hpp"

namespace gpuslot {

constexpr const char* vfio_driver = "/sys/bus/pci/drivers/vfio-pci";
/// The command that turns the IOMMU on, for the one make of processor that needs a kernel option. The IOMMU must be on
/// in the firmware too.
constexpr const char* iommu_fix =
    R"(echo 'GRUB_CMDLINE_LINUX="$GRUB_CMDLINE_LINUX intel_iommu=on"' | sudo tee /etc/default/grub.d/iommu.cfg && sudo update-grub && sudo reboot)";

/// Adds the cards that are bound to vfio-pci, in place of anything else that was found at their addresses.
void discover_vfio(const HostFiles& host, Discovered& found);
/// Copies, for `snapshot`, the files that discover_vfio reads.
void capture_vfio(Capture& copy);

/// Returns whether the device in this sysfs directory is a display controller or an accelerator.
bool is_gpu_device(const HostFiles& host, const std::string& directory);

/// Returns the virtual machines that have the wanted cards, as far as we may see their processes. The search opens no
/// node: only one process can have an IOMMU group open, so opening one could make a machine fail to start.
std::vector<GpuUse> find_vfio_use(const UseQuery& query);

/// Returns the options that give QEMU these cards, or "" if none of them is bound to vfio-pci.
std::string qemu_arguments(const GpuRefs& gpus);

}  // namespace gpuslot
