"""`gpuslot verify` on the stand-in drivers, with the real kernel, ROCm and podman."""

import json
import os
import shutil
from pathlib import Path

import pytest
from cards import card_file, install_nvidia_spec
from processes import until
from world import STANDIN

INVENTORY = Path("/run/gpuslot/inventory.json")
CHECKS = ("driver", "fence", "variables", "container")


@pytest.fixture
def host(world):
    world.prepare_verify()
    return world


def run(world, *words, prefix=(), code=0):
    shutil.copy(STANDIN, "/run/lab/host/lab")
    return world.run(*prefix, "env", f"LD_PRELOAD={STANDIN}", "gpuslot", "verify", *words, code=code).stdout


def verify(world, *words, **options):
    """For each slot, the checks that did not pass."""
    report = json.loads(run(world, "--json", *words, **options))
    return {slot["name"]: {check: f"{slot[check]['result']}: {slot[check]['detail']}" for check in CHECKS if slot[check]["result"] != "passed"}
            for slot in report["slots"]}


@pytest.mark.parametrize("flags,containers", [([], "rootful"), (["--user=ci1"], "rootless, as ci1")])
def test_a_sound_host_passes_and_nothing_is_left(host, flags, containers):
    def traces():
        return {*Path("/var/tmp").glob("gpuslot-verify.*"), *Path("/sys/fs/cgroup").glob("**/gpuslot-*")}

    before = traces()
    lines = run(host, *flags).splitlines()
    assert f"kernel {os.uname().release}" in lines[0] and "KFD 1.11" in lines[0] and "podman " in lines[0] and containers in lines[1]
    assert lines[4].startswith("slot0  0000:09:00.0  Navi 23") and lines[4].split()[-7:] == "ok DRM+KFD+ROCm ok ok ROCm ok DRM+KFD+ROCm".split()
    assert lines[-1] == "2 of 2 slots passed." and host.states() == ["free", "free"]
    until(lambda: traces() <= before, "the traces to go, as /var/tmp may also have those of a verify in another lab")


def test_without_rocm_it_asks_kfd_and_without_podman_it_says_so(host):
    host.mount("--bind", "/dev/null", next(Path("/usr/lib").glob("*/libhsa-runtime64.so.1")).resolve())
    shutil.copy(STANDIN, "/run/lab/host/lab")
    output = host.run("env", "PATH=/nonexistent", f"LD_PRELOAD={STANDIN}", "/usr/local/bin/gpuslot", "verify", "slot1").stdout
    assert "none, as podman is not installed" in output and output.splitlines()[4].split()[-6:] == "ok DRM+KFD ok ok KFD -".split()


def test_it_fails_with_the_fence_broken(host):
    # The kernel seems to accept each filter, which is the fourth of its calls.
    found = verify(host, "slot0", "--user=ci1", prefix=["strace", "-o/dev/null", "-ebpf", "-einject=bpf:retval=0:when=4"], code=1)
    assert "is another GPU's, and is not denied" in found["slot0"]["fence"] and "container" not in found["slot0"]


@pytest.mark.parametrize("slot,place", [("slot0", "on the host"), ("slot1", "with indices")])
def test_it_fails_with_a_wrong_index(host, slot, place):
    inventory = json.loads(INVENTORY.read_text())
    for gpu in inventory["gpus"]:
        gpu["host_index"] = 1 - gpu["host_index"]
    INVENTORY.write_text(json.dumps(inventory))
    other = {"slot0": "0000:0c:00.0", "slot1": "0000:09:00.0"}[slot]
    assert verify(host, slot, code=1) == {slot: {"variables": f"failed: {place}, ROCm offers {other}"}}


def test_it_fails_with_a_dead_card(host):
    host.write("/run/lab/host/lab/dead-renderD129", "")
    assert verify(host, code=1)["slot0"]["driver"] == "failed: /dev/dri/renderD129: No such device"
    card_file("slot1", "config").write_bytes(b"\xff" * 64)
    assert verify(host, "slot1", code=1)["slot1"]["driver"] == "failed: unhealthy: it has fallen off the bus"


def test_it_ends_on_a_card_that_hangs(host):
    host.write("/run/lab/host/lab/hung-renderD129", "")
    assert verify(host, "slot0", code=1)["slot0"]["driver"] == "failed: no answer in 15s"


def test_what_it_cannot_check_is_no_pass(host):
    host.running_job("slot0")
    found = verify(host, code=1)
    assert found["slot0"]["driver"].startswith("not_checked: slot0 (0000:09:00.0) has been held by job") and found["slot1"] == {}
    assert "is not in the group gpuslot" in verify(host, "slot1", "--user=outsider", code=1)["slot1"]["container"]
    assert "only root" in host.gpuslot("verify", user="ci1", code=1).stderr
    assert "no user 'nobody2'" in host.gpuslot("verify", "--user=nobody2", code=2).stderr
    host.fresh("no-gpu")
    assert verify(host, code=1) == {}


def test_cuda_and_mig(host, folder):
    host.fresh("nvidia")
    assert verify(host, "slot0", code=1)["slot0"]["driver"] == "not_checked: CUDA: libcuda.so.1 cannot be loaded"
    library = Path(shutil.copy(f"{os.environ['GPUSLOT_BUILD']}/tests/lab/libcuda-standin.so", "/usr/lib/libcuda.so.1"))
    host.undo.append(library.unlink)
    install_nvidia_spec(host, folder, library=library)
    assert verify(host, "--user=ci1") == {f"slot{number}": {} for number in range(5)}
    host.write("/run/lab/host/lab/dead-nvidia2", "")
    assert "cuDevicePrimaryCtxRetain gives error 999" in verify(host, "slot1", code=1)["slot1"]["driver"]


def test_it_fails_with_a_service_whose_fences_do_not_hold(host):
    host.trace_service("/dev/null", "-e", "inject=bpf:retval=0:when=4")
    assert list(verify(host, "slot0", "--user=ci1", code=1)["slot0"]) == ["container"]
