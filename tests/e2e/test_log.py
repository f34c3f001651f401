"""The log's counters and leases through turnovers, full disks and kills."""

import fcntl
import json
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from processes import processes_with, until
from world import HISTORY, LEASES

OLD_HISTORY = HISTORY.with_name("history.old.jsonl")
LEASES_TOTAL = 'slot_leases_total{slot="slot0"}'


def fill_log():
    """Brings the log past the size at which it turns over, and returns how many leases that adds."""
    line = json.dumps({"format": 1, "event": "leased", "slots": ["slot0"], "message": "x" * 4000}) + "\n"
    copies = (2 << 20) // len(line) + 2
    with HISTORY.open("a") as history:
        history.write(line * copies)
    return copies


def job(world):
    world.gpuslot("run", "--gpu=slot0", "true", user="ci1")
    world.events("--last=1")  # which waits until the log is written


def test_the_log_is_bounded_survives_a_torn_line_and_keeps_its_totals(world):
    job(world)
    line = HISTORY.read_text().splitlines()[0] + "\n"
    copies = (2 << 20) // len(line) + 1
    for turn in range(1, 4):
        with HISTORY.open("a") as history:
            history.write(line * copies + line[:30])
        world.gpuslot("run", "--gpu=slot0", "true", user="ci1")
        assert world.metric('slot_leases_total{slot="slot0"}') == 1 + turn * (copies + 1)
    assert sum(path.stat().st_size for path in HISTORY.parent.glob("history*")) < 2.1 * (1 << 20)
    assert [event["event"] for event in world.events("--user=ci1", "-n2")] == ["leased", "released"]


@pytest.mark.parametrize("earlier_turnover", [False, True], ids=["first", "later"])
@pytest.mark.parametrize("fault", ["ftruncate:signal=KILL:when=1", "ftruncate:signal=KILL:when=2", "write:signal=KILL:when=3",
                                   "write:signal=KILL:when=4", "write:error=ENOSPC:when=2", "write:error=ENOSPC:when=3",
                                   "write:error=ENOSPC:when=4"])
def test_a_turnover_that_is_cut_short_doubles_and_loses_nothing(world, folder, fault, earlier_turnover):
    count = 0
    if earlier_turnover:
        count += fill_log() + 1
        job(world)
    count += fill_log()
    # The writes are the refusal's line, the summary, the copy, and the summary again.
    world.trace_service(folder / "trace", "-P", HISTORY, "-P", OLD_HISTORY, "-e", f"inject={fault}")
    world.gpuslot("run", "--gpu=slot9", "true", code=69)
    world.events()
    assert re.search("INJECTED|killed by SIGKILL", (folder / "trace").read_text())
    world.restart_service()
    assert (world.metric(LEASES_TOTAL), world.metric('refusals_total{code="69"}')) == (count, 1)
    assert len(world.events("--event=refused")) == 1
    for _ in range(2):
        job(world)
        count += 1 + fill_log()
        assert world.metric(LEASES_TOTAL) == count


def test_on_a_full_disk_jobs_are_still_counted_and_the_turnover_waits(world):
    world.mount("-t", "tmpfs", "-o", "size=4m,mode=755", "small", "/var/lib/gpuslot")
    world.gpuslot("setup")
    count = fill_log()
    world.gpuslot("setup")
    subprocess.run("cat /dev/zero >/var/lib/gpuslot/filler", shell=True, capture_output=True)
    for _ in range(20):
        job(world)
    assert world.metric(LEASES_TOTAL) == len(world.events("--event=leased")) == count + 20
    os.unlink("/var/lib/gpuslot/filler")
    subprocess.run(["mount", "-o", "remount,size=16m", "/var/lib/gpuslot"], check=True)
    job(world)
    assert world.metric(LEASES_TOTAL) == len(world.events("--event=leased")) == count + 21
    assert HISTORY.stat().st_size < 10_000


def test_jobs_that_race_with_turnovers_are_each_counted_once(world):
    world.configure("defaults: {shares: 4}")
    # Each lease's text is long, so that the log turns over several times.
    loop = "for i in $(seq 80); do gpuslot run $(printf -- '--gpu=slot0 %.0s' $(seq 1000)) true || exit; done"
    racers = [world.spawn("sh", "-c", loop, user=user) for user in ("ci1", "ci2", "ci3", "root")]
    counts = [0]
    while any(racer.poll() is None for racer in racers):
        counts.append(world.metric(LEASES_TOTAL))
    assert [racer.returncode for racer in racers] == [0] * 4 and counts == sorted(counts)
    assert world.metric(LEASES_TOTAL) == 320 > len(world.events("--event=leased"))


def test_a_live_lease_outlasts_the_logs_turnovers(world):
    holder = world.running_job("slot1")
    for _ in range(3):
        fill_log()
        job(world)
    assert world.events("--slot=slot1") == []
    shutil.rmtree(LEASES)
    assert "restored the lease" in world.gpuslot("setup").stderr
    assert world.states() == ["free", "leased"]
    holder.communicate()
    assert len(world.events("--slot=slot1", "--event=released")) == 1


def test_users_from_the_name_service_are_shown_by_name(world):
    switch = Path("/etc/nsswitch.conf")
    before = switch.read_text()
    world.undo.append(lambda: switch.write_text(before))
    switch.write_text("passwd: files extrausers\ngroup: files\n")
    world.write("/var/lib/extrausers/passwd", "remote:x:54321:54321::/:/bin/sh\n")
    as_remote = ["setpriv", "--reuid=54321", "--regid=54321", "--groups=gpuslot", "gpuslot"]
    for _ in range(2):
        world.spawn(*as_remote, "run", "--gpu=slot0", "cat")
    assert until(world.waiting)[0]["user"] == world.slot("slot0")["holders"][0]["user"] == "remote"
    assert "(cat) of remote for" in world.gpuslot("run", "--gpu=slot0", "--wait=0", "true", code=75).stderr
    assert [event["user"] for event in until(lambda: world.events("--user=remote"))] == ["remote"]


def test_a_reader_that_keeps_a_lock_on_the_log_is_not_waited_for(world):
    count = fill_log()
    with HISTORY.open() as reader:
        fcntl.flock(reader, fcntl.LOCK_SH)
        fcntl.lockf(reader, fcntl.LOCK_SH)
        job(world)
        assert world.metric(LEASES_TOTAL) == count + 1 and HISTORY.stat().st_size < 10_000


def test_a_log_that_cannot_be_written_for_a_while_holds_no_job_up_and_loses_no_line(world):
    job(world)
    [writer] = processes_with("comm", b"gpuslot-log\n")
    os.kill(writer, signal.SIGSTOP)
    world.run("sh", "-ec", "for i in $(seq 300); do gpuslot run --gpu=slot0 true; done", user="ci1")
    os.kill(writer, signal.SIGCONT)
    assert world.metric(LEASES_TOTAL) == 301


def test_the_last_events_of_a_long_log_are_the_end_of_all_of_them(world):
    world.gpuslot("run", "true", user="ci1")
    first = world.events()[0]
    with HISTORY.open("a") as log:
        log.writelines(json.dumps(first | {"format": 1, "id": f"{number:032x}", "user": f"ci{1 + number % 3}"}) + "\n" for number in range(900))
    for flags in ([], ["--user=ci2"]):
        whole = world.events(*flags)
        assert [world.events(*flags, f"--last={count}") for count in (1, 250, 5000)] == [whole[-1:], whole[-250:], whole]
