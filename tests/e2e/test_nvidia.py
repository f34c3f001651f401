"""NVIDIA GPUs and MIG devices. CUDA cannot run without the driver, so the kernel is asked what can be opened."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from cards import THEIR_SPEC, described, install_nvidia_spec, simulate
from processes import kill, until
from world import HOOK, SPEC, served, variables

CONTROL = ["nvidia-modeset", "nvidia-uvm", "nvidia-uvm-tools", "nvidiactl"]
GPUS = described("nvidia")["gpus"][1:]
MIG = [simulate.simulate_nvidia.mig_uuid(GPUS[2], instance) for instance in GPUS[2]["mig"]]
INFORMATION = Path("/proc/driver/nvidia/gpus/0000:17:00.0/information")
# The nodes in /dev, a blank line, and those of the host's that the device cgroup lets through.
LOOK = """cd /dev; find nvidia* dri -type c -o -type f 2>/dev/null | grep -v .gpuslot | sort; echo
cd /lab/probe; for node in *; do cat $node 2>&1 | grep -q 'not permitted' || echo $node; done"""


@pytest.fixture
def nvidia(world, folder):
    world.forget()
    world.change_hardware("nvidia", setup=False)
    install_nvidia_spec(world, folder)
    world.start_service()
    return world


@pytest.fixture
def nvml(nvidia):
    """Returns a function that says which processes the GPUs have."""
    library = Path("/usr/local/lib/libnvidia-ml.so.1")
    shutil.copy(f"{os.environ['GPUSLOT_BUILD']}/tests/lab/libnvml-standin.so", library)
    nvidia.undo.append(library.unlink)
    subprocess.run(["ldconfig"], check=True)
    return lambda *lines: nvidia.write("/run/lab/nvml", "\n".join(lines))


def look(world, request, *flags, **options):
    present, allowed = world.container(request, LOOK, *flags, **options).stdout.split("\n\n")
    return [Path(path).name for path in present.split()], allowed.split()


def allowed_to(user, own):
    """The fence leaves the capability for profiling. Root's engine has a filter of its own, which does not."""
    return own if user == "root" else sorted([*own, "nvidia-cap4324"])


def problems(world):
    return world.gpuslot("doctor", code=None).stdout


def test_list(nvidia):
    found = [(gpu["pci"], gpu["partition"], gpu["uuid"], gpu["host_index"], [Path(node).name for node in gpu["nodes"]])
             for slot in nvidia.slots().values() for gpu in slot["gpus"]]
    assert found == [
        ("0000:17:00.0", None, GPUS[0]["uuid"], 0, ["nvidia1", "renderD129", "card2"]),
        ("0000:65:00.0", None, GPUS[1]["uuid"], 1, ["nvidia2", "renderD130", "card3"]),
        ("0000:ca:00.0", 0, MIG[0], 2, ["nvidia0", "nvidia-cap12", "nvidia-cap13"]),
        ("0000:ca:00.0", 1, MIG[1], 2, ["nvidia0", "nvidia-cap21", "nvidia-cap22"]),
        ("0000:ca:00.0", 2, MIG[2], 2, ["nvidia0", "nvidia-cap21", "nvidia-cap23"])]
    nvidia.gpuslot("cdi", "check", SPEC)


@pytest.mark.parametrize("precreate", [True, False])
@pytest.mark.parametrize("user,runtime,flags", [("ci1", "crun", []), ("ci1", "runc", []), ("root", "runc", []), ("ci1", "crun", ["--privileged"])])
def test_a_container_has_its_gpu_and_no_other(nvidia, precreate, user, runtime, flags):
    nvidia.precreate = precreate
    nvidia.running_job("slot0", "slot2", "slot3", "slot4", user="ci2")
    own = sorted([*CONTROL, "nvidia2", "card3", "renderD130"])
    present, allowed = look(nvidia, "any", *flags, user=user, runtime=runtime)
    assert (sorted(present), sorted(allowed)) == (own, allowed_to(user, own))


