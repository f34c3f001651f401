"""unleased: deny, with the real ROCm runtime."""

import json
import os
from pathlib import Path

import cluster
import pytest
from cards import AGENT, RENDER, card_file, card_state, install_nvidia_spec
from processes import until
from verdicts import fail
from world import CONFIG, GATE, IMAGE, STANDIN, devices, reachable

AGENTS = ["env", f"LD_PRELOAD={STANDIN}", "/usr/local/bin/rocm-agents"]
BOTH = sorted(RENDER.values())


@pytest.fixture
def guarded(world):
    world.write(AGENTS[-1], "", 0o755).write_bytes(Path(os.environ["GPUSLOT_BUILD"], "tests/lab/rocm-agents").read_bytes())
    world.open_nodes_to_all()
    world.configure("unleased: deny")
    yield world
    world.configure("")


def open_to(world, *prefix, user="root"):
    return world.run(*prefix, "sh", "-c", reachable(), user=user).stdout.split()


def in_cgroup(path):
    return ["sh", "-ec", f'mkdir -p /sys/fs/cgroup/{path}; echo 0 >/sys/fs/cgroup/{path}/cgroup.procs; exec "$@"', "-"]


def test_only_a_holder_sees_a_gpu_and_only_its_own(guarded):
    for user in ("ci1", "root", "outsider"):
        assert guarded.run(*AGENTS, user=user, code=None).stdout == "" and open_to(guarded, user=user) == []
    guarded.precreate = False
    by_hand = guarded.podman_run("--rm", "--privileged", "--device=/dev/kfd", "--device=/dev/dri", IMAGE, "sh", "-c", "ls /dev/dri/renderD128; rocm-agents", runtime="runc")
    assert guarded.run(*by_hand, code=None).stdout == "/dev/dri/renderD128\n"
    for user in ("ci1", "root"):
        assert guarded.gpuslot("run", "--gpu=slot1", *AGENTS, user=user).stdout.strip() == AGENT["slot1"]
        for guarded.precreate in (True, False):
            assert guarded.agents("slot0", user=user) == [AGENT["slot0"]]
    guarded.running_job("slot0")
    assert open_to(guarded, user="ci1") == []


def test_a_job_with_no_delegated_cgroup_its_container_and_podman_exec_are_admitted(guarded):
    undelegated = ["setpriv", "--reuid=ci1", "--regid=ci1", "--init-groups"]
    assert open_to(guarded, *undelegated, "gpuslot", "run", "--gpu=slot1") == [RENDER["slot1"]]
    assert guarded.gpuslot("run", "--gpu=slot1", *guarded.podman_run("--rm", *devices("any"), IMAGE, "rocm-agents"), user="ci1").stdout.strip() == AGENT["slot1"]
    assert guarded.run("podman", "exec", guarded.hold("slot0"), "rocm-agents", user="ci1").stdout.strip() == AGENT["slot0"]


def test_holders_from_before_keep_their_gpus_and_setup_lifts_it(world):
    job, container = world.shell("gpuslot", "run", "--gpu=slot1"), world.hold("slot0")
    job.type("true")
    world.configure("unleased: deny")
    world.stop_service()
    assert open_to(world) == [] and job.type(reachable())[1] == [RENDER["slot1"]]
    assert world.run("podman", "exec", container, "rocm-agents", user="ci1").stdout.strip() == AGENT["slot0"]
    world.configure("unleased: allow")
    assert open_to(world) == BOTH and not Path("/run/gpuslot/guard").exists()


def test_it_comes_back_at_boot_and_outlasts_a_broken_configuration(guarded):
    guarded.reboot()
    assert open_to(guarded) == [] and guarded.states() == ["free", "free"]
    guarded.configure("unleased: alow", code=1)
    assert open_to(guarded) == [] and guarded.states() == ["free", "free"]


