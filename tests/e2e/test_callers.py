"""A job ends with its caller, if it asks to, and goes where its caller has asked or says why not."""

import ctypes
import os
import signal
import struct
import time

import pytest
import yaml
from cards import RENDER
from manual import ROOT
from processes import cgroup_of, is_running, kill, until
from world import IMAGE, reachable, served

# As gitlab-runner's shell executor has a script run.
GITLAB_SHELL = ["su", "-s", "/bin/bash", "ci1", "-c", "bash -l"]


def recipe(runner):
    if runner == "gitlab":
        return yaml.safe_load((ROOT / "examples/gitlab/gitlab-ci.yml").read_text())["test"]["script"][0]
    step = yaml.safe_load((ROOT / "examples/github/gpu-step.yml").read_text())["jobs"]["test"]["steps"][-1]
    return step["run"].replace("${{ matrix.suite }}", "unit")


@pytest.fixture
def project(world, folder):
    world.podman_users.add("ci1")
    world.run("podman", "tag", IMAGE, "registry.example.com/rocm-ci", user="ci1")
    world.write(folder / "run-tests", "#!/bin/sh\necho testing; exec sleep 600\n", 0o755)
    return folder


@pytest.mark.parametrize("while_it", ["runs", "waits"])
def test_a_cancelled_gitlab_job_ends(world, project, while_it):
    """The runner sends SIGTERM to the group of `su`, which kills only its own child, in a session of its own."""
    if while_it == "waits":
        world.running_job("all", user="ci2")
    world.write(project / "job", f"export CI_PROJECT_DIR={project}\n{recipe('gitlab')}\necho after\n")
    enter = "echo $$ >/sys/fs/cgroup/ci1/runner/cgroup.procs; export XDG_RUNTIME_DIR=/run/user/$(id -u ci1); exec \"$@\""
    os.makedirs("/sys/fs/cgroup/ci1/runner", exist_ok=True)
    su = world.spawn("sh", "-c", enter, "-", *GITLAB_SHELL)
    su.stdin.write(f"set -eo pipefail\n: | eval \"$(cat {project}/job)\"\nexit 0\n")
    su.stdin.close()
    assert until(world.waiting) if while_it == "waits" else served(su) == "testing"
    os.killpg(su.pid, signal.SIGTERM)
    assert "after" not in su.stdout.read() and "the parent of `run`" in su.stderr.read()
    assert not world.waiting() and not world.run("podman", "ps", "-q", user="ci1").stdout
    assert "ci1" not in [holder["user"] for slot in world.status()["slots"] for holder in slot["holders"]]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_cancelled_github_step_ends(world, project, number):
    """The runner sends these in turn to the step's process alone."""
    step = world.spawn("env", "--default-signal", "-C", project, "bash", "-ec", recipe("github"), user="ci1")
    assert served(step) == "testing"
    until(lambda: world.run("podman", "ps", "-q", user="ci1").stdout, "podman to pass signals on")
    step.send_signal(number)
    until(lambda: world.states() == ["free", "free"])


def test_a_job_outlives_its_parent_unless_it_asks_not_to_and_always_that_parents_thread(world):
    start = "threading.Thread(target=subprocess.Popen, args=[sys.argv[1:]]).start(); time.sleep(600)"
    parents = [world.spawn("python3", "-c", f"import subprocess, sys, threading, time; {start}", "gpuslot", "run", f"--gpu={slot}", *flags,
                           "sh", "-c", "echo $GPUSLOT_SLOT; exec sleep 600", user="ci1") for slot, flags in (("slot0", ["--die-with-parent"]), ("slot1", []))]
    assert [served(each) for each in parents] == ["slot0", "slot1"]
    time.sleep(0.2)
    assert world.states() == ["leased", "leased"]
    kill(*(each.pid for each in parents))
    until(lambda: world.states() == ["free", "leased"])
    assert world.events("--event=cancelled")[0]["message"] == "by ci1: the parent of `run` has ended"


def test_a_job_that_is_named_must_be_the_callers_and_running_unless_it_is_inherited(world):
    def join(job, user="ci1", code=0, *more):
        return world.run("env", f"GPUSLOT_JOB={job}", *more, "gpuslot", "run", "printenv", "GPUSLOT_SLOT", user=user, code=code)

    holder = world.running_job("slot1")
    job = world.slot("slot1")["holders"][0]["id"]
    assert join(job[:8]).stdout == "slot1\n" and join("").stdout == "slot0\n"
    for wrong in (job[:8] + "x", job[:5], "0" * 32):
        assert "names no running job" in join(wrong, code=2).stderr
    assert "names a job of ci1" in join(job, "ci2", 2, "GPUSLOT_SLOT=slot1").stderr
    assert "names no running job" in world.run("sh", "-c", "GPUSLOT_JOB=typo sh -c 'gpuslot acquire --pid $$'", user="ci1", code=2).stderr
    holder.communicate()
    join(job[:8], code=2)
    assert join(job).stdout == join("0" * 32, "ci1", 0, "GPUSLOT_SLOT=elsewhere").stdout == "slot0\n"


