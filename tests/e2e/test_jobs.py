"""`run`, `acquire` and `release`, and the containers that a job starts."""

import os
import pty
import shlex
import signal
from pathlib import Path

import pytest
from cards import AGENT, PCI, UUID1
from processes import until
from world import IMAGE, devices, variables


def podman_line(world, request, *words, flags=()):
    return shlex.join(world.podman_run("--rm", *flags, *devices(request), IMAGE, *words))


@pytest.mark.parametrize("request_,selector", [("slot0", "1"), ("slot1", UUID1), ("all", f"1,{UUID1}")])
def test_without_a_fence_rocm_on_the_host_lists_the_jobs_gpus(world, request_, selector):
    built = f"{os.environ['GPUSLOT_BUILD']}/tests/lab"
    script = f"env; LD_PRELOAD={built}/libkfd-standin.so {built}/rocm-agents"
    output = world.run("env", "ROCR_VISIBLE_DEVICES=7", "gpuslot", "run", "--no-fence", "--gpu", request_, "--", "sh", "-c", script).stdout
    slots = list(AGENT) if request_ == "all" else [request_]
    assert [line for line in output.splitlines() if " gfx" in line] == [AGENT[slot] for slot in slots]
    assert variables(output).items() >= {
        "ROCR_VISIBLE_DEVICES": selector, "HIP_VISIBLE_DEVICES": "0,1" if request_ == "all" else "0",
        "GPUSLOT_SLOT": ",".join(slots), "GPUSLOT_PCI": ",".join(PCI[slot] for slot in slots)}.items()


def test_partitions_share_a_uuid_so_are_named_by_index(world):
    world.fresh("partitioned")
    assert variables(world.gpuslot("run", "--gpu=slot9", "env").stdout)["ROCR_VISIBLE_DEVICES"] == "0"
    assert variables(world.gpuslot("run", "--no-fence", "--gpu=slot9", "env").stdout)["ROCR_VISIBLE_DEVICES"] == "9"


def test_run_passes_on_arguments_input_and_exit_status(world):
    result = world.gpuslot("run", "--", "sh", "-c", 'cat; printf "[%s]" "$@"; exit 7', "-", "--gpu", "a,b", "", "[x]", "--",
                           input="in", code=7)
    assert result.stdout == "in[--gpu][a,b][][[x]][--]"
    world.gpuslot("run", "--", "sh", "-c", "kill -TERM $$", code=-signal.SIGTERM)
    assert "no-such-program" in world.gpuslot("run", "no-such-program", code=127).stderr
    assert world.states() == ["free", "free"]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR1], ids=lambda n: n.name)
def test_run_passes_on_signals(world, number):
    script = f"from signal import *; pthread_sigmask(SIG_BLOCK, [{number.name}]); print(flush=True); sigwait([{number.name}]); exit(9)"
    job = world.spawn("gpuslot", "run", "python3", "-c", script, user="ci1")
    job.stdout.readline()
    job.send_signal(number)
    assert job.wait(timeout=60) == 9


def test_ctrl_c_reaches_the_command_once(world):
    script = "from signal import *; pthread_sigmask(SIG_BLOCK, [2]); print(flush=True); sigwait([2]); print('INT', flush=True); "
    script += "print(sigtimedwait([2], 0.3))"
    ours, theirs = pty.openpty()
    job = world.spawn("sh", "-c", 'exec gpuslot run python3 -c "$0" <"$1"', script, os.ttyname(theirs))
    job.stdout.readline()
    os.write(ours, b"\x03")
    assert job.stdout.readline() == "INT\n"
    assert job.stdout.read() == "None\n"


def test_a_job_that_is_terminated_while_it_waits_never_starts(world):
    world.running_job("all")
    job = world.waiting_job("any")
    job.terminate()
    assert job.communicate(timeout=60)[0] == ""
    assert world.waiting() == []


def test_the_gpu_is_held_while_a_container_outlives_its_job(either):
    words = either.podman_run("-d", *devices("any"), IMAGE, "sleep", "600")
    container = either.gpuslot("run", "--gpu=slot1", "--", *words, user="ci1").stdout.strip()
    assert either.states() == ["free", "leased"]
    either.remove(container)
    until(lambda: either.states() == ["free", "free"], "its verdict")


def test_a_jobs_containers_land_on_its_gpu_and_nobody_gets_between(either):
    either.configure("wait: 0")
    job = either.shell("gpuslot", "run", "--gpu=slot1", "--", "env", "-u", "GPUSLOT_JOB")
    assert job.type("true") == (0, [])
    rival = either.waiting_job("slot1", user="ci2")
    for request in ("any", "slot1", "all"):
        assert job.type(podman_line(either, request, "rocm-agents")) == (0, [AGENT["slot1"]])
        assert len(either.waiting()) == 1
    assert job.type(podman_line(either, "slot0", "true"))[0] != 0
    assert either.refusal()["code"] == 69
    job.communicate()
    assert rival.stdout.readline() == "slot1\n"


