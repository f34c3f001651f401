"""The built-in probe of NVIDIA's GPUs, as a program by itself, on the stand-ins for CUDA and NVML."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from cards import THEIR_SPEC, described, install_nvidia_spec, simulate
from world import HOOK

PROBE = Path(HOOK).with_name("gpuslot-probe")
LIBRARIES = Path("/usr/local/lib/lab-nvidia")
WORKED, FAILED, ANSWERED, CONDEMNED, HOST_DOWN, UNUSABLE, PUT_OFF = 0, 1, 3, 4, 5, 69, 75

FIRST, SECOND, SPLIT = described("nvidia")["gpus"][1:]
CARD, INSTANCE, SIBLING = FIRST["pci"], f"{SPLIT['pci']}/1", f"{SPLIT['pci']}/2"
UUIDS = {CARD: FIRST["uuid"], SECOND["pci"]: SECOND["uuid"]} | {
    f"{SPLIT['pci']}/{number}": simulate.simulate_nvidia.mig_uuid(SPLIT, instance) for number, instance in enumerate(SPLIT["mig"])}


@pytest.fixture
def host(world, folder):
    world.forget()
    world.change_hardware("nvidia", setup=False)
    install_nvidia_spec(world, folder)
    return world


def probe(world, gpu, outcome, *variables):
    """Returns what it says. Without other variables, it has the GPU's UUID."""
    return world.run("env", *(variables or [f"CUDA_VISIBLE_DEVICES={UUIDS[gpu]}"]), PROBE, gpu, code=outcome).stderr


def lab(world, name, text=""):
    return world.write(f"/run/lab/host/lab/{name}", text)


def remove_library(world, name):
    moved = (LIBRARIES / name).rename(LIBRARIES / f"{name}.away")
    world.undo.append(lambda: moved.rename(LIBRARIES / name))


def test_every_card_and_mig_device_works_with_and_without_a_fence(host):
    for gpu in UUIDS:
        assert probe(host, gpu, WORKED) == ""
        assert host.gpuslot("run", "--fence", f"--gpu={gpu}", PROBE, gpu).stderr == ""


@pytest.mark.parametrize("state,cause", [("dead", "cuDevicePrimaryCtxRetain gives error 999"), ("idle", "but word 0 reads back as"),
                                         ("corrupt", "filled with 0x5ac3961e, but word 262143 reads back as 0x4ac3961e")])
def test_a_faulty_card_fails_with_its_instances_and_no_other(host, state, cause):
    for node in ("nvidia1", "nvidia0"):
        lab(host, f"{state}-{node}")
    assert cause in probe(host, CARD, FAILED) and cause in probe(host, INSTANCE, FAILED)
    probe(host, SECOND["pci"], WORKED)


def test_a_faulty_instance_leaves_the_others_on_its_card_working(host):
    lab(host, "dead-nvidia-cap22")
    probe(host, INSTANCE, FAILED)
    probe(host, SIBLING, WORKED)


@pytest.mark.parametrize("state", ["hung", "stalled"])
@pytest.mark.parametrize("gpu,node", [(CARD, "nvidia1"), (INSTANCE, "nvidia0")])
def test_it_does_not_end_while_the_card_hangs(host, state, gpu, node):
    file = lab(host, f"{state}-{node}")
    process = host.spawn("env", f"CUDA_VISIBLE_DEVICES={UUIDS[gpu]}", PROBE, gpu)
    with pytest.raises(subprocess.TimeoutExpired):
        process.wait(1.5)
    file.unlink()
    assert process.wait(30) == WORKED


def test_what_each_error_of_cudas_means(host):
    outcomes = {HOST_DOWN: [34, 35, 36, 102, 302, 303, 802, 803, 804], UNUSABLE: [304, 800, 801], PUT_OFF: [2, 805, 806, 807, 808, 809, 810],
                FAILED: [3, 46, 100, 101, 214, 700, 702, 719, 999]}
    for outcome, errors in outcomes.items():
        for error in errors:
            for function in ("cuInit", "cuCtxSynchronize"):
                lab(host, "nvidia-errors", f"{function} {error}")
                assert f"{function} gives error {error}" in probe(host, CARD, outcome)


def test_no_failed_call_is_overlooked(host):
    for function in ("cuDeviceGetCount", "cuDeviceGet", "cuDeviceGetPCIBusId", "cuDeviceGetUuid_v2", "cuDeviceGetAttribute",
                     "cuDevicePrimaryCtxRetain", "cuCtxSetCurrent", "cuMemAlloc_v2", "cuMemsetD32_v2", "cuMemcpyDtoH_v2"):
        lab(host, "nvidia-errors", f"{function} 999")
        assert f"{function} gives error 999" in probe(host, CARD, FAILED)


@pytest.mark.parametrize("files,outcome,cause", [
    ({"nvidia-mismatch": ""}, HOST_DOWN, "of different versions"),
    ({"nvidia-mismatch": "", "nvidia-errors": "cuInit 999"}, HOST_DOWN, "of different versions"),
    ({"nvidia-errors": "nvmlInit_v2 18"}, WORKED, ""),
    ({"full-nvidia1": ""}, PUT_OFF, "out of memory"),
    ({"mode-nvidia1": "prohibited"}, UNUSABLE, "compute mode is 'prohibited'"),
    ({"mode-nvidia1": "exclusive"}, WORKED, ""),
    ({"mode-nvidia1": "taken"}, PUT_OFF, "to itself"),
    ({"mode-nvidia1": "exclusive", "nvidia-errors": "cuDevicePrimaryCtxRetain 101"}, PUT_OFF, "to itself"),
    ({"mode-nvidia1": "exclusive", "nvidia-errors": "cuDevicePrimaryCtxRetain 46"}, PUT_OFF, "to itself"),
    ({"mode-nvidia1": "exclusive", "dead-nvidia1": ""}, FAILED, "error 999"),
    ({"mps-busy": ""}, WORKED, "")])
