"""What the start of a job or a container costs."""

import json
import os
import signal
import subprocess
import time
from statistics import median

import cluster
from cards import simulate
from processes import until
from timing import GPUSLOT, STOPWATCH, TIMES, command, host_with, missed, report, time_command, timed
from world import HOOK, IMAGE, QUEUE, SPEC, devices


def time_prestart(world, user, runtime):
    """The hook inside real container starts, by way of a spec that puts the stopwatch in front of it."""
    world.gpuslot("setup")
    spec = json.loads(SPEC.read_text())
    wrapper = world.write("/usr/local/bench/gpuslot-hook", f'#!/bin/sh\n[ $1 = prestart ] || exec {HOOK} "$@"\nexec {STOPWATCH} {TIMES} {HOOK} "$@"\n', 0o755)
    for device in spec["devices"]:
        device["containerEdits"]["hooks"][0]["path"] = str(wrapper)
    SPEC.write_text(json.dumps(spec))
    words = world.podman_run("--rm", *devices("any"), IMAGE, "true", runtime=runtime)
    return timed(lambda: world.run(*words, user=user), 25)


def prestart(world, user, runtime):
    baseline, work, mib = time_prestart(world, user, runtime)
    label = f"prestart, {'rootful' if user == 'root' else 'rootless'} {runtime}, {'after' if world.precreate else 'without'} precreate"
    report(label, work / baseline, 4, f"{mib:.1f} MiB, target 8")
    if mib > 8:
        missed.append(f"{label}: memory")


def busy_host(world):
    """Eight idle cards with 285 MiB in use, 2,000 idle processes with 50 descriptors each, and as many records in the kernel's log."""
    world.fresh("eight-instinct")
    for number in range(2000):
        simulate.kernel_says(f"usb 1-{number}: new high-speed USB device")
    script = 'for fd in {10..56}; do eval "exec $fd</dev/null"; done; for i in {1..2000}; do sleep 3600 & done; echo; wait'
    idlers = world.spawn("bash", "-c", script, user="ci1")
    idlers.stdout.readline()
    world.gpuslot("setup")
    return idlers


def beside_others(world):
    """What a fence and a long history cost, and what the other ways of getting a GPU do."""
    script = f"for i in $(seq 100); do {STOPWATCH} {TIMES} {GPUSLOT} run $0 -- /bin/true; done"
    undelegated = ["setpriv", "--reuid=ci1", "--regid=ci1", "--init-groups"]
    for flag, who, target, prefix in (("", "a user", 5.5, []), ("--no-fence", "a user", 5.5, []), ("", "a user with no delegated cgroup", None, undelegated)):
        baseline, work, _ = timed(lambda: world.run(*prefix, "sh", "-ec", script, flag, user="root" if prefix else "ci1"), 1)
        report(f"gpuslot run {flag and flag + ' '}-- /bin/true, as {who}", work / baseline, target)
    # Moving a process to another cgroup takes the kernel a grace period, unless one has just been moved.
    baseline, work, _ = timed(lambda: world.run(*undelegated, "sh", "-ec", script.replace("; do ", "; do sleep 0.1; "), ""), 1)
    report("the same, each after a pause", work / baseline, None)
    baseline, work, _ = timed(lambda: world.run("sh", "-c", script.replace("-- /bin/true", "-- /bin/false"), "", user="ci1", code=None), 1)
    report("gpuslot run -- /bin/false, as a user, with its probe", work / baseline, None)
    command("flock FILE /bin/true", None, "/usr/bin/flock", "/run/lock/gpu", "/bin/true")
    cluster.write_configuration(world)
    cluster.start(world)
    command("srun --gres=gpu:1 /bin/true", None, "/usr/bin/srun", "--gres=gpu:1", "/bin/true", rounds=20)
    cluster.drain(world)
    for daemon in world.processes[-3:]:
        daemon.kill()
    now = int(time.time() * 1000)
    with open("/var/lib/gpuslot/jobs.tsv", "a") as ledger:
        ledger.writelines(f"\nj\t{now}\t600000\t2000\t1\t0\t{job:012x}\tuser{job % 20}\tslot{job % 8}\tpackage{job % 2000}\t" for job in range(100_000))
    command("gpuslot report, 100,000 jobs", 1000, GPUSLOT, "report", "--by=name", rounds=10)
    command("gpuslot run -- /bin/true, with that history", 5.5, GPUSLOT, "run", "--", "/bin/true")


