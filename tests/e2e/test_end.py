"""The end of a lease: last process gone, fence closed, verdict, log, release."""

import os
import signal
import subprocess
from pathlib import Path

import pytest
from cards import AGENT, RENDER, amdgpu_says
from processes import cgroup_of, is_running, kill, until
from world import IMAGE, devices, reachable, served

# With no driver, a node can be opened only as a path.
OPEN_GPU = f"import os, sys, time; os.open('/dev/dri/{RENDER['slot0']}', os.O_PATH)\n"
USE_GPU = OPEN_GPU + "print(os.getpid(), flush=True); os.close(1); os.close(2); time.sleep(600)"


def leave(world, *words, flags=(), slot="slot0"):
    """Runs a job that detaches this command, which prints its pid. Returns that pid, and what `run` said."""
    result = world.gpuslot("run", f"--gpu={slot}", *flags, "setsid", "-f", *words, user="ci1")
    pid = int(result.stdout)
    world.undo.append(lambda: is_running(pid) and os.kill(pid, signal.SIGKILL))
    return pid, result.stderr


def obedient_leftover(world, folder, **options):
    """One that has no GPU open, and runs each line that it is sent. Returns a function that gives the line's output."""
    os.mkfifo(folder / "in", 0o644)
    script = f"echo $$; exec >&- 2>&-; while :; do read -r line <{folder}/in; sh -c \"$line\" >{folder}/draft 2>&1; mv {folder}/draft {folder}/out; done"
    pid, said = leave(world, "sh", "-c", script, **options)

    def ask(line):
        (folder / "out").unlink(missing_ok=True)
        (folder / "in").write_text(line + "\n")
        until((folder / "out").exists)
        return (folder / "out").read_text()

    ask.pid, ask.said = pid, said
    return ask


def test_a_leftover_under_sg_or_sudo_keeps_the_gpu_that_it_has_open(world, folder):
    world.fresh("eight-instinct")
    world.allow_sudo("ci1")
    script = world.write(folder / "use.py", USE_GPU.replace(f"'/dev/dri/{RENDER['slot0']}'", "sys.argv[1]"))
    nodes = [slot["gpus"][0]["render"] for slot in world.slots().values()]
    jobs = [["sg", "gpuslot", "-c", f"exec setsid -f python3 {script} {nodes[0]}"], ["sudo", "setsid", "-f", "python3", script, nodes[1]],
            ["sg", "gpuslot", "-c", f"exec setsid -f python3 {script} /dev/null"]]
    pids = [leave(world, *words, slot=f"slot{number}")[0] for number, words in enumerate(jobs)]
    leave(world, "sh", "-c", "echo $$; exec sleep 600 >&- 2>&-", slot="slot3")
    world.gpuslot("run", "--gpu=slot2,slot3", "true", user="ci2")
    for slot in ("slot0", "slot1"):
        world.gpuslot("run", f"--gpu={slot}", "--wait=0", "true", user="ci2", code=75)
    kill(*pids)
    until(lambda: set(world.states()) == {"free"})


@pytest.mark.parametrize("flags", [[], ["--no-fence"]], ids=["fenced", "plain"])
def test_a_process_that_forks_faster_than_we_look_does_not_outlast_the_time_limit(world, folder, flags):
    lock = world.write(folder / "lock", "", 0o666)
    script = OPEN_GPU + f"import fcntl, signal; held = open('{lock}'); fcntl.flock(held, fcntl.LOCK_EX); signal.signal(15, signal.SIG_IGN)\n"
    script += "end = time.time() + 60\nwhile time.time() < end:\n  os.fork() and os._exit(0); time.sleep(0.002)"
    job = world.spawn("gpuslot", "run", "--gpu=slot0", "--time-limit=1s", *flags, "sh", "-c", 'python3 -c "$0"; sleep 600', script, user="ci1")
    until(lambda: world.states()[0] == "leased")
    world.gpuslot("run", "--gpu=slot0", "flock", "-n", lock, "true", user="ci2")
    assert job.wait() == 124 and world.events("--event=released")[0]["held_seconds"] < 50


