"""The real autopkgtest and autopkgtest-virt-qemu in the lab. A real machine boots, with only the vfio devices left out."""

import os
import subprocess

import pytest
from cards import simulate
from processes import until
from world import served

GUEST = f"{os.environ['GPUSLOT_BUILD']}/vm/guest"
CARD = "0000:03:00.0"
QEMU = f"""#!/bin/bash
echo "$@" >>"$0.calls"
words=()
while (($#)); do
  if [[ $2 == vfio-pci,* ]]; then shift; else words+=("$1"); fi
  shift
done
exec qemu-system-x86_64 "${{words[@]}}" -kernel {GUEST}/kernel -initrd {GUEST}/initrd \\
  -append "root=/dev/vda rw console=ttyS0 quiet mitigations=off init=/sbin/testbed-init"
"""


@pytest.fixture
def start(world, folder):
    world.fresh("passthrough")
    world.configure("defaults: {memory: 1212M, cpus: 0}")  # QEMU itself gets 512M of it
    qemu = world.write(folder / "qemu", QEMU, 0o755)

    def run(*tests):
        source = world.source_package(folder / "source", "".join(f"Test-Command: {test}\nDepends:\nRestrictions: breaks-testbed, needs-root\n\n" for test in tests))
        return world.spawn("autopkgtest", "-B", "--timeout-factor=10", f"--output-dir={folder}/out", source, "--", "qemu+gpuslot", "--gpu", CARD[5:],
                           "--boot=bios", "--timeout-reboot=600", f"--qemu-command={qemu}", "--qemu-architecture=x86_64", f"{GUEST}/disk",
                           stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    return run


def test_the_card_is_held_across_a_revert_and_the_machine_has_the_slots_size(world, folder, start):
    run = start(*["echo SIZE $(nproc) $(grep MemTotal /proc/meminfo); grep -l 0x060400 /sys/bus/pci/devices/*/class"] * 2)
    until(lambda: world.slot("slot1")["holders"])
    rival = world.waiting_job("slot1", user="ci2")
    assert run.wait() == 0, (folder / "out/log").read_text()
    assert served(rival) == "slot1" and [event["name"] for event in world.events("--event=leased")] == ["source", "sh"]
    calls = (folder / "qemu.calls").read_text().splitlines()
    assert len(calls) == 2 and all(f"host={CARD}," in call and "host=0000:03:00.1," in call and "-m 700 -smp 1" in call for call in calls)
    _, cpus, _, memory, *_ = (folder / "out/command2-stdout").read_text().split()
    assert cpus == "1" and 600 << 10 < int(memory) < 700 << 10


def test_a_cards_fault_ends_autopkgtest_with_16(world, folder, start):
    run = start("false")
    until(lambda: world.slot("slot1")["holders"])
    simulate.kernel_says(f"vfio-pci {CARD}: not ready 65535ms after bus reset; giving up", CARD)
    assert run.wait() == 16, (folder / "out/log").read_text()
    assert "is faulty: the kernel says: vfio-pci" in (folder / "out/log").read_text() and world.states() == ["free", "unhealthy", "free"]
