"""Looking at the lab's processes, and waiting for them."""

import contextlib
import os
import signal
import time
from pathlib import Path

earliest_start = 0


def ignore_earlier_processes():
    global earliest_start
    earliest_start = int(time.clock_gettime(time.CLOCK_BOOTTIME) * os.sysconf("SC_CLK_TCK"))


def until(condition, what="the condition", seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.02)
    return result


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def parent_of(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()[1])


def state_of(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]


def cgroup_of(pid):
    return Path("/sys/fs/cgroup" + Path(f"/proc/{pid}/cgroup").read_text().rpartition("0::")[2].strip())


def kill(*pids):
    for pid in pids:
        os.kill(pid, signal.SIGKILL)
    until(lambda: not any(map(is_running, pids)), "the processes to die")


def start_of(pid):
    """In clock ticks since boot."""
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()[19])


def processes_with(file, content):
    """Those that are running and have this content in that file of /proc/PID. What an earlier test has left does not count."""
    found = []
    for path in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            if (path / file).read_bytes() == content and is_running(path.name) and start_of(path.name) >= earliest_start:
                found.append(int(path.name))
    return found


def services():
    return processes_with("comm", b"gpuslot-service\n")


def identity(pid):
    return f"{pid} {os.stat('/proc/self/ns/pid').st_ino} {start_of(pid)} {os.stat('/proc/self/ns/time').st_ino} 0"
