"""Prints gpuslot's costs as multiples of the start of /bin/true in the same run, and exits with 1 if one misses its target.

usage: bench.py [PART...], of those in PARTS
"""

import contextlib
import json
import mmap
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from statistics import mean, median

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "e2e"))
import cluster  # noqa: E402
from cards import simulate  # noqa: E402
from processes import processes_with, until  # noqa: E402
from world import HOOK, IMAGE, QUEUE, SPEC, World, devices  # noqa: E402

STOPWATCH = shutil.copy(f"{os.environ['GPUSLOT_BUILD']}/tests/stopwatch", "/usr/local/bin")
GPUSLOT = "/usr/local/bin/gpuslot"
TIMES = Path("/run/lock/times")


missed = []


def report(work, ratio, target, more=""):
    if target and round(ratio, 2) > target:
        missed.append(work)
    print(f"{work:<66}{ratio:6.2f} x   {f'target {target} x' if target else ''}   {more}".rstrip(), flush=True)


def timed(action, rounds):
    """Returns the median seconds of /bin/true and of the work, and the work's peak MiB."""
    TIMES.unlink(missing_ok=True)
    for _ in range(rounds):
        action()
    baseline, work, kib = zip(*(map(float, line.split()) for line in TIMES.read_text().splitlines()))
    return median(baseline), median(work), max(kib) / 1024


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


def time_command(*words, rounds=100, **options):
    return timed(lambda: subprocess.run([STOPWATCH, TIMES, *words], check=True, stdout=subprocess.DEVNULL, **options), rounds)


