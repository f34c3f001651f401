"""`tests/run hardware`, from its archive, on the stand-in drivers."""

import contextlib
import os
import re
import platform
import shutil
import signal
import socket
import subprocess
import tarfile
import threading
from pathlib import Path

import pytest
from cards import PCI, UUID1, card_file, overwrite, use_kfd
from processes import until
from world import STANDIN

ROOT = Path(__file__).parents[2]
BUILD = Path(os.environ["GPUSLOT_BUILD"])
BOTH = " ".join(PCI.values())
A100 = {"0000:17:00.0": "GPU-aaaa0017-1111-4111-8111-000000000017", "0000:65:00.0": "GPU-bbbb0065-2222-4222-8222-000000000065"}
WITH_HOLDERS = ["contention", "foreign use", "memory", "use", "service"]

ROCM_SMI = """#!/bin/sh
cat <<END

device,Temperature (Sensor edge) (C),Temperature (Sensor junction) (C),GPU use (%),PCI Bus,VRAM Total Memory (B),VRAM Total Used Memory (B)
card0,56.0,59.0,3,0000:09:00.0,8573157376,298844160
card1,57.0,59.0,0,0000:0C:00.0,17163091968,298844160
END
exit 2
"""
AMD_SMI = """#!/bin/sh
if [ "$1" = list ]; then printf 'GPU: %s\\n    BDF: %s\\n    KFD_ID: 1\\n\\n' 0 0000:09:00.0 1 0000:0c:00.0; exit; fi
printf 'GPU: %s\\n    USAGE:\\n        GFX_ACTIVITY: 3 %%\\n    TEMPERATURE:\\n        EDGE: %s\\n        HOTSPOT: 59 °C
    MEM_USAGE:\\n        TOTAL_VRAM: %s MB\\n        USED_VRAM: 285 MB\\n\\n' 0 '56 °C' 8176 1 N/A 16368
"""


def nvidia_smi(cards):
    return "#!/bin/sh\n" + "".join(f"echo '0000{pci}, {uuid}, 40960, 40448, 63, 0'\n" for pci, uuid in cards.items())


def list_gpus_users(stop):
    """The drivers' part that their stand-ins leave out: they list each process that has a context or memory, and its work."""
    listed, was_busy = {}, False
    while not stop.wait(0.02):
        users, is_busy = {}, False
        for path in Path("/proc").glob("[0-9]*/cmdline"):
            with contextlib.suppress(OSError):
                words = path.read_text().split("\0")
                if words[0].endswith("/gpuslot-suite") and len(words) == 5:
                    users[int(path.parent.name)] = words[2]
                    is_busy |= (path.parent / "root/tmp/holder.busy").exists()
        if is_busy != was_busy:
            for load in (*(card_file(slot, "gpu_busy_percent") for slot in PCI), Path("/run/lab/host/lab/busy-nvidia1")):
                if load.exists():
                    overwrite(load, 40 if is_busy else 0)
        for pid in users.keys() - listed.keys():
            for slot in (slot for slot, pci in PCI.items() if pci == users[pid]):
                use_kfd(pid, vram={slot: 258 << 20})
        if users != listed:
            Path("/run/lab/nvml").write_text("".join(f"{pci} compute {pid} 400000000\n" for pid, pci in users.items()))
        listed, was_busy = users, is_busy
    Path("/run/lab/nvml").unlink(missing_ok=True)


@pytest.fixture(scope="module")
def unpacked():
    """In a user's home, which the report must not name."""
    folder = Path("~ci1/my files").expanduser()
    folder.mkdir()
    folder.parent.chmod(0o755)
    packed = subprocess.run([ROOT / "tests/run", "hardware", "--pack", "suite.tar.gz"], cwd=folder, capture_output=True, text=True)
    if platform.libc_ver()[1] > "2.36":
        assert packed.returncode == 1 and "needs GLIBC_2." in packed.stderr
        return shutil.copytree(BUILD / "gpuslot-hardware", folder / "gpuslot-hardware")
    assert packed.returncode == 0, packed.stderr
    assert (folder / "suite.tar.gz").stat().st_size < 64 << 20
    with tarfile.open(folder / "suite.tar.gz") as archive:
        archive.extractall(folder)
    return folder / "gpuslot-hardware"


@pytest.fixture
def host(world, unpacked):
    stop = threading.Event()
    drivers = threading.Thread(target=list_gpus_users, args=[stop])
    drivers.start()
    world.undo += [drivers.join, stop.set]
    if Path("/usr/bin/rocm-smi").exists():  # tests/witnesses has the real one.
        world.mount("--bind", "/dev/null", "/usr/bin/rocm-smi")
    world.open_nodes_to_all()
    world.prepare_verify()
    world.suite = ["env", f"LD_PRELOAD={STANDIN}", unpacked / "tests/run", "hardware"]
    return world


