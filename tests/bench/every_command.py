"""Times each command on a small host, and on one with ten times the GPUs, holders, waiters and history."""

import json
import os
import subprocess
import time
from statistics import median

import cluster
from processes import until
from timing import GPUSLOT, STOPWATCH, TIMES, host_with, report, time_command
from world import HISTORY, STANDIN

# Each line is timed after the shell commands before it, if it has any. $holder and $waiter are jobs' ids, and $pid is a process.
COMMANDS = """
run true
run --gpus 2 true
run --vram 1G true
run --detach --output /dev/null true
status
status --json
list
list --json
jobs
jobs --json
jobs $holder
id=$(gpuslot run --detach --output /dev/null true); gpuslot wait $id; retry $id
id=$(gpuslot run --detach --output /dev/null true); gpuslot wait $id; wait $id
wait --gpu any
change $waiter --time-limit 3h
id=$(gpuslot run --gpu slot0 --detach --output /dev/null true); cancel $id
log
log --last 10
log --job $holder
report
help run
complete live-ids
doctor
setup --check
setup
check $free
check
verify $free
offline $free
online $free
drain $free
resume $free
snapshot
cdi generate
cdi check
export slurm
export htcondor
sync slurm
metrics
gpuslot release --pid $pid 2>/dev/null || true; acquire --pid $pid
verdict --pid $pid --exit-code 0
gpuslot release --pid $pid 2>/dev/null || true; gpuslot acquire --pid $pid; release --pid $pid
export GPUSLOT_JOB=$holder; env
export GPUSLOT_JOB=$holder; export ctest
""".strip().splitlines()
# In the lab, doctor finds fault with the cards that cannot be cleared, and with the lack of systemd.
MAY_FAIL = ["doctor"]


def add_history(world, jobs):
    """The ledger and the user's own records get this many jobs, and the log a fortieth of them."""
    world.gpuslot("run", "true")
    pair = until(lambda: len(events := world.events()) == 2 and events, "the job's end to be logged")
    now = int(time.time() * 1000)
    with open("/var/lib/gpuslot/jobs.tsv", "a") as ledger, open(f"{os.environ['XDG_STATE_HOME']}/gpuslot/commands", "a") as lines, HISTORY.open("a") as log:
        for job in range(jobs):
            ledger.write(f"\nj\t{now}\t600000\t2000\t1\t{int(job % 1000 == 0)}\t{job:012x}\troot\tslot{job % 8}\tpython3\t")
            lines.write(f'\n{job:012x} {{"command":"python3 train.py --seed {job}","directory":"/srv/work","time":{now}}}')
            if job % 40 == 0:
                log.writelines(json.dumps(event | {"id": f"{job:012x}{0:020}", "format": 1}, separators=(",", ":")) + "\n" for event in pair)


def time_all(world, scale):
    """Half of the GPUs are held, and as many jobs wait for the first."""
    world.fresh(host_with(8 * scale))
    world.open_nodes_to_all()
    world.prepare_verify()
    cluster.write_configuration(world)
    cluster.start(world)
    daemons = world.processes[-3:]
    add_history(world, 10_000 * scale)
    holders = [world.submit("/", f"--gpu=slot{number}", "--output=/dev/null", "sleep", "3600", user="root") for number in range(4 * scale)]
    waiters = [world.submit("/", "--gpu=slot0", "--output=/dev/null", "true", user="root") for _ in holders]
    until(lambda: world.states().count("leased") == len(holders))
    names = {"holder": holders[0], "waiter": waiters[-1], "free": f"slot{8 * scale - 1}", "pid": str(world.spawn("sleep", "3600").pid)}
    ratios = {}
    for line in COMMANDS:
        before, _, words = line.rpartition("; ")
        preload = f"/usr/bin/env LD_PRELOAD={STANDIN}" if words.startswith("verify") else ""
        TIMES.unlink(missing_ok=True)
        start = time.monotonic()
        for _ in range(15):
            result = subprocess.run(["sh", "-ec", f"{before or ':'}; {STOPWATCH} {TIMES} {preload} {GPUSLOT} {words}"], env=os.environ | names,
                                    stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
            assert result.returncode == 0 or words in MAY_FAIL, f"{line}: {result.stderr}"
            if time.monotonic() > start + 3:
                break
        baseline, work, _ = zip(*(map(float, each.split()) for each in TIMES.read_text().splitlines()))
        ratios[words] = median(work) / median(baseline)
    world.gpuslot("cancel", "--all")
    cluster.drain(world)
    for daemon in daemons:
        daemon.kill()
    while world.undo:
        world.undo.pop()()
    return ratios


def commands(world):
    small, large = time_all(world, 1), time_all(world, 10)
    for words in small:
        report(f"{words}: {small[words]:.1f} on the small host, {large[words]:.1f} on the large", large[words] / small[words], 12)


def records(world):
    """One user has 100,000 jobs, with a command for each."""
    world.fresh("eight-instinct")
    add_history(world, 100_000)
    _, for_report, _ = time_command(GPUSLOT, "report", rounds=20)
    for flags, target in (([], 1), (["--failed"], 1), (["--json"], None)):
        report(f"gpuslot jobs {' '.join(flags)} over 100,000 records, against report",
               time_command(GPUSLOT, "jobs", *flags, rounds=20 if target else 2, stderr=subprocess.DEVNULL)[1] / for_report, target)