def command(label, target, *words, **options):
    baseline, work, _ = time_command(*words, **options)
    report(label, work / baseline, target)
    return baseline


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
        world.fresh({"gpus": [{"pci": f"0000:{number + 1:02x}:00.0", "driver": "amdgpu", "device": "740f", "gfx": 90010, "render": 128 + number,
                               "card": number, "unique_id": f"{number + 1:x}", "hive": 1 + number // 5} for number in range(count)]})
        for work, (baseline, seconds, _) in {"run": time_command(GPUSLOT, "run", "/bin/true"), "cdi generate": time_command(GPUSLOT, "cdi", "generate"),
                                            "prestart": time_prestart(world, "ci1", "crun")}.items():
            ratios.setdefault(work, []).append(seconds / baseline)
        world.gpuslot("setup")
        ratios.setdefault("the spec's size", []).append(SPEC.stat().st_size)
    for work, (few, many) in ratios.items():
        report(f"{work} on 100 slots, against 10", many / few, 10)


def cpu_time_of(pids):
    return sum(int(task.read_text().split()[0]) for pid in pids for task in Path(f"/proc/{pid}/task").glob("*/schedstat"))


def queue(world, requests, count):
    """All wait for the one slot that is left. Each runs /bin/true, so the figure includes the start of a process.

    Returns the mean time from one lease to the next, as a multiple of that of /bin/true just after it, and the CPU time that they took while they waited.
    """
    world.fresh("eight-instinct")
    others = world.running_job(*(f"slot{number}" for number in range(1, 8)))
    holder = world.running_job("slot0")
    waiters = [subprocess.Popen(["gpuslot", "run", "--gpu", requests[turn % len(requests)], "/bin/true"]) for turn in range(count)]
    until(lambda: len(world.waiting()) == count)
    time.sleep(1)
    pids = [waiter.pid for waiter in waiters]
    before = cpu_time_of(pids)
    time.sleep(5)
    idle = cpu_time_of(pids) - before
    holder.stdin.close()
    assert [waiter.wait() for waiter in waiters] == [0] * count
    others.communicate()
    times = [event["unix_time"] for event in world.events("--event=leased")][-count:]
    return (times[-1] - times[0]) / (count - 1) / time_command("/bin/true")[0], idle


def waiters(world):
    handoffs = {}
    for count, requests in ((100, ["any"]), (100, ["any", "slot0", "gfx90a", "11:00.0"]), (10, ["any"])):
        ratios, idles = zip(*(queue(world, requests, count) for _ in range(3)))
        ratio, idle = handoffs[count, len(requests)] = median(ratios), max(idles)
        report(f"a freed GPU to the next of {count} waiters, different requests: {len(requests)}", ratio, 4, f"CPU while waiting 5 s: {idle} ns")
        if idle:
            missed.append("no CPU while waiting")
    report("that among 100 waiters, against 10", handoffs[100, 1][0] / handoffs[10, 1][0], 10)


def backfill(world):
    """1,000 waiters with different limits stand behind one for every GPU. None fits the gap, and the timed job does."""
    world.fresh("eight-instinct")
    world.running_job("slot0", flags=["--time-limit=2h"])
    world.waiting_job("all")
    world.run("sh", "-ec", "for i in $(seq 1200 -1 201); do gpuslot run --detach --output /dev/null --time-limit ${i}m true; done", user="ci1")
    command("gpuslot run -- /bin/true, into a gap before 1,000 waiters", None, GPUSLOT, "run", "--time-limit=1m", "--", "/bin/true")
    command("gpuslot status, with those waiters", None, GPUSLOT, "status", rounds=10)
    before = len(world.events("--event=leased"))
    world.gpuslot("drain", "--wait=0", code=75)
    short = [subprocess.Popen(["gpuslot", "run", "--gpu=slot1", "--time-limit=1m", "/bin/true"]) for _ in range(100)]
    until(lambda: len(list(QUEUE.glob("*.json"))) == 1101)
    world.gpuslot("resume")
    assert [job.wait() for job in short] == [0] * 100
    times = [event["unix_time"] for event in world.events("--event=leased")][before:]
    report("a freed GPU to the next that fits a gap, behind 1,000 waiters", (times[-1] - times[0]) / 99 / time_command("/bin/true")[0], 4)
    world.gpuslot("cancel", "--all")
    subprocess.run([f"{os.environ['GPUSLOT_BUILD']}/tests/week"], check=True)


def records(world):
    """One user has 100,000 jobs, with a command for each."""
    world.fresh("eight-instinct")
    world.gpuslot("run", "true")
    now = int(time.time() * 1000)
    with open("/var/lib/gpuslot/jobs.tsv", "a") as ledger, open(f"{os.environ['XDG_STATE_HOME']}/gpuslot/commands", "a") as commands:
        for job in range(100_000):
            ledger.write(f"\nj\t{now}\t600000\t2000\t1\t{int(job % 1000 == 0)}\t{job:012x}\troot\tslot{job % 8}\tpython3\t")
            commands.write(f'\n{job:012x} {{"command":"python3 train.py --seed {job}","directory":"/srv/work","time":{now}}}')
    _, for_report, _ = time_command(GPUSLOT, "report", rounds=20)
    for flags, target in (([], 1), (["--failed"], 1), (["--json"], None)):
        report(f"gpuslot jobs {' '.join(flags)} over 100,000 records, against report",
               time_command(GPUSLOT, "jobs", *flags, rounds=20 if target else 2, stderr=subprocess.DEVNULL)[1] / for_report, target)


def submit(world, count):
    return world.run("sh", "-ec", f"for i in $(seq {count}); do gpuslot run --detach --output /dev/null true; done", user="ci1").stdout.split()


def detached(world, count, while_they_wait=lambda: None):
    """Returns the seconds from the first command to the last job's end."""
    world.fresh("eight-instinct")
    gate = world.running_job("all")
    start = time.monotonic()
    ids = submit(world, count)
    seconds = time.monotonic() - start
    while_they_wait()
    start = time.monotonic()
    gate.stdin.close()
    world.gpuslot("wait", *ids)
    return seconds + time.monotonic() - start


def private_kib(pid):
    return sum(map(int, re.findall(r"Private_\w+: +(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text())))


def cost_of_waiting(world):
    pids = [each["pid"] for each in world.waiting()]
    time.sleep(1)
    before = cpu_time_of(pids)
    time.sleep(2)
    idle = cpu_time_of(pids) - before
    kib = max(map(private_kib, pids))
    print(f"a waiting detached job: {kib} KiB of private memory, target 1024; CPU of {len(pids):,} in 2 s: {idle} ns", flush=True)
    if kib > 1024 or idle:
        missed.append("a waiting detached job")


def warm_memory(size=2 << 30):
    """A virtual machine may get its memory from its host only on first use, and hand large free blocks back. Only the long queue would pay for that.
    So this uses the memory once, and frees all but a page in every 64, which the caller keeps."""
    memory = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
    memory.madvise(mmap.MADV_NOHUGEPAGE)
    memory.madvise(mmap.MADV_DONTFORK)
    memory[::mmap.PAGESIZE] = b"." * (size // mmap.PAGESIZE)
    for start in range(0, size, 64 * mmap.PAGESIZE):
        memory.madvise(mmap.MADV_DONTNEED, start, 63 * mmap.PAGESIZE)
    return memory


@contextlib.contextmanager
def frozen_jobs(world, count):
    """Their processes and cgroups stay, but they are in no queue once the host is set up afresh."""
    world.fresh("eight-instinct")
    gate = world.running_job("all")
    submit(world, count)
    cgroup = Path("/sys/fs/cgroup" + Path(f"/proc/{world.waiting()[0]['pid']}/cgroup").read_text().rpartition("0::")[2].strip())
    (cgroup / "cgroup.freeze").write_text("1")
    until(lambda: "frozen 1" in (cgroup / "cgroup.events").read_text())
    gate.communicate()
    yield
    (cgroup / "cgroup.kill").write_text("1")
    until(lambda: "populated 0" in (cgroup / "cgroup.events").read_text())
    for found, _, _ in os.walk(cgroup, topdown=False):
        os.rmdir(found)


def detached_jobs(world):
    """The kernel is slower with more processes, whatever they are. So the target is for hosts that have as many on average.
    The machine's speed drifts, so each long queue is compared with the short ones just before and after it."""
    few, few_among_many, many = [], [], []

    def short_queues():
        few.append(mean(detached(world, 100) for _ in range(2)))
        with frozen_jobs(world, (1000 - 100) // 2):
            few_among_many.append(mean(detached(world, 100) for _ in range(4)))

    with warm_memory():
        detached(world, 1000, lambda: cost_of_waiting(world))
        short_queues()
        for _ in range(9):
            many.append(detached(world, 1000))
            short_queues()
    for label, short, target in (("1,000 detached jobs, against 100", few, None), ("the same, with as many processes on the host", few_among_many, 11)):
        ratios = [seconds / mean(short[turn:turn + 2]) for turn, seconds in enumerate(many)]
        report(label, median(ratios), target, f"from {min(ratios):.1f} to {max(ratios):.1f}; {median(many):.1f} s")


def service_processes():
    return [pid for name in (b"gpuslot-service\n", b"gpuslot-worker\n", b"gpuslot-log\n") for pid in processes_with("comm", name)]


def cpu_ticks_of(pid):
    """With that of the children that it has waited for."""
    return sum(map(int, Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()[11:15]))


def service(world):
    world.fresh("eight-instinct")

    def start_it():
        world.stop_service()
        subprocess.run([STOPWATCH, TIMES, GPUSLOT, "run", "/bin/true"], check=True)

    baseline, work, _ = timed(start_it, 30)
    report("gpuslot run -- /bin/true, as root, when it has to start the service", work / baseline, None)

    world.fresh("eight-instinct")
    world.open_nodes_to_all()
    script = ("import mmap, os, sys; os.open(os.environ['GPUSLOT_RENDER'], os.O_PATH); maps = [mmap.mmap(-1, 4096) for _ in range(3000)]\n"
              "any(os.fork() == 0 for _ in range(9)) or print(flush=True); sys.stdin.read()")
    holders = [world.spawn("gpuslot", "run", "python3", "-c", script, user="ci1") for _ in range(8)]
    for holder in holders:
        holder.stdout.readline()
    time.sleep(6)
    before, start = sum(map(cpu_ticks_of, service_processes())), time.monotonic()
    time.sleep(60)
    percent = 100 * (sum(map(cpu_ticks_of, service_processes())) - before) / os.sysconf("SC_CLK_TCK") / (time.monotonic() - start)
    print(f"watching 8 jobs of 10 processes with 3,000 mappings each: {percent:.2f}% of a core, target 1%", flush=True)
    ids = submit(world, 1000)
    mib = sum(map(private_kib, service_processes())) / 1024
    print(f"the service and its helpers, with 8 holders and 1,000 waiters: {mib:.1f} MiB of private memory, target 16", flush=True)
    missed.extend(["watching"] * (percent > 1) + ["the service's memory"] * (mib > 16))
    for holder in holders:
        holder.stdin.close()
    world.gpuslot("wait", *ids)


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


def containers(world):
    podman(world, "eight-instinct", "8 GPUs", 1.15)
    podman(world, "partitioned", "63 partitions", 1.20)
    command("cdi generate, 63 partitions", 25, GPUSLOT, "cdi", "generate")


PARTS = {part.__name__: part for part in (starts, containers, guard, ten_times_the_slots, waiters, backfill, records, service, detached_jobs)}


def main():
    subprocess.run(["give-image", "probe", "root", "ci1"], check=True)
    world = World()
    for name in sys.argv[1:] or PARTS:
        PARTS[name](world)
    print(f"/bin/true starts in {time_command('/bin/true')[0] * 1000:.2f} ms")
    world.close()
    sys.exit("missed: " + "; ".join(missed) if missed else 0)


if __name__ == "__main__":
    main()
