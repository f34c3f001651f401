#include "hardware/vfio.hpp"

#include <sys/resource.h>

#include "doctor/examine.hpp"
#include "inventory/access.hpp"
#include "sys/file.hpp"
#include "sys/lists.hpp"
#include "sys/users.hpp"

namespace gpuslot {
namespace {

/// Reports the cards that have neither a driver nor an IOMMU group. With no IOMMU, vfio-pci refuses a card, which is
/// then left with no driver and is in no slot.
void examine_iommu(Findings& findings) {
  if (!exists(vfio_driver)) return;
  for (const auto& name : list_directory("/sys/bus/pci/devices")) {
    const std::string directory = "/sys/bus/pci/devices/" + name;
    if (!is_gpu_device(LiveFiles(), directory) || exists(directory + "/driver") || exists(directory + "/iommu_group"))
      continue;
    findings.push_back({fmt::format("{} has no driver, and vfio-pci cannot take it, as this host has no IOMMU. Turn "
                                    "it on in the firmware too",
                                    name),
                        iommu_fix, read_attribute(directory + "/driver_override") == "vfio-pci"});
  }
}

void examine_memlock(const Inventory& inventory, const std::vector<const Slot*>& slots, Findings& findings) {
  std::uint64_t needed = 0;
  for (const Slot* slot : slots) needed = std::max(needed, machine_size(inventory, slot->gpus).memory);
  rlimit limit{};
  if (is_real_root() || getrlimit(RLIMIT_MEMLOCK, &limit) < 0 || limit.rlim_max >= needed) return;
  findings.push_back({fmt::format("all of a virtual machine's memory is locked, up to {} here, and this user may lock "
                                  "only {}. After the fix, log in again; a "
                                  "service needs LimitMEMLOCK=infinity instead",
                                  format_size(needed), format_size(limit.rlim_max)),
                      "echo '@gpuslot - memlock unlimited' | sudo tee /etc/security/limits.d/gpuslot.conf"});
}

}  // namespace

void examine_vfio(const Inventory& inventory, Findings& findings) {
  examine_iommu(findings);
  Selection gpus = inventory.offered();
  std::erase_if(gpus, [&](std::size_t gpu) { return !inventory.gpus[gpu].vfio || inventory.gpus[gpu].missing; });
  Strings groups;
  Strings closed;
  for (const std::size_t index : gpus) {
    const Gpu& gpu = inventory.gpus[index];
    for (const Node& node : gpu.compute) {
      add_once(groups, basename(node.path));
      if (access(node.path.c_str(), R_OK | W_OK) < 0) add_once(closed, node.path);
    }
    // reset_method is absent where the kernel knows no method, and empty where the operator has turned them all off.
    if (read_attribute(gpu.sysfs + "/reset_method").value_or(exists(gpu.sysfs + "/reset") ? "some" : "").empty()) {
      findings.push_back({fmt::format("{} has no reset method, so a virtual machine gets it as the last one left it, "
                                      "which may hang the guest's driver. Some cards "
                                      "need another slot or a vendor's module for that",
                                      inventory.describe({index})),
                          fmt::format("echo default | sudo tee /sys/bus/pci/devices/{}/reset_method", gpu.id.str()),
                          false});
    }
  }
  if (!closed.empty()) {
    findings.push_back(
        {fmt::format("this user cannot open {}, which their virtual machines need", join(closed, ", ")),
         fmt::format(
             R"(echo 'SUBSYSTEM=="vfio", KERNEL=="{}", GROUP="gpuslot", MODE="0660"' | sudo tee /etc/udev/rules.d/91-gpuslot-vfio.rules )"
             "&& sudo udevadm control --reload && sudo udevadm trigger --settle --subsystem-match=vfio",
             join(groups, "|"))});
  }
  if (!gpus.empty() && exists("/dev/kvm") && access("/dev/kvm", R_OK | W_OK) < 0) {
    findings.push_back(
        {"this user cannot open /dev/kvm, which autopkgtest's QEMU backend needs. After the fix, log in again",
         "sudo usermod -aG kvm " + shell_word(user_name(geteuid()))});
  }
  examine_memlock(inventory, inventory.slots_of(gpus), findings);
}

}  // namespace gpuslot