def crowd(world):
    """They start behind a holder of every GPU, so that all are in the queue at once, and then again with none."""
    for gate in (world.running_job("all"), None):
        start = time.monotonic()
        jobs = world.spawn("sh", "-c", "for i in $(seq 1000); do gpuslot run echo served & done; wait", user="ci1")
        if gate:
            until(lambda: len(list(QUEUE.glob("*.json"))) == 1000)
            gate.communicate()
        served = jobs.communicate()[0].count("served")
        print(f"1,000 jobs at once, {'all queued first' if gate else 'on idle GPUs'}: {served} served in {time.monotonic() - start:.1f} s", flush=True)
        if served != 1000:
            missed.append("1,000 jobs at once")


def starts(world):
    idlers = busy_host(world)
    for world.precreate in (True, False):
        prestart(world, "ci1", "crun")
        prestart(world, "root", "runc")
    world.gpuslot("setup")
    command("precreate, for a container with no GPU", 2.5, HOOK, "precreate", input=json.dumps({"a": "x" * 12000}).encode())
    command("gpuslot run -- /bin/true, as root", 5.5, GPUSLOT, "run", "--", "/bin/true")
    beside_others(world)
    crowd(world)
    os.killpg(idlers.pid, signal.SIGKILL)


def podman(world, host, label, target):
    """Starts with `any`, in turn with starts that are handed the same nodes on a host without gpuslot's spec and hook."""
    world.fresh(host)
    nodes = json.loads(world.gpuslot("run", "gpuslot", "env", "--json").stdout)["nodes"]
    spec = json.loads(SPEC.read_text())
    ways = {"any": (spec, ["run", *devices("any")]),
            "by hand": (None, ["--hooks-dir=/nonexistent", "run", *(f"--device={node}" for node in nodes)])}
    times = {way: [] for way in ways}
    for way in [*ways, *reversed(ways)] * 60:
        installed, words = ways[way]
        SPEC.unlink(missing_ok=True)
        if installed:
            SPEC.write_text(json.dumps(installed, separators=(",", ":")))
        TIMES.unlink(missing_ok=True)
        world.run(STOPWATCH, TIMES, "/usr/bin/podman", "--runtime=crun", *words, "--rm", IMAGE, "true", user="ci1")
        times[way].append(float(TIMES.read_text().split()[1]))
    ours, theirs = map(median, times.values())
    report(f"podman run with any, against the nodes by hand, {label}", ours / theirs, target, f"{ours * 1000:.0f} ms, {theirs * 1000:.0f} ms")


def containers(world):
    podman(world, "eight-instinct", "8 GPUs", 1.15)
    podman(world, "partitioned", "63 partitions", 1.20)
    command("cdi generate, 63 partitions", 25, GPUSLOT, "cdi", "generate")


def guard(world):
    """What `unleased: deny` costs those who want no GPU, on 63 partitions. The two settings take turns."""
    world.fresh("partitioned")
    plain = world.write("/dev/plain", "")
    opens, starts = {"allow": [], "deny": []}, {"allow": [], "deny": []}
    for mode in ["allow", "deny", "deny", "allow"] * 4:
        world.configure(f"unleased: {mode}")
        opens[mode].append(float(subprocess.check_output([f"{os.environ['GPUSLOT_BUILD']}/tests/open-timer", plain])))
        starts[mode].append(timed(lambda: world.run(STOPWATCH, TIMES, "/usr/bin/podman", "--runtime=crun", "run", "--rm", IMAGE, "true", user="ci1"), 9)[1])
    report("opening /dev/null under the guard, against none", median(opens["deny"]) / median(opens["allow"]), 1.1)
    report("podman run with no GPU under the guard, against none", median(starts["deny"]) / median(starts["allow"]), 1.05)


def ten_times_the_slots(world):
    ratios = {}
    for count in (10, 100):
        world.fresh(host_with(count))
        for work, (baseline, seconds, _) in {"run": time_command(GPUSLOT, "run", "/bin/true"), "cdi generate": time_command(GPUSLOT, "cdi", "generate"),
                                            "prestart": time_prestart(world, "ci1", "crun")}.items():
            ratios.setdefault(work, []).append(seconds / baseline)
        world.gpuslot("setup")
        ratios.setdefault("the spec's size", []).append(SPEC.stat().st_size)
    for work, (few, many) in ratios.items():
        report(f"{work} on 100 slots, against 10", many / few, 10)
