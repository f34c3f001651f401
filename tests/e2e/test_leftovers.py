"""A job lasts to its last process."""

import os
import signal
from pathlib import Path

import pytest
from cards import RENDER, described
from processes import is_running, kill, until
from world import IMAGE, served, stored

# With no driver, a node can be opened only as a path.
OPENS_GPU = f"python3 -c 'import os; os.open(\"/dev/dri/{RENDER['slot0']}\", os.O_PATH); print(os.getpid(), flush=True); os.close(1); os.close(2); os.system(\"exec sleep 600\")'"
IDLE = "sh -c 'echo $$; exec sleep 600 >&- 2>&-'"


def leave(world, program, *flags, rest="read end", slot="slot0"):
    """Starts a job that detaches a program, and returns the job and that program's pid."""
    job = world.spawn("gpuslot", "run", f"--gpu={slot}", *flags, "sh", "-c", f"setsid -f {program}; {rest}", user="ci1")
    pid = int(job.stdout.readline())
    world.undo.append(lambda: is_running(pid) and os.killpg(pid, signal.SIGKILL))
    return job, pid


@pytest.mark.parametrize("flags", [["--no-fence"], []], ids=["not fenced", "fenced"])
def test_run_returns_and_the_next_job_waits_for_the_leftover(world, flags):
    job, leftover = leave(world, IDLE, *flags, rest="read end; exit 3")
    job.communicate("\n")
    assert job.returncode == 3 and world.slot("slot0")["holders"][0]["leftovers"] == [{"pid": leftover, "name": "sleep"}]
    assert f"is held by its leftovers: {leftover} (sleep)" in world.gpuslot("status").stdout
    waiter = world.waiting_job("slot0", user="ci2")
    kill(leftover)
    assert served(waiter) == "slot0"
    assert until(lambda: world.events("--event=released"))[0]["exit_code"] == 3


def test_the_commands_death_frees_no_gpu_under_a_leftover(world):
    job, leftover = leave(world, IDLE)
    command = world.slot("slot0")["holders"][0]["pid"]
    kill(command)
    job.communicate("\n")
    until(lambda: not is_running(command))
    assert world.states() == ["leased", "free"]
    kill(leftover)
    until(lambda: world.states() == ["free", "free"])


def test_after_ten_seconds_only_a_leftover_with_the_gpu_open_keeps_it_from_whoever_asks(world):
    world.fresh({"gpus": [described("two-radeon")["gpus"][1] | {"pci": f"0000:0{number}:00.0", "render": 129 + number, "card": 2 + number}
                                    for number in range(5)]})
    leftovers = [leave(world, IDLE if number else OPENS_GPU, slot=f"slot{number}") for number in range(5)]
    for job, _ in leftovers:
        job.communicate("\n")
    world.gpuslot("run", "--wait=0", "true", user="ci2", code=75)
    until(lambda: sum(lease.get("lingers", False) for lease in stored()) == 4, "the idle leftovers' time to run out")
    world.gpuslot("check")
    world.gpuslot("run", "--wait=0", "--gpu=slot0", "true", user="ci2", code=75)
    assert world.states() == ["leased"] * 5
    world.gpuslot("run", "--wait=0", "--gpu=slot1", "true", user="ci2")
    world.gpuslot("drain", "--wait=0", "slot2")
    assert world.states() == ["leased", "free", "drained", "leased", "leased"]
    world.write("/usr/local/bin/condor_reconfig", "#!/bin/sh\n", 0o755)
    world.gpuslot("sync", "htcondor", "--output=/run/lock/offline.conf", code=None)
    assert world.states() == ["leased", "free", "drained", "free", "free"] and all(is_running(pid) for _, pid in leftovers)


def test_podmans_helpers_hold_nothing(world):
    world.run("podman", "system", "migrate", user="ci1")  # so that the job starts the pause process
    world.gpuslot("run", "--", *world.podman_run("-d", IMAGE, "sleep", "600"), user="ci1")
    assert world.states() == ["free", "free"]


def test_leftovers_end(world):
    world.configure("jobs: {leftovers: end}")
    container = " ".join(world.podman_run("-d", "--name=kept", IMAGE, "sleep", "600"))
    job, leftover = leave(world, OPENS_GPU, rest=container)
    assert job.wait() == 0
    until(lambda: world.states() == ["free", "free"] and not Path(f"/proc/{leftover}").exists())
    assert world.run("podman", "exec", "kept", "echo", "alive", user="ci1").stdout == "alive\n"
