"""Time limits and `cancel`."""

import os
import shlex
import signal
from pathlib import Path

import pytest
from processes import is_running, until
from world import IMAGE, devices, served


def container_line(world, *flags):
    return shlex.join(world.podman_run("-d", *flags, IMAGE, "sh", "-c", "trap exit TERM; sleep 600 & wait"))


def running_containers(world, user="ci1"):
    return world.run("podman", "ps", "-q", user=user).stdout.split()


def test_the_time_limit_sends_term_and_then_kill_to_all_of_the_job(world, folder):
    script = f"""setsid -f sh -c 'trap "touch {folder}/term" TERM; echo $$; while :; do sleep 1; done'; {container_line(world, *devices("any"))}; sleep 600"""
    job = world.spawn("gpuslot", "run", "--time-limit", "3s", "--", "sh", "-c", script, user="ci1")
    stubborn = int(job.stdout.readline())
    assert 0 < world.slot("slot0")["holders"][0]["seconds_left"] <= 3
    assert job.wait() == 124 and "ended at its time limit of 3s" in job.stderr.read()
    assert (folder / "term").exists() and not is_running(stubborn) and world.states() == ["free", "free"]
    [released] = [event for event in world.events("--event=released") if not event.get("nested")]
    assert released["exit_code"] == 124 and released["held_seconds"] >= 13
    until(lambda: not running_containers(world))


def test_a_slots_limit_holds_for_run_acquire_and_containers(either):
    either.fresh("eight-instinct")
    either.configure("defaults: {time_limit: 2s}")
    job = either.job("any", flags=["--time-limit=1h"])
    worker = either.spawn("sh", "-c", 'gpuslot acquire --pid $$ >/dev/null; sleep 600; echo late', user="ci2")
    either.run("sh", "-c", container_line(either, *devices("any")), user="ci3")
    assert (job.wait(), worker.wait()) == (124, -signal.SIGTERM) and "limits this job to 2s" in job.stderr.read()
    until(lambda: set(either.states()) == {"free"} and not running_containers(either, "ci3"))
    assert [event["message"] for event in either.events("--event=cancelled")] == ["its time limit has passed"] * 3


@pytest.mark.parametrize("by", ["slot", "address", "id", "pid"])
def test_cancel_ends_a_job_with_its_leftovers_and_containers(world, by):
    script = f"setsid -f sh -c 'echo $$; exec sleep 600'; {container_line(world, *devices('any'))}; {container_line(world)}; sleep 600"
    job = world.spawn("gpuslot", "run", "--gpu=slot1", "sh", "-c", script, user="ci1")
    detached = int(job.stdout.readline())
    job.stdout.readline(), job.stdout.readline()
    shown = world.gpuslot("status").stdout.splitlines()[2].split()[-1]
    target = {"slot": "slot1", "address": "0c:00.0", "id": shown, "pid": job.pid}[by]
    assert "belongs to ci1. Fix: sudo gpuslot cancel" in world.gpuslot("cancel", target, user="ci2", code=1).stderr
    assert world.gpuslot("cancel", target, user="ci1").stdout.endswith("of ci1 no longer holds slot1\n")
    assert world.states() == ["free", "free"] and not is_running(detached) and job.wait() == -signal.SIGTERM
    until(lambda: not running_containers(world))
    assert [event["event"] for event in world.events(f"--job={shown}") if not event.get("nested")] == ["leased", "cancelled", "released"]


@pytest.mark.parametrize("flags", [[], ["--userns=keep-id", "--user=5"]], ids=["plain", "other ids"])
@pytest.mark.parametrize("user", ["root", "ci1"])
def test_cancel_ends_a_rootless_container(world, user, flags):
    container = world.run("sh", "-c", container_line(world, "--name=web", *flags, *devices("any")), user="ci1").stdout
    world.gpuslot("cancel", container[:12] if user == "root" else "web", user=user)
    assert world.states() == ["free", "free"]
    until(lambda: not running_containers(world))


def test_cancel_ends_waiters_and_stopped_jobs(world):
    holder = world.running_job("all")
    first, second = (world.waiting_job("any", user="ci2") for _ in range(2))
    container = world.spawn(*world.podman_run("--rm", *devices("any"), IMAGE, "true"), user="ci3")
    until(lambda: len(world.waiting()) == 3)
    world.pause(first, "stop")
    for waiter in world.waiting()[::2]:
        assert "has left the queue" in world.gpuslot("cancel", waiter["id"][:8]).stdout
    assert first.wait() == -signal.SIGTERM and container.wait() != 0 and len(world.waiting()) == 1
    world.pause(holder, "stop")
    world.gpuslot("cancel", "slot1")
    assert served(second) == "slot0" and holder.wait(timeout=60) == -signal.SIGTERM


def test_cancel_names_what_it_cannot_find(world):
    assert "nobody holds 'slot0'" in world.gpuslot("cancel", "slot0", code=1).stderr
    assert "is no slot, and no id" in world.gpuslot("cancel", os.getpid(), code=1).stderr


def victim(world):
    process = world.spawn("cat", user="ci2")
    until(lambda: Path(f"/proc/{process.pid}/comm").read_text() == "cat\n")
    return process


def test_a_process_that_a_member_named_without_owning_it_is_never_signalled(world):
    process = victim(world)
    world.gpuslot("acquire", "--gpu=slot0", f"--pid={process.pid}", user="ci1")
    world.gpuslot("cancel", "slot0")
    world.gpuslot("acquire", "--gpu=slot1", "--time-limit=100ms", f"--pid={process.pid}", user="ci1")
    until(lambda: world.states() == ["free", "free"])
    assert process.poll() is None and "were left alone" in world.events("--event=released")[0]["message"]


def test_nor_is_one_that_has_a_reused_pid(world):
    process = victim(world)
    world.gpuslot("acquire", "--gpu=slot0", "--time-limit=1h", f"--pid={process.pid}")

    def make_it_an_earlier_process(lease):
        pid, space, start, clock, _ = lease["holder"]["processes"]["main"].split()
        lease["holder"]["processes"]["main"] = f"{pid} {space} {int(start) - 1} {clock} 0"
        lease["ends"] = 1

    world.restart_service(make_it_an_earlier_process)
    until(lambda: world.states() == ["free", "free"])
    assert process.poll() is None


def test_a_limit_that_has_passed_while_the_service_was_down_is_kept_once_it_is_back(world):
    job = world.running_job("slot0", flags=["--time-limit=1h"])
    world.restart_service(lambda lease: lease.update(ends=lease["since"] + 1))
    assert job.wait() == 124


def test_cancelling_a_job_with_a_hundred_nested_ones_sends_each_one_sigterm(world, folder):
    saved = world.write(folder / "saved", "", 0o666)
    worker = world.write(folder / "worker", f'#!/bin/sh\ntrap "echo $1 >>{saved}; exit 1" TERM; echo; sleep 600 & wait\n', 0o755)
    job = world.spawn("gpuslot", "run", "sh", "-c", f"for i in $(seq 100); do gpuslot run {worker} $i & done; exec {worker} 0", user="ci1")
    for _ in range(101):
        assert job.stdout.readline()
    world.gpuslot("cancel", "slot0", user="ci1")
    assert job.wait() == 1 and sorted(map(int, saved.read_text().split())) == list(range(101))
