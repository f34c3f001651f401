"""What vfio-pci and the IOMMU put in sysfs."""

from tree import add_node, at, link, write

MAJOR = 123  # set aside for local use
# The lab has this machine's own /sys/kernel, and only a group's number matters.
GROUPS = "/sys/devices/virtual/iommu_groups"


def add_device(folder, device):
    """A device with a "group" is behind an IOMMU. One with "pci_class" is no GPU. "made_for" names its usual driver, if that is not AMD's."""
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
        if not at(f"/sys/class/vfio/{device['group']}").exists():
            write(f"/sys/devices/virtual/vfio/{device['group']}/dev", f"{MAJOR}:{device['group']}")
            link(f"/sys/class/vfio/{device['group']}", f"/sys/devices/virtual/vfio/{device['group']}")


def finish():
    for entry in at("/sys/class/vfio").glob("*"):
        add_node(f"vfio/{entry.name}", *map(int, (entry / "dev").read_text().split(":")), "root", 0o600)
