"""Long races with SIGKILL, SIGSTOP and an operator who gives no peace. Each holder takes an flock on its slot's name, so the kernel is the judge of sharing."""

import contextlib
import itertools
import os
import random
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from processes import parent_of, processes_with, until
from world import IMAGE, LEASES, QUEUE, devices

SECONDS = 60 * float(os.environ.get("FAULTS_MINUTES", "10"))
SEED = int(os.environ.get("FAULTS_SEED", "1"))
USERS = ("ci1", "ci2", "ci3", "root")


@pytest.fixture
def tally(world, folder):
    signal.alarm(int(SECONDS) + 1800)
    for name in ("held", "killed", "shared", "failed", *(f"slot{number}" for number in range(8))):
        world.write(folder / name, "", 0o666)
    return lambda name: (folder / name).stat().st_size


def check_nothing_is_stuck(world):
    until(lambda: set(world.states()) == {"free"}, "the last holders to end")
    assert world.waiting() == []
    world.gpuslot("run", "--gpu=all", "--wait=0", "true")
    assert [*LEASES.iterdir(), *QUEUE.iterdir()] == []


def disturb(world, dice):
    """One of the things that an operator or the hardware does to a busy host."""
    status = world.status()
    slot = dice.choice(status["slots"])
    driver = Path(f"/sys/bus/pci/devices/{slot['gpus'][0]}/driver")
    action = dice.randrange(4)
    if action == 0:
        world.gpuslot("cancel", dice.choice([slot["name"], *(waiter["id"] for waiter in status["waiting"][:1])]), code=None)
    elif action == 1:
        world.gpuslot("setup")
    elif action == 2:
        driver.rename(driver.with_name("unbound"))
        time.sleep(dice.random())
        driver.with_name("unbound").rename(driver)
    else:
        world.gpuslot("check", code=None)
    return status


def first_waiter_beside_a_free_gpu(status):
    first = next((waiter for waiter in status["waiting"] if not waiter["stopped"]), {})
    free = [slot["name"] for slot in status["slots"] if slot["state"] == "free"]
    return first["id"] if first.get("requests") == ["any"] and free else None


def race(world, folder, total=1 << 40, config="", part=0, meanwhile=lambda: None):
    """It ends after `total` leases, or when the time is up."""
    world.fresh("eight-instinct")
    world.configure(config)
    racer = shutil.copy(f"{os.environ['GPUSLOT_BUILD']}/tests/racer", folder)
    racers = [world.spawn(racer, "race", folder, seed, total, user=USERS[seed % 4], stderr=None) for seed in range(64 * part, 64 * (part + 1))]
    dice, first_seen, end = random.Random(part), {}, time.monotonic() + SECONDS
    while None in [each.poll() for each in racers]:
        if time.monotonic() > end:
            (folder / "stop").touch()
        if waiter := first_waiter_beside_a_free_gpu(disturb(world, dice)):
            assert time.monotonic() - first_seen.setdefault(waiter, time.monotonic()) < 5, "a free GPU stands idle beside a waiter"
        meanwhile()
        time.sleep(0.2)
    assert [each.returncode for each in racers] == [0] * 64


def test_the_judge_sees_sharing_where_it_is_allowed(world, folder, tally):
    race(world, folder, 1000, "defaults: {shares: 8}")
    assert tally("shared") > 0


def test_jobs(world, folder, tally):
    start = time.monotonic()
    race(world, folder, part=2 * SEED)
    print(f"\n{tally('held')} leases, {tally('killed')} killed, {tally('shared')} shared, {tally('failed')} failed, "
          f"{time.monotonic() - start:.0f} s")
    check_nothing_is_stuck(world)
    assert (tally("shared"), tally("failed")) == (0, 0) and tally("held") > 10 * SECONDS and tally("killed") > tally("held") / 20


def test_jobs_while_the_service_is_killed(world, folder, tally):
    """No request fails, and each lease that the log has also has its end there."""
    dice, kills = random.Random(SEED), []
    unended = set()

    def read_log():
        events = world.events("--event=leased,released,lost")
        unended.update(event["id"] for event in events if event["event"] == "leased")
        unended.difference_update(event["id"] for event in events if event["event"] != "leased")

    def kill_now_and_then():
        if not kills or time.monotonic() > kills[-1] + dice.uniform(1, 6):
            world.stop_service()
            time.sleep(dice.choice([0, 0, 0.1, 1]))
            world.start_service()
            kills.append(time.monotonic())
            read_log()

    race(world, folder, part=2 * SEED + 1, meanwhile=kill_now_and_then)
    print(f"\n{tally('held')} leases, {tally('killed')} killed, {len(kills)} kills of the service, {tally('shared')} shared, {tally('failed')} failed")
    check_nothing_is_stuck(world)
    read_log()
    assert (tally("shared"), tally("failed"), unended) == (0, 0, set()) and len(kills) > SECONDS / 10


