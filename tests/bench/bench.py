"""Prints gpuslot's costs as multiples of the start of /bin/true in the same run, and exits with 1 if one misses its target.

usage: bench.py [PART...], of those in PARTS
"""

import subprocess
import sys

from every_command import commands, records
from queueing import backfill, detached_jobs, service, waiters
from starting import containers, guard, starts, ten_times_the_slots
from timing import missed, time_command
from world import World

PARTS = {part.__name__: part for part in (commands, starts, containers, guard, ten_times_the_slots, waiters, backfill, records, service, detached_jobs)}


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
