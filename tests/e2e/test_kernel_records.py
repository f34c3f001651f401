"""What the kernel's log does to a card, with no configuration."""

import json
import time
from pathlib import Path

import pytest
from cards import PCI, amdgpu_says, card_state, simulate
from processes import until
from verdicts import fail, finish, lab_state, start
from world import served

KMSG = Path("/dev/kmsg")
XID_120 = "NVRM: Xid (PCI:0000:17:00): 120, GSP task exception: store access page fault (cause:0xf) @ pc:0x1400000, partition:2#0, task:3"
INIT_FAILED = "NVRM: GPU 0000:17:00.0: RmInitAdapter failed! (0x26:0x56:1500)"


@pytest.fixture
def host(world):
    return world


def state(world, slot="slot3"):
    return world.slot(slot)["state"]


def test_a_fault_under_a_job_that_passes_takes_the_card_out(mixed):
    job = start(mixed, "--gpu=slot3", "--fault-code=42")
    waiter = mixed.waiting_job("slot3", user="ci2")
    simulate.kernel_says(XID_120)
    code, errors = finish(job, 0)
    assert code == 0 and "is faulty: the kernel says: NVRM: Xid" in errors and state(mixed) == "unhealthy" and waiter.poll() is None
    assert {mixed.gpuslot("run", "--gpu=nvidia", "printenv", "GPUSLOT_SLOT", user="ci2").stdout for _ in range(3)} == {"slot4\n"}


@pytest.mark.parametrize("holder", ["container", "acquire", "root with no service"])
def test_the_same_for_every_kind_of_holder(world, holder):
    amdgpu_says("slot0", "device lost from bus!")
    if holder == "container":
        world.container("slot0", "true")
    else:
        world.run("sh", "-ec", "gpuslot acquire --gpu slot0 --pid $$; gpuslot release --pid $$" if holder == "acquire" else "gpuslot run --gpu slot0 true",
                  user="ci1" if holder == "acquire" else "root")
    until(lambda: not world.slot("slot0")["holders"])
    assert world.states() == ["unhealthy", "free"]


def test_jobs_write_no_line_each_to_the_kernels_log(host):
    amdgpu_says("slot0", "SMU is resumed successfully!")
    before = KMSG.read_text()
    for _ in range(5):
        host.gpuslot("run", "true", user="ci1")
    assert KMSG.read_text() == before
    for _ in range(5):
        fail(host, "--gpu=slot0")
    assert len(KMSG.read_text().removeprefix(before).splitlines()) == 1


@pytest.mark.parametrize("then", ["nothing", "the probe passes", "a later record"])
def test_a_fault_from_before_the_first_check(world, then):
    world.forget()
    world.change_hardware("every-vendor", setup=False)
    simulate.kernel_says(INIT_FAILED)
    if then != "the probe passes":
        lab_state(world, "dead-nvidia1")
    if then == "a later record":
        simulate.kernel_says("NVRM: Xid (PCI:0000:17:00): 154, GPU recovery action changed from 0x1 (GPU Reset Required) to 0x0 (None)")
    assert ("RmInitAdapter" in world.gpuslot("setup").stderr) == (then != "a later record")
    world.gpuslot("check", code=int(then == "nothing"))
    assert state(world) == ("unhealthy" if then == "nothing" else "free")
    assert ("has passed the probe since a fault in this boot" in world.gpuslot("doctor", code=None).stdout) == (then == "the probe passes")


def test_a_host_that_was_out_of_memory_is_no_fault_of_the_card(mixed):
    job = start(mixed, "--gpu=slot3", "--fault-code=42")
    simulate.kernel_says("NVRM: GPU 0000:17:00.0: RmInitAdapter failed! (0x62:0x51:1941)")
    code, errors = finish(job, 1)
    assert code == 1 and "0x51" in errors and state(mixed) == "free"


@pytest.mark.parametrize("fatal", [True, False])
def test_a_failed_pcie_recovery(mixed, fatal):
    job = start(mixed, "--gpu=slot3", "--fault-code=42")
    simulate.kernel_says("nvidia 0000:17:00.0: AER: can't recover (no error_detected callback)", "0000:17:00.0")
    for text in ["Root Port link has been reset (0)"] * fatal + ["device recovery failed"]:
        simulate.kernel_says(f"pcieport 0000:16:02.0: AER: {text}", "0000:16:02.0")
    assert finish(job, 1)[0] == 42 and mixed.states().count("unhealthy") == 1
    # After an error that is not fatal, the card may well work.
    assert ("the kernel has given it up" in mixed.gpuslot("check", code=int(fatal)).stdout) == fatal
    mixed.reboot()
    mixed.gpuslot("check")
    assert state(mixed) == "free"


@pytest.mark.parametrize("code", [0, 1])
def test_a_verdict_waits_for_a_reset_that_ends_well(host, code):
    job = start(host, "--gpu=slot0", "--fault-code=42")
    waiter = host.waiting_job("slot0", user="ci2")
    amdgpu_says("slot0", "GPU reset begin!")
    print(code, file=job.stdin, flush=True)
    host.gpuslot("run", "--gpu=slot1", "true", user="ci3")
    time.sleep(0.5)
    assert job.poll() is None and host.states() == ["leased", "free"]
    amdgpu_says("slot0", "GPU reset(1) succeeded!")
    assert job.wait(60) == code and served(waiter) == "slot0" and host.events("--event=fault") == []


def test_a_reset_that_never_ends_keeps_the_card_out_until_it_does(host):
    job = start(host, "--gpu=slot0", "--fault-code=42")
    amdgpu_says("slot0", "GPU reset begin!. Source:  1", seconds_ago=19)
    code, errors = finish(job, 1)
    assert code == 42 and "its reset has not ended" in errors
    host.gpuslot("check", code=1)
    assert host.states() == ["unhealthy", "free"]
    amdgpu_says("slot0", "GPU reset(1) succeeded!")
    host.gpuslot("run", "true", user="ci1")
    assert host.states() == ["free", "free"]


def test_a_driver_that_starts_again_lifts_the_kernels_mark_and_no_other(host):
    host.configure("health: {probe: 'test $GPUSLOT_SLOT = slot0'}")
    amdgpu_says("slot0", "PCIe error recovery failed, err:-22")
    host.gpuslot("check", code=1)
    assert host.states() == ["unhealthy", "unhealthy"]
    host.configure("health: {probe: none}")
    for minor, address in enumerate(PCI.values()):
        simulate.kernel_says(f"[drm] Initialized amdgpu 3.59.0 for {address} on minor {minor}")
    host.gpuslot("check", code=1)
    assert host.states() == ["free", "unhealthy"]


def test_a_kernels_mark_of_release_0_3_is_still_the_kernels(world):
    mark = {"number": 0, "whole_card": True, "state": "unhealthy", "reason": "the kernel says: GPU reset(1) failed", "since_ms": 1}
    Path("/run/gpuslot/marks.json").write_text(json.dumps({"format": 1, "marks": [mark]}))
    Path("/run/gpuslot/kernel-records.json").write_text(json.dumps({"format": 1, "cards": {PCI["slot1"]: 1}}))
    amdgpu_says("slot1", "GPU reset(1) failed")
    world.configure("health: {probe: rocminfo}")
    card_state("slot0", "corrupt").touch()
    world.gpuslot("check", code=1)
    assert world.states() == ["unhealthy", "free"] and world.slot("slot0")["reason"] == mark["reason"]
