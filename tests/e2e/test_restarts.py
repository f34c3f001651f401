"""An accident costs nobody their place, and no verdict is skipped: restarts of the service, a full /run, and the like."""

import os
import signal
import time

import pytest
from cards import AGENT, card_state
from processes import cgroup_of, processes_with, until
from verdicts import Probes, finish, start
from world import IMAGE, LEASES, QUEUE, SERVICE_LOG, devices, served


def queue_up(world, folder, count, *prefix):
    """Detached jobs of three users, each of which adds its number to the file `ran`."""
    ran = world.write(folder / "ran", "", 0o666)
    words = [*prefix, "gpuslot", "run", "--detach", "--gpu=all", "--output=/dev/null", "sh", "-c"]
    return [world.run(*words, f"echo {number} >>{ran}", user=f"ci{number % 3 + 1}").stdout.strip() for number in range(count)]


def assert_all_ran_in_order(world, folder, jobs):
    world.gpuslot("wait", *jobs)
    assert (folder / "ran").read_text().split() == [str(number) for number in range(len(jobs))]
    assert world.events("--event=refused,lost") == []


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_the_queue_and_a_job_that_ends_meanwhile_wait_for_the_service(world, folder, number):
    holder = start(world, "--gpu=all")
    jobs = queue_up(world, folder, 20)
    world.service.send_signal(number)
    world.service.wait()
    print(3, file=holder.stdin, flush=True)
    newcomer = world.job("any", user="ci2")
    time.sleep(1)
    world.start_service()
    assert holder.wait() == 3 and world.events("--event=released")[0]["exit_code"] == 3
    assert_all_ran_in_order(world, folder, jobs)
    assert served(newcomer)


def test_what_a_killed_service_was_writing_is_removed(world):
    holder = world.job("slot0")
    assert served(holder)
    world.stop_service()
    [lease] = LEASES.iterdir()
    left = [lease.with_suffix(".json.new"), LEASES / f"{'a' * 32}.json.new", QUEUE / f"{'b' * 32}.json.new", LEASES.parent / "drained.json.0123abcd.tmp"]
    of_a_running_setup = LEASES.parent / "inventory.json.0123abcd.tmp"
    for path in [*left, of_a_running_setup]:
        path.write_text("{")
    os.utime(left[-1], (time.time() - 7200,) * 2)
    world.start_service()
    world.gpuslot("run", "--gpu=slot1", "true")
    assert [path for path in left if path.exists()] == [] and of_a_running_setup.exists()
    assert lease.exists() and world.states()[0] == "leased"


def test_a_waiting_container_keeps_its_place_through_a_restart(either):
    holder = either.running_job("all", user="ci2")
    podman = either.spawn(*either.podman_run("--rm", *devices("slot1"), IMAGE, "rocm-agents"), user="ci1")
    until(either.waiting)
    either.waiting_job("slot1", user="ci3")
    either.restart_service()
    holder.communicate()
    assert podman.communicate(timeout=60)[0].strip() == AGENT["slot1"]


def test_a_full_run_folder_empties_no_queue(world, folder):
    world.forget()
    os.mkdir("/run/gpuslot")
    world.mount("-t", "tmpfs", "-o", "size=2m,mode=755", "small", "/run/gpuslot")
    world.gpuslot("setup")
    world.start_service()
    holder = world.running_job("all")
    jobs = queue_up(world, folder, 6)
    # A second name keeps the space of the holder's file in use, once that is removed.
    os.link(next(LEASES.iterdir()), "/run/gpuslot/kept")
    world.run("sh", "-c", "cat /dev/zero >/run/gpuslot/filler", code=1)
    holder.communicate()
    until(lambda: "No space left" in SERVICE_LOG.read_text(), "a grant to fail")
    assert len(world.waiting()) == len(jobs)
    os.unlink("/run/gpuslot/filler")
    assert_all_ran_in_order(world, folder, jobs)


def test_a_user_who_cannot_fork_for_a_moment_keeps_their_place(world, folder):
    holder = world.running_job("all", user="ci2")
    [job] = queue_up(world, folder, 1)
    [pid] = [waiter["pid"] for waiter in world.waiting()]
    world.run("prlimit", f"--pid={pid}", "--nproc=1:", user="ci1")
    holder.communicate()
    world.gpuslot("run", "--gpu=all", "true", user="ci3")
    assert [waiter["pid"] for waiter in world.waiting()] == [pid]
    world.run("prlimit", f"--pid={pid}", "--nproc=1000:", user="ci1")
    assert_all_ran_in_order(world, folder, [job])


def test_a_waiter_goes_by_the_configuration_of_the_time_when_it_is_served(world):
    world.open_nodes_to_all()
    world.configure("jobs: {isolation: none}")
    holder = world.running_job("all", user="ci2")
    waiter = world.waiting_job("slot0")
    world.configure("unleased: deny")
    holder.communicate()
    assert served(waiter) == "slot0" and world.slot("slot0")["holders"][0]["isolation"] == "fenced"


def test_a_restart_during_the_probe_skips_no_verdict(world, folder):
    probes = Probes(world, folder)
    job = start(world, "--gpu=slot0", "--fault-code=42")
    waiter = world.waiting_job("slot0", user="ci2")
    card_state("slot0", "dead").touch()
    probes.hold.touch()
    before = len(probes.slots())
    print(1, file=job.stdin, flush=True)
    until(lambda: len(probes.slots()) > before, "the probe")
    world.restart_service()
    probes.hold.unlink()
    assert job.wait() == 42 and world.states()[0] == "unhealthy" and waiter.poll() is None
    assert world.events("--event=leased", "--user=ci2") == []


@pytest.mark.parametrize("service", ["running", "down"])
def test_a_job_whose_whole_cgroup_is_killed_gets_its_verdict(world, folder, service):
    Probes(world, folder)
    job = start(world, "--gpu=slot0")
    world.waiting_job("slot0", user="ci2")
    card_state("slot0", "dead").touch()
    if service == "down":
        world.stop_service()
    (cgroup_of(job.pid) / "cgroup.kill").write_text("1")
    assert finish(job, 0)[0] == -signal.SIGKILL
    if service == "down":
        world.start_service()
    until(lambda: not world.slot("slot0")["holders"])
    assert world.states()[0] == "unhealthy" and world.events("--event=leased", "--user=ci2") == []


def test_no_worker_outlives_the_service(world, folder):
    """Not even one that has read a container's exit code with its user's rights."""
    probes = Probes(world, folder)
    before = len(probes.slots())
    probes.hold.touch()
    world.container("slot0", "false", code=1)
    until(lambda: len(probes.slots()) > before, "the probe")
    world.stop_service()
    until(lambda: not processes_with("comm", b"gpuslot-worker\n"), "the workers to end", seconds=10)