@pytest.mark.parametrize("precreate", [True, False])
@pytest.mark.parametrize("user", ["ci1", "root"])
def test_mig_devices_are_slots_fenced_from_each_other(nvidia, precreate, user):
    nvidia.precreate = precreate
    nvidia.running_job("slot0", "slot1", MIG[0], "ca:00.0/1", user="ci2")
    own = sorted([*CONTROL, "nvidia0", "nvidia-cap21", "nvidia-cap23"])
    for request in ("nvidia", MIG[2]):
        present, allowed = look(nvidia, request, user=user)
        assert (sorted(present), sorted(allowed)) == (own, allowed_to(user, own))
    assert "has been held" in nvidia.gpuslot("run", "--wait=0", "--gpu", GPUS[2]["uuid"], "true", code=75).stderr


@pytest.mark.parametrize("precreate", [True, False])
@pytest.mark.parametrize("isolation", ["fenced", "cooperative"])
def test_one_device_brings_the_libraries_hooks_and_variables(nvidia, folder, precreate, isolation):
    nvidia.precreate = precreate
    nvidia.configure(f"isolation: {isolation}")
    output = nvidia.container("any", "cat /usr/lib/libcuda.so.550; echo; env", "--env=LD_PRELOAD=/tmp/evil.so").stdout
    seen = variables(output)
    assert output.startswith("550\n") and (folder / "calls").read_text() == "update-ldcache \n"
    assert (seen["NVIDIA_VISIBLE_DEVICES"], seen["NVIDIA_CTK_LIBCUDA_DIR"]) == ("void", "/usr/lib")
    assert seen["CUDA_VISIBLE_DEVICES"] == ("0" if precreate else "0,1,2,3,4")


def test_a_new_spec_is_noticed_and_taken_up(nvidia, folder):
    assert "NVIDIA's CDI spec" not in problems(nvidia)
    (folder / "libcuda.so.550").unlink()
    assert f"it names '{folder}/libcuda.so.550', which does not exist" in problems(nvidia)
    install_nvidia_spec(nvidia, folder, version="580")
    assert nvidia.container("slot0", "cat /usr/lib/libcuda*").stdout == "580"
    watched = Path("/usr/local/lib/systemd/system/gpuslot-setup.path").read_text().splitlines()
    assert {"PathChanged=/etc/cdi", "PathChanged=/run/cdi"} <= set(watched)


@pytest.mark.parametrize("text,finding", [(None, "is not in /etc/cdi or /run/cdi"), ("kind: nvidia.com/gpu\ndevices: [", "cannot be read: line")])
def test_without_a_usable_spec_whole_cards_work_and_doctor_says_what_is_missing(nvidia, text, finding):
    THEIR_SPEC.write_text(text) if text else THEIR_SPEC.unlink()
    nvidia.gpuslot("setup")
    report = nvidia.gpuslot("doctor", code=1).stdout
    assert finding in report and "lacks MIG devices of 0000:ca:00.0" in report and "nvidia-ctk cdi generate" in report
    assert nvidia.states() == ["free", "free", *["missing"] * 3]
    assert "nvidia1" in look(nvidia, "any")[0]


def test_on_a_mixed_host_only_nvidias_containers_get_its_libraries(world, folder):
    world.fresh("every-vendor")
    install_nvidia_spec(world, folder, "every-vendor")
    assert world.container("amd", "ls /usr/lib/libcuda* /dev/nvidia* 2>/dev/null || true").stdout == ""
    assert world.container(["nvidia", "amd", "slot4"], "cat /usr/lib/libcuda*").stdout == "550"


def test_a_job_on_the_host_gets_uuids_or_else_pci_order(nvidia, folder):
    def seen(*requests, flag="--no-fence"):
        found = variables(nvidia.gpuslot("run", flag, "--gpu", ",".join(requests), "env", user="ci1").stdout)
        return found["CUDA_VISIBLE_DEVICES"], found.get("CUDA_DEVICE_ORDER")

    assert seen("slot1", "slot3") == seen("slot1", "slot3", flag="--fence") == (f"{GPUS[1]['uuid']},{MIG[1]}", None)
    INFORMATION.write_text(INFORMATION.read_text().replace("aaaa", "????"))
    nvidia.gpuslot("setup")
    assert seen("slot0", "slot1") == ("0,1", "PCI_BUS_ID")
    THEIR_SPEC.write_text(THEIR_SPEC.read_text().replace("name: MIG-", "name: other-"))
    nvidia.gpuslot("setup")
    assert "needs a UUID" in nvidia.gpuslot("acquire", "--gpu=slot3", f"--pid={os.getpid()}", code=1).stderr
    assert set(nvidia.states()) == {"free"}