def test_the_state_of_the_host_is_told_from_that_of_the_card(host, files, outcome, cause):
    for name, text in files.items():
        lab(host, name, text)
    assert cause in probe(host, CARD, outcome)


def test_the_host_is_down_without_a_whole_libcuda(host):
    remove_library(host, "libcuda.so.1")
    assert "libcuda.so.1 cannot be loaded" in probe(host, CARD, HOST_DOWN)
    shutil.copy(LIBRARIES / "libnvidia-ml.so.1", LIBRARIES / "libcuda.so.1")
    assert "too old to have cuInit" in probe(host, CARD, UNUSABLE)


def test_it_cannot_work_without_nvidia_uvm(host):
    os.unlink("/dev/nvidia-uvm")
    assert "'/dev/nvidia-uvm': No such file" in probe(host, CARD, UNUSABLE)
    host.gpuslot("setup")
    probe(host, CARD, WORKED)
    Path("/proc/devices").write_text("Character devices:\n195 nvidia\n")
    assert "nvidia-uvm is not loaded" in probe(host, CARD, HOST_DOWN)


def test_it_works_on_the_gpu_that_was_asked_for_or_on_none(host):
    lab(host, "dead-nvidia2")
    lab(host, "dead-nvidia-cap23")
    for gpu, other in ((CARD, SECOND["pci"]), (INSTANCE, SIBLING)):
        assert f"{gpu} is not among" in probe(host, gpu, UNUSABLE, f"CUDA_VISIBLE_DEVICES={UUIDS[other]}")
        probe(host, gpu, WORKED, "--unset=CUDA_VISIBLE_DEVICES")
    probe(host, CARD, WORKED, "CUDA_VISIBLE_DEVICES=0", "CUDA_DEVICE_ORDER=PCI_BUS_ID")
    for selector in ("9", ""):
        assert "may not name" in probe(host, CARD, UNUSABLE, f"CUDA_VISIBLE_DEVICES={selector}")
    behind_fence = host.gpuslot("run", "--fence", "--gpu=slot1", "env", f"CUDA_VISIBLE_DEVICES={UUIDS[CARD]}", PROBE, CARD, code=UNUSABLE)
    assert "'/dev/nvidia1': Operation not permitted" in behind_fence.stderr


def test_a_card_needs_no_uuid_but_a_mig_device_does(host):
    information = Path(f"/proc/driver/nvidia/gpus/{CARD}/information")
    information.write_text(information.read_text().replace("aaaa", "????"))
    THEIR_SPEC.write_text(THEIR_SPEC.read_text().replace("name: MIG-", "name: other-"))
    host.gpuslot("setup")
    probe(host, CARD, WORKED, "CUDA_VISIBLE_DEVICES=0", "CUDA_DEVICE_ORDER=PCI_BUS_ID")
    assert "no known UUID" in probe(host, INSTANCE, UNUSABLE)


def test_a_change_of_mig_devices_is_no_fault(host):
    changed = described("nvidia")
    changed["gpus"][1]["mig"], changed["gpus"][2]["mig"], changed["gpus"][3]["mig"] = [[1, 0]], [], [[1, 0]]
    host.change_hardware(changed, setup=False)
    assert "in MIG mode by now" in probe(host, SECOND["pci"], UNUSABLE)
    remove_library(host, "libnvidia-ml.so.1")
    for gpu in (CARD, INSTANCE):
        assert "MIG devices have changed" in probe(host, gpu, UNUSABLE)


@pytest.mark.parametrize("action,name", [(1, "GPU Reset"), (2, "Node Reboot"), (4, "Drain and Reset"), (77, "number 77")])
def test_the_drivers_call_for_a_reset_condemns_a_card_before_any_work(host, action, name):
    for node in ("nvidia1", "nvidia0"):
        lab(host, f"recovery-{node}", str(action))
        lab(host, f"hung-{node}")
    assert f"'{name}'" in probe(host, CARD, CONDEMNED) and f"'{name}'" in probe(host, INSTANCE, CONDEMNED)
    probe(host, SECOND["pci"], WORKED)


def test_nothing_else_of_nvmls_counts_against_a_card(host):
    for action in ("0", "3", "5", "unsupported"):
        lab(host, "recovery-nvidia1", action)
        probe(host, CARD, WORKED)
    lab(host, "recovery-nvidia1", "1")
    for failure in ("nvmlInit_v2 999", "nvmlDeviceGetHandleByPciBusId_v2 4", "nvmlDeviceGetFieldValues 3"):
        lab(host, "nvidia-errors", failure)
        probe(host, CARD, WORKED)
    lab(host, "nvidia-errors")
    remove_library(host, "libnvidia-ml.so.1")
    probe(host, CARD, WORKED)


def test_a_card_under_nouveau_gets_the_query_that_suits_any_driver(world):
    world.fresh({"gpus": [{"pci": CARD, "driver": "nouveau", "made_for": "nvidia", "device": "20f1", "render": 128, "card": 0}]})
    assert probe(world, CARD, ANSWERED) == ""
