"""Prints gpuslot's costs as multiples of the start of /bin/true in the same run. It runs in the lab."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "e2e"))
from world import HOOK, IMAGE, SPEC, World, devices, until  # noqa: E402

STOPWATCH = shutil.copy(f"{os.environ['GPUSLOT_BUILD']}/tests/stopwatch", "/usr/local/bin")
TIMES = Path("/run/lock/times")


def report(work, ratio, target, more=""):
    print(f"{work:<62}{ratio:6.1f} x   target {target} x   {more}".rstrip(), flush=True)


def timed(action, rounds):
    """Returns the median seconds of /bin/true and of the work, and the work's peak MiB."""
    TIMES.unlink(missing_ok=True)
    for _ in range(rounds):
        action()
    baseline, work, kib = zip(*(map(float, line.split()) for line in TIMES.read_text().splitlines()))
    return median(baseline), median(work), max(kib) / 1024


def prestart(world, request, user, runtime):
    """The hook inside real container starts, by way of a spec that puts the stopwatch in front of it."""
    world.gpuslot("setup")
    spec = json.loads(SPEC.read_text())
    wrapper = world.write("/usr/local/bench/gpuslot-hook", f'#!/bin/sh\n[ $1 = prestart ] || exec {HOOK} "$@"\nexec {STOPWATCH} {TIMES} {HOOK} "$@"\n', 0o755)
    for device in spec["devices"]:
        device["containerEdits"]["hooks"][0]["path"] = str(wrapper)
    SPEC.write_text(json.dumps(spec))
    words = world.podman_run("--rm", *devices(request), IMAGE, "true", runtime=runtime)
    baseline, work, mib = timed(lambda: world.run(*words, user=user), 25)
    label = f"prestart, {'rootful' if user == 'root' else 'rootless'} {runtime}, {'after' if world.precreate else 'without'} precreate"
    report(label, work / baseline, 5, f"{mib:.1f} MiB, target 8")


def command(label, target, *words, **options):
    baseline, work, _ = timed(lambda: subprocess.run([STOPWATCH, TIMES, *words], check=True, stdout=subprocess.DEVNULL, **options), 100)
    report(label, work / baseline, target)
    return baseline


def queue(world, baseline, requests, count=100):
    """All wait for the one slot that is left. Each runs /bin/true, so the figure includes the start of a process."""
    world.fresh("eight-instinct")
    world.running_job(*(f"slot{number}" for number in range(1, 8)))
    holder = world.running_job("slot0")
    waiters = [subprocess.Popen(["gpuslot", "run", "--gpu", requests[turn % len(requests)], "/bin/true"]) for turn in range(count)]
    until(lambda: len(world.waiting()) == count)
    time.sleep(1)

    def cpu_ns():
        return sum(int(Path(f"/proc/{waiter.pid}/schedstat").read_text().split()[0]) for waiter in waiters)

    before = cpu_ns()
    time.sleep(5)
    idle = cpu_ns() - before
    holder.stdin.close()
    assert [waiter.wait() for waiter in waiters] == [0] * count
    times = [event["unix_time"] for event in world.events("--event=leased")][-count:]
    report(f"a freed GPU to the next of {count} waiters, different requests: {len(requests)}", (times[20] - times[0]) / 20 / baseline, 10,
           f"CPU while waiting 5 s: {idle} ns")


def main():
    subprocess.run(["give-image", "probe", "root", "ci1"], check=True)
    world = World()
    world.fresh("eight-instinct")
    for world.precreate in (True, False):
        prestart(world, "any", "ci1", "crun")
        prestart(world, "any", "root", "runc")
    world.fresh("eight-instinct")
    command("precreate, for a container with no GPU", 2.5, HOOK, "precreate", input=json.dumps({"a": "x" * 12000}).encode())
    baseline = command("gpuslot run -- /bin/true", 8, "/usr/local/bin/gpuslot", "run", "--", "/bin/true")
    queue(world, baseline, ["any"])
    queue(world, baseline, ["any", "slot0", "gfx90a", "11:00.0"])
    print(f"/bin/true starts in {baseline * 1000:.2f} ms")
    world.close()


main()