@pytest.mark.parametrize("text", ["", "\0\xff" * 50, "Device Minor: ?", "Device Minor: 255", "Device Minor: 1\nGPU Excluded: Yes"])
def test_an_odd_file_costs_that_gpu_alone(nvidia, text):
    INFORMATION.write_text(text)
    assert "leaving that GPU out" in nvidia.gpuslot("setup").stderr
    assert nvidia.states() == ["missing", *["free"] * 4]
    assert "nvidia1" not in look(nvidia, "any")[1]


def test_setup_makes_the_nodes_that_a_boot_lacks(nvidia):
    subprocess.run("rm -r /dev/nvidia*", shell=True, check=True)
    nvidia.reboot()
    assert sorted(look(nvidia, "slot2")[0]) == ["nvidia-cap12", "nvidia-cap13", *CONTROL[1:3], "nvidia0", "nvidiactl"]
    assert oct(Path("/dev/nvidia2").stat().st_mode) == "0o20666"
    Path("/proc/devices").write_text("Character devices:\n195 nvidia\n")
    subprocess.run("rm /dev/nvidia-uvm*", shell=True, check=True)
    nvidia.gpuslot("setup")
    assert "modprobe nvidia-uvm" in problems(nvidia) and "nvidia1" in look(nvidia, "slot0")[0]


def test_a_gpu_that_the_driver_lets_go_is_passed_over_at_once(nvidia):
    shutil.rmtree(INFORMATION.parent)
    shutil.rmtree("/proc/driver/nvidia/capabilities/gpu0/mig/gi2/ci0")
    assert nvidia.states() == ["missing", "free", "free", "missing", "free"]


def test_a_mig_device_that_changes_its_number_stays_held(nvidia, folder):
    job = nvidia.spawn("gpuslot", "run", "--gpu=slot3", "sh", "-c", "echo; read go; gpuslot run true", user="ci1")
    job.stdout.readline()
    host = described("nvidia")
    host["gpus"][3]["mig"].pop(0)
    nvidia.change_hardware(host, setup=False)
    install_nvidia_spec(nvidia, folder, host)
    assert nvidia.slots()["slot2"]["gpus"][0]["uuid"] == MIG[1] and nvidia.slot("slot2")["state"] == "leased"
    assert "another MIG device than when the job began" in job.communicate("\n")[1]


def test_whole_cards_come_before_slices(nvidia):
    def slots(*words):
        return nvidia.gpuslot("run", "--wait=0", *words, "printenv", "GPUSLOT_SLOT", user="ci1", code=None).stdout.strip()

    assert [slots(f"--gpus={count}") for count in (1, 2, 3)] == ["slot0", "slot0,slot1", "slot0,slot1,slot2"]
    assert [line.split()[0] for line in nvidia.gpuslot("list").stdout.splitlines() if " slice " in line] == ["slot2", "slot3", "slot4"]
    assert [slot["gpus"][0]["slice"] for slot in nvidia.slots().values()] == [False, False, True, True, True]
    assert nvidia.running_job("any").slots == "slot0" and slots("--gpus=2") == ""
    assert [nvidia.running_job("any").slots for _ in range(2)] == ["slot1", "slot2"]


