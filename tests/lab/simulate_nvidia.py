"""What NVIDIA's driver puts in procfs, the nodes that its tools make, and the CDI spec that its toolkit writes."""

import re
from pathlib import Path

from tree import add_node, at, write

DRIVER = "/proc/driver/nvidia"
MAJOR = 195
UVM_MAJOR, CAPS_MAJOR = 121, 122  # set aside for local use


def cap_minors(gpu, instance):
    """After two for management, each card has 15 GPU instances, each followed by its 8 compute instances."""
    outer = 3 + 135 * gpu["minor"] + 9 * instance[0]
    return [outer, outer + 1 + instance[1]]


def mig_uuid(gpu, instance):
    return f"MIG-{gpu['uuid'][4:12]}-5555-5555-9555-{cap_minors(gpu, instance)[1]:012}"


def add_gpu(gpu):
    """A card with "mig" is in MIG mode, with those pairs of a GPU instance and a compute instance."""
    fields = {"Model": "NVIDIA A100-PCIE-40GB", "IRQ": 77, "GPU UUID": gpu.get("uuid", "GPU-????????-????-????-????-????????????"),
              "Video BIOS": "92.00.25.00.08", "Bus Location": gpu["pci"], "Device Minor": gpu["minor"], "GPU Excluded": "No"}
    write(f"{DRIVER}/gpus/{gpu['pci']}/information", "\n".join(f"{key}: \t {value}" for key, value in fields.items()))
    write(f"{DRIVER}/capabilities/mig/config", "DeviceFileMinor: 1")
    write(f"{DRIVER}/capabilities/profiler-device", "DeviceFileMinor: 4324")
    at(f"{DRIVER}/capabilities/gpu{gpu['minor']}/mig").mkdir(parents=True)  # whether or not it is in MIG mode
    memory = gpu.get("vram_mib", 40960) << 20
    # For the stand-ins of NVIDIA's libraries: address, MIG mode, UUID, memory, node, and an instance's two ids.
    devices = [[gpu["pci"], int("mig" in gpu), gpu.get("uuid", "GPU-0"), memory, f"nvidia{gpu['minor']}", -1, -1]]
    devices += [[gpu["pci"], 1, mig_uuid(gpu, each), memory // 8, f"nvidia-cap{cap_minors(gpu, each)[1]}", *each] for each in gpu.get("mig", ())]
    with at("/lab/nvidia-devices").open("a") as file:
        file.writelines(" ".join(map(str, device)) + "\n" for device in devices)
    for instance in gpu.get("mig", ()):
        outer = f"{DRIVER}/capabilities/gpu{gpu['minor']}/mig/gi{instance[0]}"
        for folder, minor in zip((outer, f"{outer}/ci{instance[1]}"), cap_minors(gpu, instance)):
            write(f"{folder}/access", f"DeviceFileMinor: {minor}\nDeviceFileMode: 292\nDeviceFileModify: 1")


def finish():
    def numbers(pattern, key):
        return [int(number) for path in at(DRIVER).glob(pattern) for number in re.findall(rf"{key}:\s*(\d+)", path.read_text())]

    minors = numbers("gpus/*/information", "Device Minor")
    real = Path("/run/lab/proc/devices").read_text().splitlines()
    ours = [f"{MAJOR} nvidia", f"{UVM_MAJOR} nvidia-uvm", f"{CAPS_MAJOR} nvidia-caps"] if minors else []
    write("/proc/devices", "\n".join([real[0], *ours, *(line for line in real[1:] if "nvidia" not in line)]))
    if not minors:
        return
    write(f"{DRIVER}/params", "ModifyDeviceFiles: 1\nDeviceFileUID: 0\nDeviceFileGID: 0\nDeviceFileMode: 438")
    nodes = {"nvidiactl": (MAJOR, 255), "nvidia-modeset": (MAJOR, 254), "nvidia-uvm": (UVM_MAJOR, 0), "nvidia-uvm-tools": (UVM_MAJOR, 1)}
    for name, number in (nodes | {f"nvidia{minor}": (MAJOR, minor) for minor in minors}).items():
        add_node(name, *number, "root", 0o666)
    for minor in numbers("capabilities/gpu*/mig/**/access", "DeviceFileMinor") + numbers("capabilities/profiler-device", "DeviceFileMinor"):
        add_node(f"nvidia-caps/nvidia-cap{minor}", CAPS_MAJOR, minor, "root", 0o444)


def spec(host, library, hook, hook_for_each_gpu=False):
    """Each device is there under its index and its UUID, with fields that are too new for podman 4."""
    def device(name, paths, **more):
        nodes = [{"path": path, "major": 1, "fileMode": 438, "permissions": "rwm"} for path in paths]
        return {"name": name, "containerEdits": {"deviceNodes": nodes, "additionalGids": [44], **more}}

    devices = []
    for index, gpu in enumerate(gpu for gpu in host["gpus"] if gpu.get("driver") == "nvidia"):
        own = f"/dev/nvidia{gpu['minor']}"
        for number, instance in enumerate(gpu.get("mig", ())):
            caps = [f"/dev/nvidia-caps/nvidia-cap{minor}" for minor in cap_minors(gpu, instance)]
            devices += [device(name, [own, *caps]) for name in (f"{index}:{number}", mig_uuid(gpu, instance))]
        links = {"hookName": "createContainer", "path": "/bin/false",
                 "args": ["hook", "create-symlinks", "--link", f"../card9::/dev/dri/by-path/pci-{gpu['pci']}-card"]}
        limits = {"hookName": "createRuntime", "path": str(hook), "args": ["hook", "apply-cuda-memory-limits", "--gpu-id", gpu.get("uuid")]}
        devices += [device(name, [own], hooks=[links, *[limits] * hook_for_each_gpu]) for name in (() if "mig" in gpu else (str(index), gpu["uuid"]))]
    devices.append(device("all", sorted({node["path"] for each in devices for node in each["containerEdits"]["deviceNodes"]})))
    return {"cdiVersion": "0.7.0", "kind": "nvidia.com/gpu", "devices": devices, "containerEdits": {
        "env": ["NVIDIA_CTK_LIBCUDA_DIR=/usr/lib", "NVIDIA_VISIBLE_DEVICES=void"],
        "deviceNodes": [{"path": f"/dev/nvidia{name}"} for name in ("ctl", "-modeset", "-uvm", "-uvm-tools")],
        "hooks": [{"hookName": "createContainer", "path": str(hook), "args": ["hook", "update-ldcache", "--folder", "/usr/lib"]}],
        "mounts": [{"hostPath": str(library), "containerPath": f"/usr/lib/{Path(library).name}",
                    "options": ["ro", "nosuid", "nodev", "rbind", "rprivate"]}]}}
