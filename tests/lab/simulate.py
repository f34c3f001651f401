"""Writes the sysfs and /dev entries of a simulated GPU host. No driver is behind the nodes.

usage: simulate.py HOST.json
"""

import json
import os
import shutil
import sys
from pathlib import Path

import simulate_nvidia
from tree import add_node, at, link, write

KFD = "/sys/devices/virtual/kfd/kfd"
DRM_MAJOR = 226
ACCEL_MAJOR = 261
KFD_MAJOR = 120  # set aside for local use, so never a real device of this machine
NODES = ("dri", "accel", "kfd", "nvidia*")
VENDOR_IDS = {"amdgpu": 0x1002, "i915": 0x8086, "xe": 0x8086, "intel_vpu": 0x8086, "nvidia": 0x10DE, "ast": 0x1A03}


def write_properties(folder, **values):
    write(f"{folder}/properties", "\n".join(f"{key} {value}" for key, value in values.items()))


def clear():
    """Empties the folders in place, since running containers and the lab itself have them mounted."""
    folders = ["/sys/class", "/sys/bus", "/sys/devices/virtual", "/sys/devices/system/node", "/proc/driver", "/lab"]
    doomed = [entry for folder in folders if at(folder).exists() for entry in at(folder).iterdir()]
    for entry in [*doomed, *at("/sys/devices").glob("p*"), *(entry for name in NODES for entry in at("/dev").glob(name))]:
        shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
    for folder in folders:
        at(folder).mkdir(parents=True, exist_ok=True)
    write("/sys/class/drm/version", "drm 1.1.0 20060810")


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
    vendor, device = VENDOR_IDS[gpu["driver"]], int(gpu["device"], 16)
    write(f"{folder}/vendor", f"{vendor:#06x}")
    write(f"{folder}/device", f"{device:#06x}")
    write(f"{folder}/numa_node", gpu.get("numa", -1))
    write(f"{folder}/local_cpulist", Path("/sys/devices/system/cpu/online").read_text().strip())
    write(f"{folder}/mem_info_vram_used", 17 << 20)
    at(f"{folder}/config").write_bytes((vendor | device << 16).to_bytes(64, "little"))
    link(f"/sys/bus/pci/devices/{gpu['pci']}", folder)
    # A card that can be split has seven more pairs of nodes, whether it is split or not.
    for spare in range(gpu["render"] + 1, gpu["render"] + 8) if "partitions" in gpu else ():
        add_drm_nodes(f"/sys/devices/platform/amdgpu_xcp_{spare}", spare, spare - 128)


def add_kfd(gpus):
    """One CPU node, then the GPUs in the order given, which need not be PCI order."""
    write(f"{KFD}/dev", f"{KFD_MAJOR}:0")
    link("/sys/class/kfd/kfd", KFD)
    write_properties(f"{KFD}/topology/nodes/0", simd_count=0, mem_banks_count=1, io_links_count=0, drm_render_minor=0)
    nodes = [(gpu, partition) for gpu in gpus for partition in range(gpu.get("partitions", 1))]
    for number, (gpu, partition) in enumerate(nodes, 1):
        domain, bus, device, function = (int(part, 16) for part in gpu["pci"].replace(".", ":").split(":"))
        folder = f"{KFD}/topology/nodes/{number}"
        write_properties(
            folder, simd_count=80, mem_banks_count=1, io_links_count=1, max_waves_per_simd=16, lds_size_in_kb=64,
            wave_front_size=32, array_count=4, simd_arrays_per_engine=2, cu_per_simd_array=10, simd_per_cu=2,
            max_slots_scratch_cu=32, gfx_target_version=gpu["gfx"], vendor_id=0x1002, device_id=int(gpu["device"], 16),
            location_id=bus << 8 | device << 3 | function | partition, domain=domain, num_xcc=1,
            drm_render_minor=gpu["render"] + partition, hive_id=gpu.get("hive", 0), num_sdma_engines=2,
            capability=0x2807A280, unique_id=int(gpu.get("unique_id", "0"), 16))
        write_properties(f"{folder}/io_links/0", type=2, node_from=number, node_to=0, weight=20)


def finish():
    """Makes /dev from sysfs, as devtmpfs does, and adds what the ROCm runtime needs of KFD's topology."""
    for entry in at("/sys/class/drm").iterdir():
        if (entry / "dev").exists():
            minor = int((entry / "dev").read_text().split(":")[1])
            add_node(f"dri/{entry.name}", DRM_MAJOR, minor, "render" if entry.name.startswith("render") else "video")
    for entry in at("/sys/class/accel").glob("accel*"):
        add_node(f"accel/{entry.name}", ACCEL_MAJOR, int((entry / "dev").read_text().split(":")[1]), "render")
    simulate_nvidia.finish()
    if not at(KFD).exists():
        write("/sys/devices/system/node/node0/cpulist", 0)  # hwloc, in slurmd, expects one
        return
    write(f"{KFD}/dev", f"{KFD_MAJOR}:0")
    add_node("kfd", KFD_MAJOR, 0, "render")
    at(f"{KFD}/proc").mkdir()
    write(f"{KFD}/topology/generation_id", 1)
    write(f"{KFD}/topology/system_properties", "platform_oem 0\nplatform_id 0\nplatform_rev 0")
    for node in at(f"{KFD}/topology/nodes").iterdir():
        folder = f"{KFD}/topology/nodes/{node.name}"
        values = dict(line.split() for line in (node / "properties").read_text().splitlines())
        is_gpu = values.get("simd_count") != "0"
        write_properties(folder, **values | {"caches_count": 0, "cpu_core_id_base": 0, "cpu_cores_count": int(not is_gpu)})
        write(f"{folder}/name", "ip discovery" if is_gpu else "")
        if not is_gpu:
            write(f"/sys/devices/system/node/node{node.name}/cpulist", 0)
            at(f"/sys/devices/system/node/node{node.name}/cpu0").symlink_to("../../cpu/cpu0")
        if not (node / "gpu_id").exists():
            write(f"{folder}/gpu_id", 1000 + int(values.get("drm_render_minor", 0)) if is_gpu else 0)
            write_properties(f"{folder}/mem_banks/0", heap_type=int(is_gpu), size_in_bytes=16 << 30, width=256)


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
    clear()
    if "files" in host:
        load_snapshot(host)
    else:
        for gpu in host["gpus"]:
            add_device(gpu)
            if gpu.get("driver") == "nvidia":
                simulate_nvidia.add_gpu(gpu)
        if compute := [gpu for gpu in host["gpus"] if "gfx" in gpu]:
            add_kfd(compute)
    finish()


if __name__ == "__main__":
    simulate(json.loads(Path(sys.argv[1]).read_text()))