def test_foreign_use_through_nvml(nvidia, nvml):
    stranger, game, small = (nvidia.spawn("cat", user="outsider").pid for _ in range(3))
    until(lambda: all(Path(f"/proc/{pid}/comm").read_text() == "cat\n" for pid in (stranger, game)))
    holder = nvidia.running_job("slot4")
    nvml(f"0000:17:00.0 compute {stranger} 1", f"0000:65:00.0 graphics {small} {30 << 20}", f"{MIG[0]} compute {stranger} 1",
         f"{MIG[2]} compute {holder.pid} 1")
    assert nvidia.states(user="ci1") == ["foreign", "free", "foreign", "free", "leased"]
    assert nvidia.slot("slot0")["reason"] == f"process {stranger} (cat) has a compute context"
    assert nvidia.gpuslot("run", "printenv", "GPUSLOT_SLOT", user="ci1").stdout == "slot1\n"

    nvml(f"0000:17:00.0 compute {stranger} 1", f"0000:65:00.0 graphics {game} {1 << 30}", f"{MIG[0]} compute {stranger} 1")
    nvidia.gpuslot("check")
    nvml("hang")  # which a hook would never get past, if it asked
    assert nvidia.container("any", "echo $GPUSLOT_SLOT").stdout == "slot3\n"
    kill(stranger)
    assert nvidia.container("slot0", "echo $GPUSLOT_SLOT").stdout == "slot0\n"
    assert b"libnvidia-ml" not in Path(HOOK).read_bytes()
    assert "did not answer in 20s" in problems(nvidia), "five seconds, and five for each card"


def test_a_snapshot_has_the_gpus_and_mig_devices(nvidia, folder):
    nvidia.gpuslot("snapshot", "-o", folder / "host.json")
    before = nvidia.gpuslot("list", "--json").stdout
    nvidia.change_hardware("no-gpu", setup=False)
    after = nvidia.gpuslot("list", "--json", "--snapshot", folder / "host.json")
    assert (after.stdout, after.stderr) == (before, "")
    nvidia.change_hardware(json.loads((folder / "host.json").read_text()))
    assert nvidia.gpuslot("list", "--json").stdout == before


def with_mig(card, instances):
    host = described("nvidia")
    host["gpus"][card]["mig"] = instances
    return host


def test_a_card_that_mig_splits_is_passed_over_and_set_up_again(nvidia, nvml):
    nvidia.change_hardware(with_mig(1, [[1, 0], [2, 0]]), setup=False)
    assert nvidia.container("any", "echo $GPUSLOT_SLOT").stdout == "slot1\n"
    nvidia.stop_service()
    nvidia.start_service()
    assert served(nvidia.job("slot0")) == "slot0"
    parts = [slot["gpus"][0] for slot in nvidia.slots().values() if slot["gpus"][0]["pci"] == "0000:17:00.0"]
    assert [(gpu["partition"], gpu["vram"] >> 30, gpu["uuid"][:12]) for gpu in parts] == [(0, 5, "MIG-aaaa0017"), (1, 5, "MIG-aaaa0017")]
    assert "nvidia-cap156" in look(nvidia, "slot5")[1]


def test_a_card_in_mig_mode_with_no_instance_is_passed_over(nvidia, nvml):
    nvidia.change_hardware(with_mig(1, []), setup=False)
    assert nvidia.gpuslot("run", "printenv", "GPUSLOT_SLOT", user="ci1").stdout == "slot1\n"
    assert "slot0: missing: it is in MIG mode with no instance" in nvidia.gpuslot("check", code=1).stdout
    assert nvidia.container("any", "echo $GPUSLOT_SLOT").stdout == "slot1\n" and "nvidia-smi -i 0000:17:00.0 -mig 0" in problems(nvidia)
    nvidia.change_hardware("nvidia", setup=False)
    nvidia.gpuslot("check")
    assert set(nvidia.states()) == {"free"}


def test_without_nvml_a_card_that_nvidias_spec_leaves_out_is_passed_over(nvidia, folder):
    nvidia.change_hardware(with_mig(1, []), setup=False)
    assert "spec leaves it out" in install_nvidia_spec(nvidia, folder, with_mig(1, [])).stderr
    assert nvidia.states()[:2] == ["missing", "free"]


def test_a_lease_on_a_mig_device_covers_whatever_replaces_it(nvidia, nvml):
    nvidia.running_job("slot4")
    nvidia.change_hardware(with_mig(3, [[3, 0], [4, 0]]))
    assert nvidia.states() == ["free", "free", "leased", "leased"]