def test_a_gpu_is_not_free_while_a_process_of_its_holder_cannot_be_killed(world, hung):
    world.fresh("eight-instinct")
    hang = ["python3", "-c", f"import os; print(os.getpid(), flush=True); os.stat('{hung.path}/' + str(os.getpid()))"]
    acquire = 'gpuslot acquire --gpu=$0 $1 --pid $$ >/dev/null; shift; "$@"; true'
    holders = [world.spawn(*words, *hang, user="ci1") for words in (
        ["gpuslot", "run", "--gpu=slot0", "--time-limit=2s"], ["gpuslot", "run", "--gpu=slot1", "sh", "-c", '"$@"; true', "-"],
        ["sh", "-c", acquire, "slot2", "--time-limit=2s"], ["sh", "-c", acquire, "slot3", "--name=worker"])]
    pids = [int(holder.stdout.readline()) for holder in holders]
    until(lambda: all("request_wait_answer" in Path(f"/proc/{pid}/wchan").read_text() or "fuse" in Path(f"/proc/{pid}/wchan").read_text() for pid in pids))
    cancels = [world.spawn("gpuslot", "cancel", slot, user="ci1") for slot in ("slot1", "slot3")]
    waiter = world.waiting_job("slot0", user="ci2")
    assert holders[0].wait() == 124 and [cancel.wait() for cancel in cancels] == [1, 1]
    stuck = lambda: [[each["pid"] for each in slot["holders"][0]["stuck"]] for slot in world.status(user="outsider")["slots"][:4]]
    until(lambda: stuck() == [[pid] for pid in pids])
    assert f"is held by {pids[0]} (python3), which has been killed but is stuck in the kernel" in world.gpuslot("status").stdout
    hung.release()
    assert served(waiter) == "slot0"
    until(lambda: world.states()[1:4] == ["free"] * 3)


@pytest.mark.parametrize("work", ["container", "leftover"])
@pytest.mark.parametrize("flags", [[], ["--no-fence"]], ids=["fenced", "plain"])
def test_work_that_outlasts_the_command_gets_its_verdict_before_the_next_holder(world, folder, work, flags):
    world.configure(f"health: {{probe: test ! -e {folder}/dead}}")
    if work == "container":
        world.gpuslot("run", "--gpu=slot0", *flags, "--", *world.podman_run("-d", *devices("any"), IMAGE, "sleep", "600"), user="ci1")
        pid = world.slot("slot0")["holders"][-1]["pid"]
    else:
        pid, _ = leave(world, "python3", "-c", USE_GPU, flags=flags)
    waiter = world.waiting_job("slot0", user="ci2")
    (folder / "dead").touch()
    kill(pid)
    until(lambda: not world.slot("slot0")["holders"])
    assert world.states()[0] == "unhealthy" and waiter.poll() is None and world.events("--event=leased", "--user=ci2") == []


def test_the_kernels_word_on_a_leftovers_card_counts_too(world):
    pid, _ = leave(world, "python3", "-c", USE_GPU)
    amdgpu_says("slot0", "GPU reset(1) failed")
    kill(pid)
    until(lambda: not world.slot("slot0")["holders"])
    assert [event["event"] for event in world.events()] == ["leased", "fault", "released"]


def test_what_stays_behind_can_open_no_gpu_and_a_new_run_from_there_gets_its_own(world, folder):
    ask = obedient_leftover(world, folder)
    assert ask.said == (f"gpuslot: the job has left {ask.pid} (sh) running, which will keep slot0 while it has the GPU open, and otherwise "
                        "for ten minutes, or ten seconds if anyone asks for it. It can open no GPU after that\n")
    assert ask(reachable()).split() == [RENDER["slot0"]]
    new_run = f"gpuslot run sh -c '{reachable()}; grep ^0:: /proc/self/cgroup'"
    for _ in ("while the old job holds its GPU", "and when another user does"):
        node, cgroup = ask(new_run).split()
        assert node == RENDER["slot1"] and Path("/sys/fs/cgroup" + cgroup[3:]).parent == cgroup_of(ask.pid).parent
        if not world.events("--user=ci2"):
            world.running_job("slot0", user="ci2")
    assert ask(reachable()) == ""
    assert "could not open slot1 (0000:0c:00.0), as a fence around its caller hides" in ask("gpuslot run --no-fence echo started")
    ask(" ".join(world.podman_run("--rm", *devices("any"), IMAGE, "echo", "started")))
    assert "inside the fence of another job" in world.refusal()["message"]
    assert ask(" ".join(["gpuslot run --", *world.podman_run("--rm", *devices("any"), IMAGE, "rocm-agents")])).strip() == AGENT["slot1"]
    world.podman_users.add("ci1")


def test_a_tmux_server_does_not_hold_its_later_windows_to_its_first_job(world, folder):
    tmux = ["tmux", "-S", folder / "socket"]
    world.undo.append(lambda: subprocess.run([*tmux, "kill-server"]))
    world.gpuslot("run", "--gpu=slot0", "--", *tmux, "new", "-d", "python3", "-c", OPEN_GPU + "time.sleep(600)", user="ci1")
    world.run(*tmux, "new", "-d", f"gpuslot run sh -c '{reachable()}' >{folder}/draft 2>&1; mv {folder}/draft {folder}/out", user="ci1")
    until((folder / "out").exists)
    assert (folder / "out").read_text().split() == [RENDER["slot1"]] and world.states()[0] == "leased"