def test_a_jobs_containers_spread_over_its_gpus_and_then_share(either):
    job = either.shell("gpuslot", "run", "--gpu=any-2", "--")
    for _ in range(3):
        assert job.type(podman_line(either, "any", "sleep", "600", flags=["-d"]))[0] == 0
    assert [len(slot["holders"]) for slot in either.status()["slots"]] == [3, 2]


def test_another_users_container_cannot_join_a_job_by_its_id(either):
    either.running_job("slot0", user="ci2")
    job = either.slot("slot0")["holders"][0]["job"]
    assert either.agents("any", f"--annotation=gpuslot.job={job}") == [AGENT["slot1"]]


def test_a_run_inside_a_run_does_not_wait_on_it(world):
    inner = ["gpuslot", "run", "--wait=0", "printenv", "GPUSLOT_SLOT"]
    assert world.gpuslot("run", "--gpu=slot1", "--", *inner, user="ci1").stdout == "slot1\n"


def test_acquire_and_release(either):
    either.configure("wait: 0")
    worker = either.shell()
    assert worker.type('eval "$(gpuslot acquire --gpu slot1 --pid $$)"; echo $ROCR_VISIBLE_DEVICES') == (0, [UUID1])
    assert worker.type("gpuslot acquire --wait 0 --pid $$ | grep SLOT=") == (0, ["export GPUSLOT_SLOT=slot1"])
    assert [len(slot["holders"]) for slot in either.status()["slots"]] == [0, 1]
    line = podman_line(either, "any", "rocm-agents")
    if not either.precreate:
        line = line.replace(" --rm", " --rm --annotation gpuslot.job=$GPUSLOT_JOB")
    assert worker.type(line) == (0, [AGENT["slot1"]])
    assert "belongs to ci1" in either.gpuslot("release", "--pid", worker.pid, user="ci2", code=1).stderr
    assert worker.type("gpuslot release --pid $$") == (0, [])
    assert worker.type("gpuslot release --pid $$") == (0, [f"gpuslot: nothing to release: process {worker.pid} has no lease from acquire"])
    assert either.states() == ["free", "free"]


def test_roots_prolog_can_acquire_for_a_users_process(world):
    worker = world.shell()
    worker.type("true")
    world.gpuslot("acquire", "--gpu=slot1", "--pid", worker.pid)
    assert worker.type(podman_line(world, "any", "rocm-agents")) == (0, [AGENT["slot1"]])
    worker.communicate()
    until(lambda: world.states() == ["free", "free"], "the verdict")


def test_acquire_gives_up_when_its_process_ends(world):
    world.running_job("all")
    worker = world.spawn("cat", user="ci1")
    acquire = world.spawn("gpuslot", "acquire", "--pid", worker.pid, user="ci1")
    until(world.waiting)
    worker.communicate()
    assert acquire.wait(timeout=60) == 1
    assert "No such process" in world.gpuslot("acquire", "--pid", worker.pid, code=1).stderr


def test_release_leaves_the_lease_of_run(world):
    job = world.running_job("slot0")
    for pid in (job.pid, world.slot("slot0")["holders"][0]["pid"]):
        world.gpuslot("release", "--pid", pid)
    assert world.states() == ["leased", "free"]


def test_another_users_lease_on_an_ancestor_is_no_job_of_ours(world):
    world.gpuslot("acquire", "--gpu=slot0", "--pid", os.getpid(), user="ci1")
    inner = ["run", "--wait=0", "printenv", "GPUSLOT_SLOT"]
    assert [world.gpuslot(*inner, user=user).stdout for user in ("ci1", "root", "ci2")] == ["slot0\n", "slot1\n", "slot1\n"]
    assert world.agents("any", user="ci2") == [AGENT["slot1"]]


def test_acquire_refuses_init_and_a_users_service_manager(world, folder):
    (folder / "systemd").symlink_to("/bin/cat")
    manager = world.spawn(folder / "systemd", user="ci1")
    until(lambda: Path(f"/proc/{manager.pid}/comm").read_text() == "systemd\n")
    for user, pid in (("ci1", 1), ("root", 1), ("ci1", manager.pid)):
        assert "is init or a service manager" in world.gpuslot("acquire", "--pid", pid, user=user, code=2).stderr
    assert world.states() == ["free", "free"]


@pytest.mark.parametrize("command,code", [("gpuslot acquire --gpu slot9 --pid $$", 69), ("gpuslot acquire --wait 0 --pid $$", 75), ("gpuslot acquire", 2),
                                          ("timeout 0.3 gpuslot acquire --pid $$", 1), ("gpuslot env", 1)])
@pytest.mark.parametrize("program", ["sh", "bash"])
def test_a_failed_eval_stops_a_script(world, program, command, code):
    world.running_job("all", user="ci2")
    assert world.run(program, "-ec", f'eval "$({command})"; echo no lease', user="ci1", code=code).stdout == ""