def test_memory_comes_from_nvml_and_is_remembered_for_a_card_that_sleeps(nvidia, nvml):
    nvidia.gpuslot("run", "--min-vram=40G", "true", code=69)
    nvidia.gpuslot("check")
    Path("/sys/bus/pci/devices/0000:17:00.0/power/runtime_status").write_text("suspended\n")
    nvidia.reboot()
    assert nvidia.gpuslot("run", "--gpu=all", "--min-vram=40G", "printenv", "GPUSLOT_SLOT").stdout == "slot0,slot1\n"


def facts(world):
    """Each GPU's memory in GiB and the start of its UUID, and how many have a compute capability."""
    gpus = [slot["gpus"][0] for slot in world.slots().values()]
    return [((gpu["vram"] or 0) >> 30, (gpu["uuid"] or "")[:3]) for gpu in gpus], world.gpuslot("export", "htcondor").stdout.count("Capability=8.0")


def test_a_card_that_tells_no_memory_keeps_its_other_facts(nvidia, nvml):
    THEIR_SPEC.unlink()
    for node in ("nvidia1", "nvidia-cap22"):
        nvidia.write(f"/run/lab/host/lab/no-memory-{node}", "")
    nvidia.gpuslot("setup")
    assert facts(nvidia) == ([(0, "GPU"), (40, "GPU"), (5, "MIG"), (0, "MIG"), (5, "MIG")], 5)
    assert list(nvidia.slot("slot0")["readings"][0].values()) == ["0000:17:00.0", 0.87, None, None, 63]


@pytest.mark.parametrize("function,card,instance,capabilities", [
    ("GetMemoryInfo", 0, 0, 5), ("GetCudaComputeCapability", 40, 5, 0), ("GetUUID", 40, 5, 5), ("GetMigMode", 40, 0, 5),
    ("GetMaxMigDeviceCount", 40, 0, 5), ("GetMigDeviceHandleByIndex", 40, 0, 5), ("GetGpuInstanceId", 40, 0, 5), ("GetComputeInstanceId", 40, 0, 5)])
def test_an_unsupported_call_loses_only_its_own_fact(nvidia, nvml, function, card, instance, capabilities):
    nvidia.write("/run/lab/host/lab/nvidia-errors", f"nvmlDevice{function} 3")
    nvidia.gpuslot("setup")
    assert facts(nvidia) == ([(card, "GPU")] * 2 + [(instance, "MIG")] * 3, capabilities)


def test_a_card_that_is_lost_keeps_the_facts_that_were_noted(nvidia, nvml):
    nvidia.gpuslot("setup")
    nvidia.write("/run/lab/host/lab/nvidia-errors", "nvmlDeviceGetMemoryInfo 15")
    nvidia.gpuslot("setup")
    assert facts(nvidia) == ([(40, "GPU")] * 2 + [(5, "MIG")] * 3, 5)


@pytest.mark.parametrize("unsupported,states", [("Graphics", ["foreign", "free"]), ("Compute", ["free", "foreign"])])
def test_one_list_of_processes_serves_without_the_other(nvidia, nvml, unsupported, states):
    stranger = nvidia.spawn("cat", user="outsider").pid
    nvml(f"0000:17:00.0 compute {stranger} 1", f"0000:65:00.0 graphics {stranger} {1 << 30}")
    nvidia.write("/run/lab/host/lab/nvidia-errors", f"nvmlDeviceGet{unsupported}RunningProcesses_v2 3")
    assert nvidia.states()[:2] == states
    assert ("does not list the compute processes" in problems(nvidia)) == (unsupported == "Compute")


def put_to_sleep(address="0000:17:00.0"):
    Path(f"/sys/bus/pci/devices/{address}/power/runtime_status").write_text("suspended\n")


def information_read(world, folder, *command):
    """The buses of the cards whose file the command opens, or the service for it."""
    (folder / "served").write_text("")
    if command[0] != "setup":
        world.trace_service(folder / "served", "-e", "trace=openat")
    world.run("strace", "-fo", folder / "trace", "-e", "trace=openat", "gpuslot", *command, code=None)
    return set(re.findall(r"0000:(..):00.0/information", (folder / "trace").read_text() + (folder / "served").read_text()))