def test_an_excluded_card_and_one_with_a_display_stay_open(guarded):
    guarded.configure('unleased: deny\nexclude: ["0c:00.0"]')
    assert guarded.run(*AGENTS, user="outsider").stdout.strip() == AGENT["slot1"] and open_to(guarded) == [RENDER["slot1"]]
    connector = guarded.write(card_file("slot0", "drm/card2/card2-DP-1/status"), "connected\n")
    guarded.gpuslot("check")
    assert open_to(guarded) == BOTH and "the guard leaves slot0 (0000:09:00.0) open" in guarded.gpuslot("doctor", user="ci1").stdout
    connector.write_text("disconnected\n")
    guarded.gpuslot("check")
    assert open_to(guarded) == [RENDER["slot1"]]


def test_an_excepted_cgroup_is_admitted_until_it_is_no_longer_named(guarded):
    guarded.configure("unleased: deny\nunleased_except: [/sys/fs/cgroup/render/farm/]")
    assert open_to(guarded, *in_cgroup("render/farm/below")) == BOTH and open_to(guarded, *in_cgroup("render/other")) == []
    guarded.configure("unleased: deny")
    assert open_to(guarded, *in_cgroup("render/farm/below")) == []


def test_a_vendors_daemon_is_admitted_when_it_starts(world, folder):
    world.fresh("nvidia")
    install_nvidia_spec(world, folder)
    world.configure("unleased: deny")
    daemon = [*in_cgroup("system.slice/nvidia-persistenced.service"), "sh", "-c", f"gpuslot admit; {reachable('nvidia[0-9]')}"]
    assert world.run(*daemon).stdout.split() == ["nvidia0", "nvidia1", "nvidia2"] and world.run("sh", "-c", reachable("nvidia[0-9]")).stdout == ""
    assert world.run("gpuslot", "run", "--gpu=slot3", "sh", "-c", reachable("nvidia[0-9]"), user="ci1").stdout == "nvidia0\n"


def test_a_slurm_job_keeps_its_gpu(guarded):
    cluster.write_configuration(guarded)
    # Where Slurm has cgroup v1, its jobs stay in slurmd's cgroup v2.
    cluster.start(guarded, nodes=([*in_cgroup("system.slice/slurmd.service"), "sh", "-c", 'gpuslot admit; exec slurmd "$@"', "-"],))
    assert len(open_to(guarded, "srun", "--gres=gpu:1", user="outsider")) == 1
    cluster.drain(guarded)


def test_members_still_see_every_card_and_the_probe_still_works(guarded):
    for user in ("ci1", "root"):
        assert guarded.states(user=user) == ["free", "free"] and guarded.gpuslot("list", user=user).stdout.count("gfx103") == 2
        assert "slot0, slot1: the built-in probe gives the card work" in guarded.gpuslot("doctor", user=user).stdout
    assert "sudo gpuslot snapshot" in guarded.gpuslot("snapshot", user="ci1", code=1).stderr
    assert guarded.gpuslot("check").stdout == "slot0: ok\nslot1: ok\n" and fail(guarded, "--gpu=slot0") == (1, "")
    card_state("slot0", "dead").touch()
    assert fail(guarded, "--gpu=slot0")[0] == 42


def test_what_gets_no_fence_works_or_is_refused_with_the_fix(guarded):
    assert "Fix: leave out --no-fence" in guarded.gpuslot("run", "--no-fence", "true", user="ci1", code=1).stderr
    worker = guarded.shell()
    worker.type("true")
    assert "Fix: start the work with gpuslot run" in worker.type("gpuslot acquire --pid $$")[1][0]
    assert "Fix: start the work with gpuslot run" in guarded.gpuslot("acquire", f"--pid={worker.pid}", code=1).stderr
    container = " ".join(guarded.podman_run("--rm", *devices("any"), IMAGE, "rocm-agents"))
    guarded.podman_users.add("ci1")
    for take in ("gpuslot acquire --gpu slot1 --for-containers --pid $$", f"GPUSLOT_GPU=slot1 {GATE}"):
        assert worker.type(f"{take} >/dev/null 2>&1; {container}; gpuslot release --pid $$") == (0, [AGENT["slot1"]])
    assert open_to(guarded, "gpuslot", "run", "--gpu=slot1", "gpuslot", "run", "--no-fence", user="ci1") == [RENDER["slot1"]]
    assert "must be fenced" in guarded.configure("unleased: deny\njobs: {isolation: none}", code=1).stderr