@pytest.fixture
def cloud(host):
    """As in a container that was given one of two NVIDIA cards, with no gpuslot and no podman."""
    host.forget()
    host.change_hardware({"gpus": [{"pci": pci, "driver": "nvidia", "device": "20f1", "minor": minor, "uuid": uuid}
                                   for minor, (pci, uuid) in enumerate(A100.items())]}, setup=False)
    os.unlink("/dev/nvidia0")
    host.write("/run/lab/host/lab/busy-nvidia1", "0")
    host.write("/usr/local/lib/lab-nvidia/nvidia-smi", nvidia_smi(dict([*A100.items()][1:])), 0o755)
    host.mount("--bind", "/usr/bin/false", "/usr/bin/podman")
    host.suite[1:2] = ["LD_LIBRARY_PATH=/usr/local/lib/lab-nvidia", "PATH=/usr/local/lib/lab-nvidia:/usr/bin"]
    return host


def traces():
    """All that a run could leave in the lab, whose overlays take what is written to /etc, /usr and /var/lib."""
    scratch = os.environ["LAB_SCRATCH"]
    places = [f"{scratch}/{name}" for name in ("upper", "containers", "home", "tmp")] + ["/run", "/dev/shm"]
    files = subprocess.run(["find", *places, "-xdev", "-name", "nvml", "-o", "-type", "d", "-print", "-o", "-printf", "%p %s %T@\n"],
                           capture_output=True, text=True).stdout.splitlines()
    cgroups = [found for found, _, _ in os.walk("/sys/fs/cgroup") if "gpuslot" in found]
    processes = subprocess.run(["pgrep", "-l", "gpuslot|podman|conmon"], capture_output=True, text=True).stdout.splitlines()
    if Path("/run/gpuslot").exists():  # The host's own service has helpers, and logs a member's lease.
        processes = [line for line in processes if not line.endswith(("-worker", "-log"))]
        files = [line for line in files if not re.search("/gpuslot/(last-holders|history.jsonl|jobs.tsv|log.lock|kernel-records.json|work/.*) ", line)]
        files = [line.split()[0] if "/gpuslot/leases/" in line else line for line in files]  # It keeps each holder's idle time.
    return {*files, *cgroups, *processes, *os.listdir("/dev"), Path("/proc/mounts").read_text()}


def rows_of(host, *prefix, user="root", code=0):
    """Runs the suite, and returns the rows of its report as (result, check): [the rest]."""
    before = traces()
    report = host.run(*prefix, *host.suite, user=user, code=code).stdout
    assert traces() ^ before == set()
    for secret in ("ci1", "ci2", "outsider", "my files", socket.gethostname(), UUID1[4:], *(uuid[4:] for uuid in A100.values())):
        assert f" {secret}" not in report.replace("/", " ").replace("'", " ").replace("GPU-", " "), report
    assert len(report.splitlines()) < 34 and report.splitlines()[-1].startswith("Passed") == (code == 0)
    rows = {}
    for line in report.split("\n\n")[1].splitlines():
        rows.setdefault((line[:8].strip(), line[9:20].strip()), []).append(line[21:])
    return rows


def checks(rows, result):
    return {check for outcome, check in rows if outcome == result}


def test_as_root_it_runs_every_check_and_leaves_a_leased_gpu_alone(host):
    host.write("/usr/local/bin/rocm-smi", ROCM_SMI, 0o755)
    host.write("/usr/local/bin/amd-smi", AMD_SMI, 0o755)
    job = host.running_job("slot0", user="ci2")
    rows = rows_of(host)
    assert checks(rows, "ok") == {"rocminfo", "amd-smi", "rocm-smi", "probe", "run", "variables", *WITH_HOLDERS, "check", "fence", "verify"}
    assert rows["not run", "any work"] == [f"{PCI['slot0']}: this host's gpuslot does not have it free. See: gpuslot status"]
    assert rows["ok", "verify"] == [f"{PCI['slot1']}: driver, fence, variables, container"]
    assert rows["ok", "amd-smi"][1] == rows["ok", "rocm-smi"][1] == f"{PCI['slot1']}: agrees on address, size, temperature, total memory, used memory, load"
    assert job.poll() is None and host.states() == ["leased", "free"]


def test_a_user_runs_jobs_and_leaves_a_gpu_in_use_alone(host):
    host.forget()
    use_kfd(os.getpid(), queue_on="slot1")
    rows = rows_of(host, user="outsider")
    assert checks(rows, "ok") == {"rocminfo", "probe", "run", "variables", *WITH_HOLDERS}
    assert rows["not run", "any work"] == [f"{PCI['slot1']}: it is in use: a process has a compute queue"]
    assert rows["not run", "fence"] == rows["not run", "verify"] == ["it needs the host's root"]


