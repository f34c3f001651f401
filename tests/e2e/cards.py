"""The simulated cards: their names, and what their drivers can be made to say."""

import json
import os
import sys
from pathlib import Path

import yaml

LAB = Path(__file__).resolve().parent.parent / "lab"
sys.path.insert(0, str(LAB))
import simulate  # noqa: E402

# What ROCm prints for the two cards of the host "two-radeon", and their nodes.
AGENT = {"slot0": "09:00.0 gfx1032", "slot1": "0c:00.0 gfx1030"}
PCI = {"slot0": "0000:09:00.0", "slot1": "0000:0c:00.0"}
RENDER = {"slot0": "renderD129", "slot1": "renderD128"}
CARD = {"slot0": "card2", "slot1": "card1"}
UUID1 = "GPU-7d41a09c3be2f856"
KFD_ID = {"slot0": 1129, "slot1": 1128}

THEIR_SPEC = Path("/etc/cdi/nvidia.yaml")


def described(name):
    return json.loads((LAB / "hosts" / f"{name}.json").read_text())


def card_file(slot, name):
    return Path(f"/sys/bus/pci/devices/{PCI[slot]}/{name}")


def overwrite(path, value):
    """As in sysfs, a reader never finds the file empty."""
    path.with_suffix(".new").write_bytes(value if isinstance(value, bytes) else f"{value}\n".encode())
    path.with_suffix(".new").replace(path)


def card_state(slot, state):
    """While this file exists, the stand-in driver has the card "dead" or "hung"."""
    return Path(f"/run/lab/host/lab/{state}-{RENDER[slot]}")


def amdgpu_says(slot, text, **options):
    simulate.kernel_says(f"amdgpu {PCI[slot]}: amdgpu: {text}", PCI[slot], **options)


def use_kfd(pid, queue_on=None, vram=None):
    """The entries of a ROCm process: it has every GPU open, whichever it uses."""
    folder = Path(f"/sys/class/kfd/kfd/proc/{pid}")
    (folder / "queues").mkdir(parents=True)
    for slot, gpu_id in KFD_ID.items():
        (folder / f"vram_{gpu_id}").write_text(f"{(vram or {}).get(slot, 2 << 20)}\n")
    if queue_on:
        (folder / "queues/0").mkdir()
        (folder / "queues/0/gpuid").write_text(str(KFD_ID[queue_on]))
    return folder


def install_nvidia_spec(world, folder, host="nvidia", version="550", library=None):
    library = library or world.write(folder / f"libcuda.so.{version}", version)
    hook = world.write(folder / "hook", f"#!/bin/sh\ncat >/dev/null; echo \"$1 $LD_PRELOAD\" >>{folder}/calls\n", 0o755)
    host = described(host) if isinstance(host, str) else host
    world.write(THEIR_SPEC, yaml.safe_dump(simulate.simulate_nvidia.spec(host, library, hook)))
    return world.gpuslot("setup")


def install_nvml(world):
    """Puts the stand-in where the service and the commands find it. Returns the file that lists its processes."""
    world.write("/usr/lib/libnvidia-ml.so.1", "").write_bytes(Path(f"{os.environ['GPUSLOT_BUILD']}/tests/lab/libnvml-standin.so").read_bytes())
    return world.write("/run/lab/nvml", "")