def test_on_a_kernel_that_cannot_do_it_setup_refuses_and_changes_nothing(world):
    before = Path("/run/gpuslot/inventory.json").read_text()
    world.write(CONFIG, "unleased: deny")
    assert "needs the device programs of Linux 6.1" in world.run("strace", "-o", "/dev/null", "-e", "inject=bpf:error=EINVAL", "gpuslot", "setup", code=1).stderr
    assert Path("/run/gpuslot/inventory.json").read_text() == before and open_to(world) == BOTH
    assert "the guard is not in force" in world.gpuslot("doctor", code=1).stdout


def test_doctor_names_a_process_that_has_a_gpu_open_from_before(world):
    script = f"import os; os.open('/dev/dri/{RENDER['slot0']}', os.O_PATH); print(flush=True); input()"
    early, holder = (world.spawn(*prefix, "python3", "-c", script, user=user) for prefix, user in (([], "outsider"), (["gpuslot", "run", "--gpu=slot0"], "ci1")))
    for process in (early, holder):
        process.stdout.readline()
    world.configure("unleased: deny")
    [line] = [line for line in world.gpuslot("doctor").stdout.splitlines() if "since before the guard" in line]
    assert f"process {early.pid} (python3) of outsider" in line


def test_verify_proves_the_denial(guarded):
    guarded.prepare_verify()
    verify = ["env", f"LD_PRELOAD={STANDIN}", "gpuslot", "verify", "--json"]
    assert json.loads(guarded.run(*verify).stdout)["passed"]
    Path("/run/gpuslot/guard/link").unlink()
    until(lambda: open_to(guarded) == BOTH)
    assert "the guard lets a process with no lease open" in guarded.run(*verify, code=1).stdout


def test_the_map_forgets_cgroups_that_have_gone_and_no_others(guarded):
    holder = guarded.shell("gpuslot", "run", "--gpu=slot1")
    holder.type("true")
    fill = """import ctypes, struct
call = lambda command, request: ctypes.CDLL(None).syscall(321 if __import__("platform").machine() == "x86_64" else 280, command, request, len(request))
path, key = ctypes.create_string_buffer(b"/run/gpuslot/guard/admitted"), ctypes.c_uint64(1 << 50)
update = struct.pack("IQQQ", call(7, struct.pack("QQ", ctypes.addressof(path), 0)), ctypes.addressof(key), ctypes.addressof(key), 0)
while call(2, update) == 0: key.value += 1
print(key.value - (1 << 50))"""
    assert int(guarded.run("python3", "-c", fill).stdout) > 16000
    assert open_to(guarded, "gpuslot", "run", "--gpu=slot0", user="ci2") == [RENDER["slot0"]] and holder.type(reachable())[1] == [RENDER["slot1"]]


def test_a_guard_in_a_cgroup_namespace_stays_inside_it(world):
    world.write(CONFIG, "unleased: deny")
    inner = world.shell(*in_cgroup("inner"), "unshare", "--cgroup", "--mount", "sh", "-ec",
                        'umount -l /sys/fs/cgroup; mount -t cgroup2 none /sys/fs/cgroup; mount -t tmpfs none /run/gpuslot; gpuslot setup >/dev/null; exec "$0"', user="root")
    assert inner.type(reachable())[1] == [] and open_to(world) == BOTH


def test_the_guard_follows_slurms_slice_and_does_not_make_its_scope(world):
    scope = Path("/sys/fs/cgroup/batch.slice/batch-slurm.slice/slurmstepd.scope")
    world.write("/etc/slurm/cgroup.conf", "CgroupSlice=batch-slurm.slice\n")
    world.configure("unleased: deny")
    assert not scope.exists()
    scope.mkdir(parents=True)
    world.undo.append(scope.rmdir)
    world.gpuslot("admit")
    assert world.run("sh", "-c", f"echo 0 >{scope}/cgroup.procs; {reachable()}").stdout.split() == sorted(RENDER.values())
