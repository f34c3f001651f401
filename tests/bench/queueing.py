"""What waiters, long queues and the service itself cost."""

import contextlib
import mmap
import os
import re
import subprocess
import time
from pathlib import Path
from statistics import mean, median

from processes import processes_with, until
from timing import GPUSLOT, STOPWATCH, TIMES, command, missed, report, time_command, timed
from world import QUEUE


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