def descriptors_of(service):
    """How many it has open, but for what it may keep: a socket and a pidfd for each of two idle workers, and a few fences' programs."""
    workers = [pid for pid in processes_with("comm", b"gpuslot-worker\n") if parent_of(pid) == service.pid]
    targets = [os.path.realpath(link) for link in Path(f"/proc/{service.pid}/fd").iterdir()]
    programs = [target for target in targets if target.endswith("bpf-prog")]
    return len(targets) - 2 * min(len(workers), 2) - min(len(programs), 8)


def mounts_of_all(world):
    """Those of the host and of each user's podman."""
    mounts = [world.run(*([] if user == "root" else ["podman", "unshare"]), "cat", "/proc/self/mountinfo", user=user).stdout for user in USERS]
    return [sorted(line.split()[4] for line in text.splitlines() if not line.split()[4].endswith("/overlay")) for text in mounts]


def test_containers(world, folder, tally):
    start = time.monotonic()
    shutil.copy("/usr/bin/flock", folder)
    script = """exec 9</tally/$GPUSLOT_SLOT; /tally/flock -n 9 || echo >>/tally/shared
        [ "$(ls /dev/dri | grep render)" = ${GPUSLOT_RENDER##*/} ] || echo >>/tally/failed
        echo >>/tally/held; echo $(ls /proc/self/fd); read end"""

    def one(number):
        user, dice = USERS[number % 4], random.Random(SEED << 32 | number)
        hooks = ["--hooks-dir=/nonexistent"] if dice.random() < 0.5 else []
        runtime = "runc" if user == "root" else dice.choice(["crun", "runc"])
        pids = folder / f"{number}.pid"
        podman = world.spawn("podman", f"--runtime={runtime}", *hooks, "run", "-i", "--rm", f"--pidfile={pids}", f"--volume={folder}:/tally",
                             *devices("any"), IMAGE, "sh", "-c", f". /etc/profile; {script}", user=user)
        descriptors = podman.stdout.readline().strip()
        assert descriptors, podman.communicate()
        if dice.random() < 0.2:
            pid = int(until(lambda: pids.exists() and pids.read_text()))
            for victim in [parent_of(pid), pid] if dice.random() < 0.5 else [pid]:  # without conmon there is no poststop
                with contextlib.suppress(ProcessLookupError):  # the container may end with its conmon
                    os.kill(victim, signal.SIGKILL)
            (folder / "killed").open("a").write(".")
        podman.communicate("\n")
        world.processes.remove(podman)
        return descriptors

    def one_after_another(first):
        return [one(number) for number in itertools.takewhile(lambda _: time.monotonic() < start + SECONDS, itertools.count(first, 4))]

    for user in USERS:
        world.container("any", "true", user=user)
    check_nothing_is_stuck(world)
    mounts, open_before = mounts_of_all(world), descriptors_of(world.service)
    # One at a time for each user, since a container that waits blocks its owner's other podman commands.
    with ThreadPoolExecutor(4) as pool:
        seen = [descriptors for each in pool.map(one_after_another, range(4)) for descriptors in each]
    print(f"\n{tally('held')} containers, {tally('killed')} killed, {tally('shared')} shared, {tally('failed')} with a wrong GPU, "
          f"{time.monotonic() - start:.0f} s")
    assert (tally("held"), tally("shared"), tally("failed")) == (len(seen), 0, 0) and len(seen) > SECONDS / 5
    assert set(seen) == {"0 1 2 3 9"}, "3 is the folder that ls reads, and 9 the flock"
    check_nothing_is_stuck(world)
    for user in USERS:
        world.run("podman", "rm", "--all", "--force", "--time=0", user=user, code=None)
    assert mounts_of_all(world) == mounts
    until(lambda: descriptors_of(world.service) <= open_before, "the service to close what it has opened")
