"""A sound card is never blamed for what a probe, a job or the host has done."""

import json
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest
from cards import RENDER, amdgpu_says, card_state, simulate
from processes import kill, processes_with, until
from verdicts import Probes, fail, finish, start
from world import IMAGE, devices, served

HOLD_GPU = f"import os, sys; os.open('/dev/dri/{RENDER['slot0']}', os.O_PATH); print(flush=True); os.close(1); os.close(2); open(sys.argv[1]).read()"


@pytest.fixture
def probes(world, folder):
    return Probes(world, folder)


def use_probe(world, script, **health):
    world.configure(json.dumps({"health": {"probe": script, **health}}))


def sleepers():
    return processes_with("cmdline", b"sleep\x00611\x00")


def test_probes_run_one_at_a_time_whoever_asks(world, folder):
    world.fresh("eight-instinct")
    use_probe(world, f"echo $GPUSLOT_SLOT >>{folder}/calls; flock -n {folder}/lock sleep 0.2")
    jobs = [start(world, user=user) for user in ("ci1", "ci2", "root") * 2]
    check = world.spawn("gpuslot", "check")
    for job in jobs:
        print(1, file=job.stdin, flush=True)
    assert [finish(job, 1) for job in jobs] == [(1, "")] * 6 and check.wait(60) == 0
    assert set(world.states()) == {"free"} and len(set((folder / "calls").read_text().split())) == 8


def test_no_probe_runs_beside_a_leftover_that_has_the_gpu_open(world, probes, folder):
    os.mkfifo(folder / "end")
    world.run("sh", "-c", f"gpuslot run --gpu slot0 -- sh -c 'setsid -f python3 -c \"$0\" {folder}/end | cat; exit 1' \"$0\"", HOLD_GPU, user="ci1", code=1)
    waiter = world.waiting_job("slot0", user="ci2")
    assert probes.slots() == []
    (folder / "end").write_text("")
    assert served(waiter) == "slot0" and probes.slots() == ["slot0"]


def test_nor_beside_the_job_around_the_one_that_failed(world, probes):
    outer = world.spawn("gpuslot", "run", "--gpu=slot0", "python3", "-c",
                        f"import os; os.open('/dev/dri/{RENDER['slot0']}', os.O_PATH); os.system('gpuslot run false'); print(flush=True); input()", user="ci1")
    outer.stdout.readline()
    waiter = world.waiting_job("slot0", user="ci2")
    card_state("slot0", "dead").touch()
    assert probes.slots() == [] and finish(outer, 0)[0] == 0
    until(lambda: world.states()[0] == "unhealthy")
    assert probes.slots() == ["slot0"] and waiter.poll() is None


def test_nor_beside_what_podman_exec_has_started(world, probes):
    job = world.shell("sh", "-c", 'gpuslot acquire --gpu slot0 --pid $$ >/dev/null; exec "$0"')
    world.podman_users.add("ci1")
    job.type(f"podman run -d --name c {devices('any')[0]} {IMAGE} sleep 600")
    main = world.run("podman", "inspect", "--format={{.State.Pid}}", "c", user="ci1").stdout.strip()
    # No program of the image can open a node that has no driver, so one of the host's joins the container's cgroup.
    worker = world.spawn("python3", "-c", HOLD_GPU, "/dev/stdin")
    worker.stdout.readline()
    Path("/sys/fs/cgroup" + Path(f"/proc/{main}/cgroup").read_text().rpartition("0::")[2].strip(), "cgroup.procs").write_text(str(worker.pid))
    assert json.loads(world.gpuslot("verdict", f"--pid={job.pid}", "--json", user="ci1").stdout)["working"] == [worker.pid] and probes.slots() == []
    worker.communicate()
    world.gpuslot("verdict", f"--pid={job.pid}", user="ci1")
    assert probes.slots() == ["slot0"]


def test_a_member_cannot_have_root_start_probes_without_bound(world, probes):
    job = world.running_job("slot0")
    pid = world.slot("slot0")["holders"][0]["pid"]
    flood = world.spawn("sh", "-c", f"for i in $(seq 100); do gpuslot verdict --pid {pid} & done; wait", user="ci1")
    began = time.monotonic()
    card_state("slot1", "dead").touch()
    assert fail(world, "--gpu=slot1", user="ci2")[0] == 42
    assert "too many probes" in flood.communicate(timeout=120)[0]
    assert probes.slots().count("slot0") <= 11 + (time.monotonic() - began) / 2 and job.poll() is None


