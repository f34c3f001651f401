"""Writes the sysfs and /dev entries of a simulated GPU host. No driver is behind the nodes.

usage: simulate.py HOST.json
"""

import json
import os
import shutil
import sys
import time
from pathlib import Path

import simulate_amd
import simulate_nvidia
import simulate_vfio
from tree import add_node, at, link, write

DRM_MAJOR = 226
ACCEL_MAJOR = 261
NODES = ("dri", "accel", "kfd", "nvidia*", "vfio")
VENDOR_IDS = {"amdgpu": 0x1002, "i915": 0x8086, "xe": 0x8086, "intel_vpu": 0x8086, "radeon": 0x1002, "nvidia": 0x10DE, "ast": 0x1A03}


def clear():
    """Empties the folders in place, since running containers and the lab itself have them mounted."""
    folders = ["/sys/class", "/sys/bus", "/sys/devices/virtual", "/sys/devices/system/node", "/proc/driver", "/lab"]
    doomed = [entry for folder in folders if at(folder).exists() for entry in at(folder).iterdir()]
    for entry in [*doomed, *at("/sys/devices").glob("p*"), *(entry for name in NODES for entry in at("/dev").glob(name))]:
        shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
    for folder in folders:
        at(folder).mkdir(parents=True, exist_ok=True)
    write("/sys/class/drm/version", "drm 1.1.0 20060810")
    if not at("/dev/kmsg").exists():
        start_kernel_log()


def start_kernel_log():
    at("/dev/kmsg").write_text("6,0,0,-;Linux version 6.12\n")
    at("/dev/kmsg").chmod(0o600)  # on Debian only root may read it


def kernel_says(text, address=None, facility=0, seconds_ago=0):
    """Adds a record to the kernel's log, as a driver does with or without its device."""
    number = len(at("/dev/kmsg").read_bytes().splitlines())
    device = f" SUBSYSTEM=pci\n DEVICE=+pci:{address}\n" if address else ""
    with at("/dev/kmsg").open("a") as log:
        log.write(f"{facility * 8 + 3},{number},{time.clock_gettime_ns(time.CLOCK_BOOTTIME) // 1000 - int(seconds_ago * 1e6)},-;{text}\n{device}")


def device_folder(gpu):
    return f"/sys/devices/pci0000:00/{gpu['pci']}" if "pci" in gpu else f"/sys/devices/platform/{gpu['platform']}"


def add_drm_nodes(folder, render=None, card=None):
    for prefix, minor in (("renderD", render), ("card", card)):
        if minor is not None:
            write(f"{folder}/drm/{prefix}{minor}/dev", f"{DRM_MAJOR}:{minor}")
            link(f"{folder}/drm/{prefix}{minor}/device", folder)
            link(f"/sys/class/drm/{prefix}{minor}", f"{folder}/drm/{prefix}{minor}")
    if card is not None:
        link(f"/sys/class/drm/card{card}-DP-1", f"{folder}/drm/card{card}/card{card}-DP-1")


def add_device(gpu):
    folder = device_folder(gpu)
    add_drm_nodes(folder, gpu.get("render"), gpu.get("card"))
    if "accel" in gpu:
        node = f"{folder}/accel/accel{gpu['accel']}"
        write(f"{node}/dev", f"{ACCEL_MAJOR}:{gpu['accel']}")
        link(f"{node}/device", folder)
        link(f"/sys/class/accel/accel{gpu['accel']}", node)
    write(f"{folder}/power/runtime_status", "active")
    if "driver" in gpu:
        link(f"{folder}/driver", f"/sys/bus/pci/drivers/{gpu['driver']}")
    if "pci" not in gpu:
        return
    simulate_vfio.add_device(folder, gpu)
    vendor, device = VENDOR_IDS.get(gpu.get("made_for", gpu.get("driver")), 0x1002), int(gpu["device"], 16)
    write(f"{folder}/vendor", f"{vendor:#06x}")
    write(f"{folder}/device", f"{device:#06x}")
    write(f"{folder}/numa_node", gpu.get("numa", -1))
    write(f"{folder}/local_cpulist", Path("/sys/devices/system/cpu/online").read_text().strip())
    if gpu.get("driver") == "amdgpu":
        simulate_amd.add_attributes(folder, gpu)
    elif gpu.get("driver") in ("i915", "xe") and not gpu["pci"].endswith(":00:02.0"):
        write(f"{folder}/hwmon/hwmon3/name", gpu["driver"])
        write(f"{folder}/hwmon/hwmon3/temp2_input", 41000)
    at(f"{folder}/config").write_bytes((vendor | device << 16).to_bytes(64, "little"))
    link(f"/sys/bus/pci/devices/{gpu['pci']}", folder)
    # A card that can be split has seven more pairs of nodes, whether it is split or not.
    for spare in range(gpu["render"] + 1, gpu["render"] + 8) if "partitions" in gpu else ():
        add_drm_nodes(f"/sys/devices/platform/amdgpu_xcp_{spare}", spare, spare - 128)


def finish(generation):
    """Makes /dev from sysfs, as devtmpfs does, and adds what the ROCm runtime needs of KFD's topology."""
    for entry in at("/sys/class/drm").iterdir():
        if (entry / "dev").exists():
            minor = int((entry / "dev").read_text().split(":")[1])
            add_node(f"dri/{entry.name}", DRM_MAJOR, minor, "render" if entry.name.startswith("render") else "video")
    for entry in at("/sys/class/accel").glob("accel*"):
        add_node(f"accel/{entry.name}", ACCEL_MAJOR, int((entry / "dev").read_text().split(":")[1]), "render")
    simulate_nvidia.finish()
    simulate_vfio.finish()
    if at(simulate_amd.KFD).exists():
        simulate_amd.finish(generation)
    else:
        write("/sys/devices/system/node/node0/cpulist", 0)  # hwloc, in slurmd, expects one


def load_snapshot(snapshot):
    """A snapshot may come from a stranger: it can only write plain paths of the simulated host, and gpuslot's files."""
    def is_simulated(path):
        return os.path.normpath(path) == path and path.startswith(("/sys/class/", "/sys/bus/", "/sys/devices/", "/proc/driver/")) \
            and not path.startswith("/sys/devices/system")

    for path, text in snapshot["files"]:
        if is_simulated(path):
            write(path, text.removesuffix("\n"))
        elif path in ("/etc/gpuslot/config.yaml", "/var/lib/gpuslot/numbers.json"):
            Path(path).parent.mkdir(exist_ok=True)
            Path(path).write_text(text)
    links = {path: target for path, target in snapshot["links"] if is_simulated(path) and is_simulated(target)}
    for path, target in links.items():
        if not any(str(parent) in links for end in (path, target) for parent in Path(end).parents):
            link(path, target)


def simulate(host):
    """Like a change of a partition mode, this sends no event."""
    generation = simulate_amd.generation()
    clear()
    if "files" in host:
        load_snapshot(host)
    else:
        for gpu in host["gpus"]:
            add_device(gpu)
            if gpu.get("driver") == "nvidia":
                simulate_nvidia.add_gpu(gpu)
        if compute := [gpu for gpu in host["gpus"] if "gfx" in gpu]:
            simulate_amd.add_kfd(compute)
    finish(generation)


if __name__ == "__main__":
    simulate(json.loads(Path(sys.argv[1]).read_text()))
