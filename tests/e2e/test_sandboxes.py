"""The caller's sandbox and limits change nothing."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from cards import RENDER
from processes import kill, until
from world import HISTORY, IMAGE, devices, reachable, served

# What a unit's ProcSubset=pid, ProtectSystem=strict, ProtectControlGroups=yes and PrivatePIDs=yes do.
SANDBOXES = {
    "no boot id": ["unshare", "-m", "sh", "-ec", 'mount -t proc -o hidepid=invisible,subset=pid proc /proc; exec "$@"', "-"],
    "read-only run": ["unshare", "-m", "sh", "-ec", 'mount --bind /run/user /run/user; mount -o remount,bind,ro /run; exec "$@"', "-"],
    "read-only cgroups": ["unshare", "-m", "sh", "-ec", 'mount -o remount,bind,ro /sys/fs/cgroup; exec "$@"', "-"],
    "pid namespace": ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"],
}
AS_CI1 = ["setpriv", "--reuid=ci1", "--regid=ci1", "--init-groups"]


@pytest.mark.parametrize("sandbox", SANDBOXES)
def test_a_sandboxed_job_gets_a_free_gpu_behind_a_fence_and_never_a_held_one(world, sandbox):
    holder = world.running_job("slot0")
    run = [*SANDBOXES[sandbox], *AS_CI1, "gpuslot", "run", "--wait=0"]
    assert world.run(*run, "--gpu=slot0", "echo", "started", code=75).stdout == ""
    result = world.run(*run, "sh", "-c", reachable())
    assert (result.stdout.split(), result.stderr) == ([RENDER["slot1"]], "")
    assert holder.poll() is None and world.states() == ["leased", "free"]


def test_doctor_finds_no_problem_in_a_read_only_run_folder(world):
    world.run(*SANDBOXES["read-only run"], "as-user", "ci1", "gpuslot", "doctor")


def test_hidepid_with_a_group_that_is_not_roots(world):
    world.stop_service()
    world.mount("-t", "proc", "-o", "hidepid=2,gid=4242", "proc", "/proc")
    world.start_service()
    assert world.run(*AS_CI1, "gpuslot", "run", "--gpu=slot1", "sh", "-c", reachable()).stdout.split() == [RENDER["slot1"]]


def test_the_gpu_of_a_pid_namespace_that_is_killed_is_freed(world):
    box = world.spawn(*SANDBOXES["pid namespace"], *AS_CI1, "gpuslot", "run", "--gpu=slot0", "sh", "-c", "echo $GPUSLOT_SLOT; exec cat")
    assert served(box) == "slot0"
    waiter = world.waiting_job("slot0", user="ci2")
    kill(int(Path(f"/proc/{box.pid}/task/{box.pid}/children").read_text()))
    assert served(waiter) == "slot0"


def test_acquire_and_release_in_a_pid_namespace(world):
    script = "gpuslot acquire --gpu=slot1 --pid $$ >/dev/null; echo held; read next; gpuslot release --pid $$; echo released; read end"
    box = world.spawn(*SANDBOXES["pid namespace"], "sh", "-c", '"$@"; true', "-", *AS_CI1, "sh", "-ec", script)
    assert served(box) == "held" and world.states() == ["free", "leased"]
    print(file=box.stdin, flush=True)
    assert served(box) == "released" and world.states() == ["free", "free"]


def test_a_limit_on_the_size_of_files_stops_no_job(world, folder):
    with HISTORY.open("a") as history:
        history.write("\n" * (1100 << 10))
    limited = ["prlimit", f"--fsize={1 << 20}"]
    world.run(*limited, "gpuslot", "run", "true", user="ci1")
    world.gpuslot("wait", world.run(*limited, "gpuslot", "run", "--detach", f"--output={folder}/out", "true", user="ci1").stdout.strip())
    world.run(*limited, *world.podman_run("--rm", *devices("any"), IMAGE, "true"), user="ci1")
    assert len(world.events("--event=released")) == 3


def test_nor_do_the_limits_of_the_request_that_has_started_the_service(world):
    with HISTORY.open("a") as history:
        history.write("\n" * (1100 << 10))
    world.stop_service()
    world.run("prlimit", f"--fsize={1 << 20}:", "--nofile=64:", "gpuslot", "run", "true")
    world.run("sh", "-c", "for i in $(seq 100); do gpuslot run true & done; wait", user="ci1")
    assert len(world.events("--event=released")) == 101


def test_under_the_guard_a_members_job_avoids_the_card_of_an_excepted_server(mixed):
    shutil.copy("/usr/local/lib/lab-nvidia/libnvidia-ml.so.1", "/usr/local/lib")
    mixed.undo.append(lambda: (os.unlink("/usr/local/lib/libnvidia-ml.so.1"), subprocess.run("ldconfig", check=True)))
    subprocess.run("ldconfig", check=True)
    use = mixed.write("/run/lab/nvml", "")
    cgroup = Path("/sys/fs/cgroup/system.slice/models.service")
    cgroup.mkdir(parents=True, exist_ok=True)
    mixed.configure("{unleased: deny, unleased_except: [system.slice/models.service]}")
    server = mixed.spawn("cat")
    until(lambda: Path(f"/proc/{server.pid}/comm").read_text() == "cat\n")
    (cgroup / "cgroup.procs").write_text(str(server.pid))
    use.write_text(f"0000:17:00.0 compute {server.pid} {20 << 30}\n")
    assert mixed.running_job("nvidia").slots == "slot4"
