"""The programs of the last release beside today's, as during an upgrade with jobs running and waiting."""

import os
import subprocess

import pytest
from world import AGENT, HISTORY, IMAGE, LEASES, devices, kill, served, until

OLD = "/usr/local/old/bin/gpuslot"
SCRIPT = ["--", "sh", "-c", "echo $GPUSLOT_SLOT; exec cat"]


def install(build, prefix):
    subprocess.run(["cmake", "--install", os.environ[build], "--prefix", prefix], check=True, capture_output=True)


@pytest.fixture(scope="module", autouse=True)
def old_release():
    install("OLD_BUILD", "/usr/local/old")


def waiter(world, program, request, user="ci1"):
    ahead = len(world.waiting())
    job = world.spawn(program, "run", "--gpu", request, *SCRIPT, user=user)
    until(lambda: len(world.waiting()) > ahead)
    return job


@pytest.mark.parametrize("set_up_by", [OLD, "gpuslot"])
def test_old_and_new_waiters_keep_one_order(world, set_up_by):
    world.forget()
    world.run(set_up_by, "setup")
    holder = world.spawn(OLD, "run", "--gpu=slot0", *SCRIPT, user="ci2")
    assert served(holder) == "slot0"
    queue = [waiter(world, program, "slot0") for program in (OLD, "gpuslot", "gpuslot", OLD, OLD, "gpuslot", OLD, "gpuslot")]
    assert world.run(OLD, "status").stdout.count("(sh)") == 9
    for turn, job in enumerate(queue, 1):
        holder.communicate()
        assert served(job) == "slot0" and len(world.waiting()) == len(queue) - turn
        holder = job
    holder.communicate()
    assert world.metric('slot_leases_total{slot="slot0"}') == 9 and os.listdir(LEASES) == []


@pytest.mark.parametrize("how", ["stop", "freeze", "kill"])
def test_a_new_waiter_passes_an_old_one_that_cannot_act(world, how):
    world.running_job("slot0")
    everything = waiter(world, OLD, "all")
    small = waiter(world, "gpuslot", "any", user="ci2")
    kill(everything.pid) if how == "kill" else world.pause(everything, how)
    assert served(small) == "slot1"


def test_old_and_new_jobs_that_race_never_share(world, folder):
    for slot in AGENT:
        world.write(folder / slot, "", 0o666)
    loop = f"for i in $(seq 300); do $0 run -- sh -c 'exec flock -n {folder}/$GPUSLOT_SLOT true' || echo failed; done"
    racers = [world.spawn("sh", "-c", loop, program, user=user) for program in (OLD, "gpuslot") for user in ("ci1", "ci2", "ci3")]
    assert [racer.communicate() for racer in racers] == [("", "")] * 6


def test_containers_that_hold_and_wait_go_on_through_an_upgrade(either):
    either.undo.append(lambda: install("GPUSLOT_BUILD", "/usr/local"))
    either.forget()
    install("OLD_BUILD", "/usr/local")
    either.reboot()
    container = either.hold("slot0")
    waiting = either.spawn(*either.podman_run("--rm", *devices("slot0"), IMAGE, "rocm-agents"), user="ci2")
    until(either.waiting)
    install("GPUSLOT_BUILD", "/usr/local")
    assert either.agents("any", user="ci3") == [AGENT["slot1"]]
    either.gpuslot("setup")
    later = either.waiting_job("slot0")
    either.remove(container)
    assert waiting.communicate(timeout=60)[0] == AGENT["slot0"] + "\n"
    assert served(later) == "slot0"


def test_a_lease_that_the_old_release_took_for_init_is_nobodys_job(world):
    world.run(OLD, "acquire", "--gpu=slot0", "--pid=1")
    assert world.running_job("any").slots == "slot1"
    world.gpuslot("release", "--pid=1")
    assert world.states() == ["free", "leased"]


def test_each_release_reads_a_log_that_the_other_has_turned_over(world):
    world.gpuslot("run", "--gpu=slot0", "true")
    line = HISTORY.read_text().splitlines()[0] + "\n"
    copies, count = (2 << 20) // len(line) + 10, 1
    for program in (OLD, "gpuslot", OLD, "gpuslot"):
        with HISTORY.open("a") as history:
            history.write(line * copies)
        world.run(program, "run", "--gpu=slot0", "true")
        count += copies + 1
        assert HISTORY.stat().st_size < 10_000
        for reader in (OLD, "gpuslot"):
            assert f'gpuslot_slot_leases_total{{slot="slot0"}} {count}\n' in world.run(reader, "metrics").stdout
