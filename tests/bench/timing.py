"""What every part of the benchmark uses: the stopwatch, and the report of a figure against its target."""

import os
import shutil
import subprocess
from pathlib import Path
from statistics import median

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


def time_command(*words, rounds=100, **options):
    return timed(lambda: subprocess.run([STOPWATCH, TIMES, *words], check=True, stdout=subprocess.DEVNULL, **options), rounds)


def command(label, target, *words, **options):
    baseline, work, _ = time_command(*words, **options)
    report(label, work / baseline, target)
    return baseline


def host_with(count):
    return {"gpus": [{"pci": f"0000:{number + 1:02x}:00.0", "driver": "amdgpu", "device": "740f", "gfx": 90010, "render": 128 + number,
                      "card": number, "unique_id": f"{number + 1:x}", "hive": 1 + number // 5} for number in range(count)]}