def test_it_keeps_to_the_gpus_that_it_is_given(host):
    assert "does not serve this user" in rows_of(host, user="outsider", code=1)["not run", "any work"][0]
    host.forget()
    assert rows_of(host, "env", "ROCR_VISIBLE_DEVICES=", code=1)["not run", "any work"][0].startswith(f"{BOTH}: the caller's variables")


def test_in_a_container_with_a_read_only_sys(cloud):
    rows = rows_of(cloud, "unshare", "-m", "sh", "-c", 'mount -o remount,bind,ro /sys/fs/cgroup && exec "$@"', "-")
    assert checks(rows, "ok") == {"nvidia-smi", "probe", "run", "variables", *WITH_HOLDERS, "check"}
    assert checks(rows, "not run") == {"any work", "fence", "verify"} and "cgroup v2" in rows["not run", "fence"][0]


def test_one_card_can_show_the_fence(cloud):
    rows = rows_of(cloud)
    assert {"fence", "verify"} < checks(rows, "ok") and rows["not run", "container"][0].endswith("does not start")


def test_with_no_namespace_it_still_probes(cloud):
    no_unshare = ["strace", "-f", "--seccomp-bpf", "-o/dev/null", "-eunshare", "-einject=unshare:error=EPERM"]
    rows = rows_of(cloud, *no_unshare)
    assert checks(rows, "ok") == {"nvidia-smi", "probe", "variables"} and "Operation not permitted" in rows["not run", "jobs"][0]
    cloud.write("/run/lab/host/lab/corrupt-nvidia1", "")
    assert "reads back as" in rows_of(cloud, *no_unshare, code=1)["FAILED", "probe"][0]


def test_it_fails_on_broken_cards_and_wrong_readings_and_names_nobody(host, unpacked):
    host.write("/run/lab/host/lab/corrupt-renderD128", "")
    host.write("/run/lab/host/lab/dead-renderD129", "")
    host.write("/usr/local/bin/rocm-smi", ROCM_SMI.replace("57.0", "80.0").replace("0000:09", "0000:41"), 0o755)
    host.write("/usr/local/bin/amd-smi", f"#!/bin/sh\necho 'ci2 on {socket.gethostname()}: {unpacked}/log has {UUID1}'; exit 3", 0o755)
    rows = rows_of(host, user="ci1", code=1)
    assert [row.split(": ")[0] for row in rows["FAILED", "probe"]] == [*PCI.values()]
    assert rows["FAILED", "rocm-smi"] == ["0000:09:00.0: the tool does not list it", "0000:0c:00.0: the temperature is 56 C for gpuslot and 80 C for the tool",
                                          "0000:41:00.0: the tool lists it, and gpuslot does not offer it"]
    assert rows["not run", "amd-smi"] == ["the tool has failed: exit status 3: <name> on <name>: <path> has <id>"]


def test_no_gpu_is_no_pass(host):
    host.fresh("no-gpu")
    assert rows_of(host, code=1) == {("FAILED", "discovery"): ["gpuslot finds no GPU"]}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_it_holds_the_hosts_leases_and_leaves_nothing_when_it_is_cut_short(host, number):
    host.write("/run/lab/host/lab/stalled-renderD129", "")
    before = traces()
    suite = host.spawn(*host.suite)
    until(lambda: subprocess.run(["pgrep", "-x", "gpuslot-probe"], capture_output=True).returncode == 0, "the probe to hang")
    assert host.states() == ["leased", "leased"]
    os.killpg(suite.pid, number)
    assert suite.communicate() == ("", "gpuslot: the suite was cut short, and has no result\n") and suite.returncode != 0
    until(lambda: traces() == before, "the last process to be reaped", seconds=5)


def test_it_packs_no_program_that_needs_more_than_an_old_host_has(unpacked, folder):
    shutil.copytree(unpacked, folder / "tree", copy_function=os.symlink)
    source = "#include <stdlib.h>\nint main() { return arc4random(); }"
    subprocess.run(["g++", "-xc", "-", "-o", folder / "tree/bin/newer", "-Wl,--no-as-needed", "-lyaml-cpp"], input=source, text=True, check=True)
    result = subprocess.run([ROOT / "tests/hardware/pack", folder / "tree", folder / "archive"], capture_output=True, text=True)
    assert result.returncode == 1 and "newer needs GLIBC_2.36" in result.stderr and "newer needs libyaml-cpp.so" in result.stderr
    assert os.listdir(folder) == ["tree"]