@pytest.mark.parametrize("ending", ["timeout", "gives way", "check is interrupted", "check is killed", "passes"])
def test_all_of_a_pipeline_is_ended_before_the_next_holder_starts(world, ending):
    script = "setsid -f sleep 611; timeout 700 sleep 611 | tail -1" if ending != "passes" else "setsid -f sleep 611; setsid -f sleep 611; sleep 1"
    use_probe(world, f"test $GPUSLOT_SLOT = slot1 || {{ {script}; }}", timeout="1s" if ending == "timeout" else "10m", give_way="1s" if ending == "gives way" else "10m")
    check = world.spawn("gpuslot", "check")
    until(lambda: len(sleepers()) == 2)
    if ending.startswith("check is"):
        check.send_signal(signal.SIGTERM if ending == "check is interrupted" else signal.SIGKILL)
    if ending == "timeout":
        assert check.wait(60) == 1
        world.gpuslot("online", "slot0")
    world.running_job("slot0")
    assert sleepers() == [] and world.states()[0] == "leased"


@pytest.mark.parametrize("target", ["check", "its process"])
def test_a_cancelled_probe_has_no_result(world, folder, target):
    probes = Probes(world, folder)
    probes.hold.touch()
    started = world.spawn("gpuslot", "check", "slot0")
    until(probes.slots)
    if target == "its process":
        kill(world.slot("slot0")["holders"][0]["pid"])
    else:
        world.gpuslot("cancel", "slot0")
    assert "not probed" in "".join(started.communicate(timeout=60)) and world.states() == ["free", "free"]
    assert world.events("--event=fault") == [] and not list(Path("/sys/fs/cgroup").glob("**/gpuslot-scratch-*/cgroup.procs"))


def test_a_probe_inherits_no_limit_and_no_ignored_signal(world, folder):
    use_probe(world, f"cat /proc/self/limits /proc/self/status >{folder}/seen")
    world.run("sh", "-c", "ulimit -S -n 64; ulimit -S -t 100; ulimit -S -v 4000000; ulimit -S -s 2048; trap '' INT PIPE; gpuslot run false", code=1)
    seen = {line[:25].strip(): line[25:].split()[:1] for line in (folder / "seen").read_text().splitlines()}
    assert [seen[f"Max {name}"] for name in ("open files", "cpu time", "address space", "stack size")] == [["1024"], ["unlimited"], ["unlimited"], ["8388608"]]
    assert "SigIgn:\t0000000000000000" in (folder / "seen").read_text()


def test_a_probe_with_no_fence_says_so(world):
    read_only = ["unshare", "--mount", "sh", "-ec", 'mount -o remount,bind,ro /sys/fs/cgroup; exec "$@"', "-"]
    assert "slot0: ok\nslot0: the built-in probe ran with no fence" in world.run(*read_only, "gpuslot", "check", "slot0").stdout
    world.stop_service()
    world.start_service(*read_only)
    assert "ran with no fence" in world.run("gpuslot", "run", "false", code=1).stderr


@pytest.mark.parametrize("sign", ["a process is killed for memory", "the driver says so"])
def test_a_probe_that_fails_while_the_host_is_out_of_memory_has_no_result(world, folder, sign):
    world.fresh("nvidia")
    counters = world.write(folder / "vmstat", "oom_kill 7\n")
    world.mount("--bind", counters, "/proc/vmstat")
    use_probe(world, f"touch {folder}/began; while test ! -e {folder}/go; do sleep 0.02; done; false")
    check = world.spawn("gpuslot", "check", "slot0")
    until((folder / "began").exists)
    if sign == "the driver says so":
        simulate.kernel_says("NVRM: GPU 0000:17:00.0: RmInitAdapter failed! (0x62:0x51:1941)")
    else:
        counters.write_text("oom_kill 8\n")
    (folder / "go").touch()
    assert "failed while the host was out of memory" in check.communicate(timeout=60)[0] and world.states()[0] == "free"
    world.gpuslot("check", "slot0", code=1)


@pytest.mark.parametrize("then", ["sound", "dead", "the reset never ends"])
def test_a_probe_that_fails_during_another_cards_reset_is_tried_again(world, probes, then):
    job = start(world, "--gpu=slot0", "--fault-code=42")
    probes.hold.touch()
    print(1, file=job.stdin, flush=True)
    until(probes.slots)
    amdgpu_says("slot1", "GPU reset begin!", seconds_ago=17 * (then == "the reset never ends"))
    locked = world.write("/run/lab/host/lab/dead-kfd", "")
    probes.hold.unlink()
    until(lambda: subprocess.run(["pgrep", "-f", "rocminfo"], capture_output=True).returncode == 1)
    assert job.poll() is None
    if then == "dead":
        card_state("slot0", "dead").touch()
    if then != "the reset never ends":
        locked.unlink()
        amdgpu_says("slot1", "GPU reset(1) succeeded!")
    assert job.wait(60) == (42 if then == "dead" else 1) and len(probes.slots()) == (1 if then == "the reset never ends" else 2)
    assert world.states() == {"sound": ["free", "free"], "dead": ["unhealthy", "free"], "the reset never ends": ["free", "unhealthy"]}[then]
