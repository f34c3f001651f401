"""Names, ids, exit codes and `report`."""

import json
import pwd
import shutil
import time
from pathlib import Path

import pytest
from processes import until
from world import HOSTILE, IMAGE, devices

LEDGER = Path("/var/lib/gpuslot/jobs.tsv")


def report(world, by="user", *flags):
    world.events()  # This waits until the service has written the history, which an outsider cannot ask it to do.
    return {row[by]: row for row in json.loads(world.gpuslot("report", "--json", f"--by={by}", *flags, user="outsider").stdout)["rows"]}


def add_jobs(count, ago=0, held=1000):
    end = int((time.time() - ago) * 1000)
    with LEDGER.open("a") as ledger:
        ledger.writelines(f"\nj\t{end}\t{held}\t0\t1\t0\t{number:012x}\told\tslot0\tjob{number}\t" for number in range(count))


def test_a_job_has_one_id_and_its_name_everywhere(world):
    holder = world.running_job("slot0", user="ci2")
    job = world.spawn("gpuslot", "run", "--gpu=slot0", "--name", "rocfft", "sh", "-c", "echo $GPUSLOT_JOB; read end; exit 7", user="ci1")
    [waiter] = until(world.waiting)
    assert world.gpuslot("status").stdout.split()[-1] == waiter["id"][:8] and waiter["name"] == "rocfft"
    holder.communicate()
    assert job.stdout.readline().strip() == waiter["id"] == world.slot("slot0")["holders"][0]["id"]
    job.communicate()
    assert [(event["name"], event.get("exit_code")) for event in world.events("--job", waiter["id"][:8])] == [("rocfft", None), ("rocfft", 7)]
    assert f"job {waiter['id'][:8]} (rocfft) of ci1, held " in (line := world.gpuslot("log", "-n1").stdout) and line.endswith("exit code 7\n")


def test_a_user_who_was_once_stored_by_number_has_one_row(world):
    world.gpuslot("run", "true", user="ci1")
    until(lambda: "ci1" in LEDGER.read_text(), "the job's line")
    with LEDGER.open("a") as ledger:
        ledger.write(f"\nj\t{int(time.time() * 1000)}\t1000\t0\t1\t0\t0123456789ab\t{pwd.getpwnam('ci1').pw_uid}\tslot0\tjob\t")
    assert {user: row["jobs"] for user, row in report(world).items()} == {"ci1": 2}


def test_a_second_terminal_joins_a_reservation(world):
    world.running_job("slot1", flags=["--time-limit=4h"])
    joined = ["env", f"GPUSLOT_JOB={world.gpuslot('status').stdout.splitlines()[2].split()[-1]}", "gpuslot", "run", "--wait=0", "printenv", "GPUSLOT_SLOT"]
    assert world.run(*joined, user="ci1").stdout == "slot1\n"


def test_report(world):
    world.configure("health: {probe: ['false']}")
    world.gpuslot("run", "--gpu=all", "--name", HOSTILE + "\t", "sleep", "0.3", user="ci1")
    holder = world.running_job("slot0", user="ci2")
    world.gpuslot("run", "--gpu=slot0", "--wait=0", "true", user="ci1", code=75)
    waiter = world.waiting_job("slot0")
    time.sleep(0.2)
    holder.communicate()
    waiter.stdout.readline()
    world.gpuslot("run", "false", user="ci3", code=1)
    world.gpuslot("check", "slot1", code=1)
    users, slots = report(world), report(world, "slot")
    assert [(users[user]["jobs"], users[user]["failures"], users[user]["refusals"]) for user in ("ci1", "ci2", "ci3")] == [(2, 0, 1), (1, 0, 0), (1, 1, 0)]
    assert users["ci1"]["gpu_seconds"] >= 0.6 and users["ci1"]["longest_wait_seconds"] >= 0.2
    assert [(slots[slot]["jobs"], slots[slot]["faults"]) for slot in ("slot0", "slot1")] == [(3, 0), (2, 1)]
    text = world.gpuslot("report", "--by=name").stdout
    assert "\x1b" not in text and len(text.splitlines()) == 6 and text.splitlines()[-1].split()[:2] == ["(total)", "4"]


def test_nested_time_counts_once_also_where_a_container_outlasts_its_job(world):
    start = time.monotonic()
    container = " ".join(world.podman_run("-d", *devices("any"), IMAGE, "sleep", "2"))
    world.gpuslot("run", "gpuslot", "run", "sh", "-c", f"{container}; {container}; sleep 1", user="ci1")
    until(lambda: len(world.events("--event=released")) == 4)
    [row] = report(world).values()
    assert row["jobs"] == 1 and 2 <= row["gpu_seconds"] <= time.monotonic() - start


@pytest.mark.parametrize("since,jobs", [("1d", 1), ("2w", 3), ("3 weeks", 7), (10, 3), ("1970-01-02T00:00:00Z", 7)])
def test_since_takes_weeks_and_dates(world, since, jobs):
    for count, days in ((4, 20), (2, 8), (1, 0)):
        add_jobs(count, days * 86400)
    since = time.strftime("%F", time.localtime(time.time() - since * 86400)) if isinstance(since, int) else since
    assert report(world, "user", f"--since={since}")["old"]["jobs"] == jobs
    assert "not a time" in world.gpuslot("log", "--since=2026-02-30", code=2).stderr


def test_time_before_since_is_left_out(world):
    add_jobs(1, held=10 * 3600_000)
    assert 3500 < report(world, "user", "--since=1h")["old"]["gpu_seconds"] <= 3600


def test_the_history_keeps_100000_jobs_and_no_job_trims_it(world):
    add_jobs(130_000)
    LEDGER.write_text(LEDGER.read_text()[:-9])  # as after a crash
    world.gpuslot("run", "true", user="ci1")
    assert [row["jobs"] for row in report(world).values()] == [129_999, 1]
    world.gpuslot("check")
    world.gpuslot("run", "true", user="ci1")
    assert [row["jobs"] for row in report(world).values()] == [99_998, 2]
    world.configure("jobs: {history: 4}")
    assert sorted(report(world, "name")) == ["job129998", "true"]


def test_the_jobs_in_the_log_of_release_0_2_are_reported(world):
    world.forget()
    shutil.copytree(Path(__file__).with_name("format-1") / "0.2.0/state", "/var/lib/gpuslot")
    world.gpuslot("setup")
    assert sum(row["jobs"] for row in report(world).values()) == len(world.events("--event=released")) > 0