def test_leftovers_end_leaves_an_attached_container_alone(world):
    world.configure("jobs: {leftovers: end}")
    container = " ".join(world.podman_run("--init", "--name=kept", *devices("any"), IMAGE, "sh", "-c", "'echo up; exec sleep 600'"))
    job = world.spawn("gpuslot", "run", "sh", "-c", f"sleep 600 & echo $!; {container} & read end", user="ci1")
    sleeper = int(job.stdout.readline())
    assert job.stdout.readline() == "up\n"
    print(file=job.stdin, flush=True)
    assert job.wait() == 0 and "which will be ended before slot0 is free" in job.stderr.readline()
    until(lambda: not is_running(sleeper))
    assert world.run("podman", "exec", "kept", "rocm-agents", user="ci1").stdout.strip() == AGENT["slot0"]


def test_the_limits_and_variables_of_roots_job_do_not_condemn_its_card(world):
    world.configure("health: {probe: 'test -z \"$BROKEN\" && rocminfo | grep -q gfx'}")
    for handicap in ("ulimit -v 60000", "ulimit -Sv 60000", "export BROKEN=1"):
        assert "is faulty" not in world.run("sh", "-c", f"{handicap}; gpuslot run --gpu slot0 false", code=1).stderr
    assert world.states() == ["free", "free"]


@pytest.mark.parametrize("closed", ["<&-", ">&-", "2>&-", "<&- >&- 2>&-"])
def test_closed_standard_streams_do_not_become_our_files(world, closed):
    world.running_job("slot0", user="ci2")
    for command in ("run --verbose --gpu slot0 --wait 50ms true", "acquire --verbose --gpu slot0 --wait 50ms --pid $$", "check", "setup", "release --pid $$", "drain --wait 0"):
        world.run("sh", "-c", f"gpuslot {command} {closed}", code=None)
    world.gpuslot("resume")
    assert Path("/run/gpuslot/service.lock").read_text() == Path("/run/gpuslot/operator.lock").read_text() == ""
    streams = world.run("sh", "-c", f"gpuslot run sh -c 'for fd in 0 1 2; do test -e /proc/$$/fd/$fd && echo $fd >&3; done; true' 3>&1 {closed}").stdout
    assert streams.split() == [str(fd) for fd, word in enumerate(("<&-", ">&-", "2>&-")) if word not in closed.split()]


@pytest.mark.parametrize("flags", [[], ["--no-fence"]], ids=["fenced", "plain"])
def test_a_leftover_keeps_its_gpu_through_a_restart_of_the_service(world, flags):
    pid, _ = leave(world, "python3", "-c", USE_GPU, flags=flags)
    world.restart_service(lambda lease: lease["result"].update(time=1))  # long ago
    world.gpuslot("run", "--gpu=slot0", "--wait=0.5", "true", user="ci2", code=75)
    kill(pid)
    world.gpuslot("run", "--gpu=slot0", "true", user="ci2")


@pytest.mark.parametrize("flags", [[], ["--no-fence"]], ids=["fenced", "plain"])
def test_a_job_is_ended_when_its_run_is_killed(world, flags):
    job = world.spawn("gpuslot", "run", *flags, "sh", "-c", "setsid sleep 600 & echo $$ $!; wait", user="ci1")
    pids = job.stdout.readline().split()
    kill(job.pid)
    until(lambda: world.states() == ["free", "free"])
    assert not any(map(is_running, pids)) and world.events("--event=released")[0]["exit_code"] == 137


def test_a_job_is_all_of_its_processes(world, folder):
    """A thread that outlives the main one, a program with the name of a helper of podman's, and more than may be open files."""
    world.fresh("eight-instinct")
    use = "import ctypes, os, threading, time; os.open(os.environ['GPUSLOT_RENDER'], os.O_PATH); print(os.getpid(), flush=True); os.close(1); os.close(2)\n"
    thread, _ = leave(world, "python3", "-c", use + "threading.Thread(target=time.sleep, args=[600]).start(); ctypes.CDLL(None).pthread_exit(0)")
    pasta = world.write(folder / "pasta", f"#!/usr/bin/python3\n{use}time.sleep(600)", 0o755)
    ended = world.gpuslot("run", "--gpu=slot1", "--time-limit=1s", "sh", "-c", f"{pasta}; true", user="ci1", code=124)
    assert not is_running(int(ended.stdout))
    crowd = "for i in $(seq 160); do sleep 600 >&- 2>&- & echo $!; done"
    ended = world.run("prlimit", "--nofile=128", "gpuslot", "run", "--gpu=slot2", "--time-limit=1s", "sh", "-c", crowd + "; wait", user="ci1", code=124)
    assert not any(map(is_running, ended.stdout.split()))
    assert "157 more running" in world.run("prlimit", "--nofile=128", "gpuslot", "run", "--gpu=slot3", "sh", "-c", crowd, user="ci1").stderr
    world.restart_service(lambda lease: lease["result"].update(time=1))  # so that an idle leftover's time has passed
    until(lambda: world.states()[:4] == ["leased", "free", "free", "free"])
    world.gpuslot("run", "--gpu=slot0", "--wait=0.5", "true", user="ci2", code=75)
    os.kill(thread, signal.SIGKILL)
    until(lambda: world.states()[0] == "free")
