"""What vfio-pci and the IOMMU put in sysfs."""

from tree import add_node, at, link, write

MAJOR, DEVICE_MAJOR = 123, 124  # set aside for local use
# The lab has this machine's own /sys/kernel, and only a group's number matters.
GROUPS = "/sys/devices/virtual/iommu_groups"


def add_device(folder, device):
    """A device with a "group" is behind an IOMMU. One with "pci_class" is no GPU. "made_for" names its usual driver, if that is not AMD's.
    With "cdev": false it is as under a kernel that has no /dev/vfio/devices."""
    write(f"{folder}/class", device.get("pci_class", "0x030000"))
    write(f"{folder}/enable", int(device.get("driver") not in (None, "vfio-pci")))
    write(f"{folder}/driver_override", device.get("override", "(null)"))
    if device.get("reset", True):
        write(f"{folder}/reset_method", "bus")
    if "group" not in device:
        return
    group = f"{GROUPS}/{device['group']}"
    link(f"{folder}/iommu_group", group)
    link(f"{group}/devices/{device['pci']}", folder)
    if device.get("driver") == "vfio-pci":
        link(f"/sys/bus/pci/drivers/vfio-pci/{device['pci']}", folder)
        index = len(list(at("/sys/class/vfio-dev").glob("*")))
        link(f"/sys/class/vfio-dev/vfio{index}", f"{folder}/vfio-dev/vfio{index}")
        if device.get("cdev", True):
            write(f"{folder}/vfio-dev/vfio{index}/dev", f"{DEVICE_MAJOR}:{index}")
        if not at(f"/sys/class/vfio/{device['group']}").exists():
            write(f"/sys/devices/virtual/vfio/{device['group']}/dev", f"{MAJOR}:{device['group']}")
            link(f"/sys/class/vfio/{device['group']}", f"/sys/devices/virtual/vfio/{device['group']}")


def finish():
    # Through the driver and not the class, which a snapshot leaves out.
    devices = at("/sys/bus/pci/drivers/vfio-pci").glob("*/vfio-dev/*/dev")
    for folder, files in (("vfio", at("/sys/class/vfio").glob("*/dev")), ("vfio/devices", devices)):
        for file in files:
            add_node(f"{folder}/{file.parent.name}", *map(int, file.read_text().split(":")), "root", 0o600)