def test_run_says_when_it_replaces_a_selector_that_its_caller_has_set(world):
    def said(*words):
        return world.run("env", *words, "true", user="ci1").stderr

    run = ["gpuslot", "run", "--gpu=slot0"]
    assert "ROCR_VISIBLE_DEVICES=1 and CUDA_VISIBLE_DEVICES=1 are replaced, as the job has slot0" in said("CUDA_VISIBLE_DEVICES=1", "ROCR_VISIBLE_DEVICES=1", *run)
    assert said("HIP_VISIBLE_DEVICES=0", *run) == said("gpuslot", "run", "--gpus=2", *run) == ""


def test_run_gives_the_line_that_keeps_tmuxs_work_in_a_job(world, folder):
    tmux = ["tmux", "-S", folder / "socket"]
    world.run(*tmux, "new", "-d", "sleep 600", user="ci1")
    world.undo.append(lambda: world.run(*tmux, "kill-server", user="ci1"))
    said = world.gpuslot("run", "--gpu=slot1", *tmux, "new", "-d", f"{reachable()} >{folder}/$GPUSLOT_SLOT.seen; echo >>{folder}/done", user="ci1").stderr
    until((folder / "done").exists)
    (folder / "done").unlink()
    world.run("sh", "-c", said.partition("instead: ")[2], user="ci1")
    until((folder / "done").exists)
    assert (folder / "slot1.seen").read_text().split() == [RENDER["slot1"]]


def attach_filter(cgroup, denied, flags):
    """A device program that refuses the character devices of these majors. The flags are 1 for OVERRIDE, and 2 for MULTI."""
    libc = ctypes.CDLL(None, use_errno=True)
    number = {"x86_64": 321, "aarch64": 280, "ppc64le": 361}[os.uname().machine]

    def instruction(code, target=0, source=0, offset=0, value=0):
        return struct.pack("<BBhi", code, target | source << 4, offset, value)

    def bpf(command, words):
        result = libc.syscall(number, command, words.ljust(120, b"\0"), 120)
        assert result >= 0, os.strerror(ctypes.get_errno())
        return result

    tests = [instruction(0x15, 2, 0, len(denied) - index, major) for index, major in enumerate(denied)]
    code = [instruction(0x61, 2, 1, 4), instruction(0xb7), *tests, instruction(0xb7, value=1), instruction(0x95)]
    text, licence = ctypes.create_string_buffer(b"".join(code)), ctypes.create_string_buffer(b"GPL")
    program = bpf(5, struct.pack("<IIQQ", 15, len(code), ctypes.addressof(text), ctypes.addressof(licence)))
    folder = os.open(cgroup, os.O_RDONLY)
    bpf(8, struct.pack("<IIII", folder, program, 6, flags))
    os.close(folder)
    os.close(program)


def test_a_unit_that_closes_the_gpus_is_named(world):
    shell = world.shell()
    shell.type("true")
    attach_filter(cgroup_of(shell.pid), [226], 2)
    for line in ("gpuslot run true", "gpuslot doctor", "gpuslot acquire --pid $$"):
        code, said = shell.type(line)
        assert code == 1 and "closed device policy" in str(said) and "DeviceAllow=char-drm rw" in str(said), said
    assert world.states() == ["free", "free"]


def test_a_fence_keeps_a_filter_above_it_that_it_would_replace(world):
    shell = world.shell()
    assert shell.type("test -r /dev/ptmx")[0] == 0
    attach_filter(cgroup_of(shell.pid), [5], 1)
    assert shell.type(f"gpuslot run --gpu=slot1 sh -c '{reachable()}; test -r /dev/ptmx'") == (1, [RENDER["slot1"]])


def test_acquire_gives_no_gpu_that_an_old_fence_hides(world):
    shell = world.shell("gpuslot", "run", "--gpu=slot0", "sh", "-c", 'exec 3<&0; setsid -f "$0" <&3')
    leftover = int(shell.type("echo $$")[1][0])
    world.undo.append(lambda: is_running(leftover) and kill(leftover))
    shell.wait()
    world.gpuslot("drain")
    world.gpuslot("resume")
    code, said = shell.type("gpuslot acquire --pid $$")
    assert code == 1 and "inside the fence of another job" in said[0]
    assert "inside the fence of another job" in world.gpuslot("acquire", "--pid", leftover, code=1).stderr
    assert world.states() == ["free", "free"] and shell.type("gpuslot acquire --for-containers --pid $$")[0] == 0