def test_nothing_reads_the_information_of_a_card_that_sleeps(nvidia, nvml, folder):
    nvidia.change_hardware(with_mig(2, []))  # a pick has to look up the minor of this card, which has no nodes
    before = nvidia.gpuslot("list", "--json").stdout
    assert information_read(nvidia, folder, "run", "true") == {"65"}
    put_to_sleep()
    put_to_sleep("0000:65:00.0")
    for command in (["setup"], ["check"], ["list"], ["doctor"], ["export", "slurm"], ["snapshot", "-o", folder / "host.json"]):
        assert information_read(nvidia, folder, *command) == {"ca"}, command
    for command in (["run", "true"], ["status"], ["metrics"]):
        assert information_read(nvidia, folder, *command) <= {"ca"}, command
    assert nvidia.gpuslot("list", "--json").stdout == nvidia.gpuslot("list", "--json", "--snapshot", folder / "host.json").stdout == before
    INFORMATION.write_text(INFORMATION.read_text().replace("92.00", "woken"))
    assert "Video BIOS 92.00.25.00.08" in nvidia.gpuslot("acquire", "--gpu=slot0", f"--pid={os.getpid()}", "--json").stdout


@pytest.mark.parametrize("loss", ["reboot", "damage", "reload"])
def test_a_sleeping_card_of_which_nothing_is_known_is_woken_once(nvidia, folder, loss):
    host = described("nvidia")
    if loss == "reboot":
        nvidia.lose_run_folder()
    elif loss == "damage":
        Path("/run/gpuslot/nvidia-information.json").write_text('{"format": 1, "cards": [')
    else:
        host["gpus"][1]["minor"], host["gpus"][2]["minor"] = 2, 1
        nvidia.change_hardware(host, setup=False)
    put_to_sleep()
    assert ["17" in information_read(nvidia, folder, "setup") for _ in range(2)] == [True, False]
    assert nvidia.slots()["slot0"]["gpus"][0]["nodes"][0] == f"/dev/nvidia{host['gpus'][1]['minor']}"


def test_a_desktop_is_not_foreign_use(nvidia, nvml):
    terminal, renderer = (nvidia.spawn("cat", user="outsider").pid for _ in range(2))
    nvml(*(f"{card} {kind} {pid} {mib << 20}" for kind in ("compute", "graphics")
           for card, pid, mib in (("0000:17:00.0", terminal, 40), ("0000:65:00.0", renderer, 4000))))
    assert nvidia.states()[:2] == ["free", "foreign"]


def test_a_container_starts_when_what_nvidias_spec_mounts_has_gone(nvidia, folder):
    sockets = [nvidia.write(f"/run/nvidia-{daemon}/socket", "") for daemon in ("persistenced", "fabricmanager")]
    mounts = "".join(f"  - {{hostPath: {path}, containerPath: {path}, options: [bind]}}\n" for path in sockets)
    THEIR_SPEC.write_text(THEIR_SPEC.read_text().replace("  mounts:\n", "  mounts:\n" + mounts))
    nvidia.gpuslot("setup")
    sockets[0].unlink()
    assert nvidia.container("any", "ls /run/nvidia-*/*").stdout == f"{sockets[1]}\n"
    sockets[1].unlink()
    nvidia.gpuslot("check")
    nvidia.container("any", "true")


def test_doctor_says_what_bypasses_the_leases(nvidia, folder):
    nvidia.write("/usr/local/bin/apptainer", "", 0o755)
    nvidia.write("/usr/share/containers/oci/hooks.d/oci-nvidia-hook.json", "{}")
    report = problems(nvidia)
    assert [text for text in ("with --gpus, or asks for a device of nvidia.com/gpu", "apptainer runs no CDI hook", "NVIDIA's older hook",
                              "every user can open the GPUs' nodes") if text not in report] == []
    nvidia.write("/dev/dxg", "")
    assert "this is WSL" in problems(nvidia)
