"""The record of each job: jobs, retry, and a job's one id."""

import contextlib
import itertools
import os
import pwd
import re
import signal
import time
from pathlib import Path

import pytest
from processes import kill, processes_with, until
from world import HISTORY, HOSTILE

FAILS_ONCE = "echo $0 $SECRET $(umask) $PWD; test -e mended"


def state_of(user="ci1"):
    return Path(pwd.getpwnam(user).pw_dir, ".local/state/gpuslot")


def kept(user="ci1"):
    return b"".join(path.read_bytes() for path in state_of(user).rglob("*") if path.is_file())


def test_jobs_says_which_have_failed_and_what_they_were(world, folder):
    gate = world.running_job("all", user="ci2")
    ids = [world.submit(folder, "--name=sweep", "--output=%j-%j.log", "sh", "-c", f"exit {code}") for code in (0, 3, 0)]
    world.gpuslot("cancel", ids[2], user="ci1")
    assert [job["state"] for job in world.jobs()] == ["waiting", "waiting", "cancelled"]
    gate.communicate()
    world.gpuslot("wait", "--name=sweep", user="ci1", code=3)
    world.running_job("slot1")
    assert [(job["id"], job["state"], job["exit_code"]) for job in world.jobs()][:3] == list(zip(ids, ["passed", "failed", "cancelled"], [0, 3, 143]))
    [failed] = world.jobs("--failed")
    assert (failed["command"], failed["directory"], failed["output"]) == ("sh -c 'exit 3'", str(folder), f"{folder}/{ids[1]}-{ids[1]}.log")
    assert Path(failed["output"]).exists() and len(failed["slots"]) == 1 and failed["user"] == "ci1"
    rows = world.gpuslot("jobs", user="ci1").stdout.splitlines()
    assert re.fullmatch(rf"{ids[1]} +sweep +failed +3 .* slot. +sh -c 'exit 3'", rows[2]) and re.search("running .* slot1 +sh -c 'echo", rows[4])
    assert re.search(f"state +failed\n(.*\n)+directory +{folder}\noutput ", world.gpuslot("jobs", ids[1], user="ci1").stdout)
    assert len(world.jobs("--name=sweep")) == 3 and len(world.jobs("--since=0s")) == 1 and len(world.jobs("--since=yesterday")) == 4
    world.gpuslot("jobs", "abcdef12", code=1)


def test_arguments_and_variables_stay_the_owners(world, folder):
    job = world.run("env", "-C", folder, "SECRET=swordfish", "gpuslot", "run", "-d", "sh", "-c", "false", "hunter2", user="ci1").stdout.strip()
    world.gpuslot("wait", job, code=1)
    assert b"swordfish" in kept() and world.jobs(user="ci2") == []
    for reader in ("ci2", "root"):
        assert [(each["command"], each["directory"]) for each in world.jobs("--user=ci1", user=reader) + world.jobs(job, user=reader)] == [("sh", None)] * 2
        assert "belongs to ci1" in world.gpuslot("retry", job, user=reader, code=1).stderr
    assert {path.stat().st_mode & 0o777 for path in [state_of(), *state_of().rglob("*")]} == {0o700, 0o600}
    world.run("grep", "-rsqE", "-Dskip", "swordfish|hunter2", "/var/lib/gpuslot", "/run/gpuslot/leases", "/run/gpuslot/queue", code=1)


def test_retry_queues_a_job_as_it_was_and_only_once(world, folder):
    script = 'umask 027; SECRET="$1" exec gpuslot run -d --name again --gpu slot1 -o log --time-limit 1h -- sh -c "$0" "$1"'
    job = world.run("env", "-C", folder, "sh", "-c", script, FAILS_ONCE, os.fsdecode(HOSTILE.encode() + b"\xff"), user="ci1").stdout.strip()
    world.gpuslot("wait", job, code=1)
    first = (folder / "log").read_bytes()
    (folder / "mended").touch()
    [again] = world.gpuslot("retry", "--failed", user="ci1").stdout.split()
    world.gpuslot("wait", "--name=again", user="ci1")
    assert (folder / "log").read_bytes() == 2 * first and first.count(b"\xff") == 2 and b" 0027 " in first
    assert [(each["id"], each["slots"], each["retried_as"]) for each in world.jobs()] == [(job, ["slot1"], again), (again, ["slot1"], None)]
    assert b"SECRET=" not in kept()
    assert world.gpuslot("retry", "--failed", user="ci1").stdout == ""
    assert f"retried already, as {again}" in world.gpuslot("retry", job, user="ci1", code=1).stderr
    assert "it gets your present ones" in world.gpuslot("retry", again, user="ci1").stderr


def test_what_cannot_be_retried_says_why(world, folder):
    world.gpuslot("run", "false", user="ci1", code=1)
    (folder / "input").write_text("exit 1")
    world.run("sh", "-c", f"cd {folder}; gpuslot wait $(gpuslot run -d sh /dev/stdin <input)", user="ci1", code=1)
    gone = folder / "gone"
    world.run("mkdir", gone, user="ci1")
    world.gpuslot("wait", world.submit(gone, "-o/dev/null", "false"), code=1)
    gone.rmdir()
    world.submit(folder, "sleep", "600")
    said = world.gpuslot("retry", *(job["id"] for job in world.jobs()), user="ci1", code=1).stderr
    assert re.search("not detached.*\n.*through a descriptor\n.*gone': No such file.*\n.*has not ended", said)
    world.gpuslot("retry", user="ci1", code=2)


def boot_again(world, folder):
    """With another boot id, which only the commands of this lab see."""
    world.mount("--bind", world.write(folder / "boot_id", "11111111-2222-4333-8444-555555555555\n"), "/proc/sys/kernel/random/boot_id")
    world.reboot()


@pytest.mark.parametrize("end", ["shutdown", "crash", "power cut"])
def test_retry_lost_brings_back_what_ran_and_what_waited_in_order(world, folder, end):
    world.gpuslot("wait", world.submit(folder, "false"), code=1)
    script = "trap 'exit $0' TERM; test -e done || { sleep 600 & wait; }"
    ids = [world.submit(folder, f"--name=n{number}", "sh", "-c", script, number) for number in range(4)]
    ids.append(world.submit(folder, "--name=n4", f"--after={ids[0]}", "true"))
    until(lambda: len(processes_with("comm", b"sleep\n")) == 2)
    everything = [*processes_with("comm", b"gpuslot -d\n"), *processes_with("comm", b"sleep\n")]
    everything += [holder["pid"] for slot in world.status()["slots"] for holder in slot["holders"]]
    if end == "shutdown":
        for number, pid in itertools.product((signal.SIGSTOP, signal.SIGTERM, signal.SIGCONT), everything):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)
        until(lambda: len(world.events("--event=lost")) == 5)
    else:
        world.stop_service()
        for pid in everything:
            with contextlib.suppress(ProcessLookupError):
                kill(pid)
    if end == "power cut":
        until(lambda: not processes_with("comm", b"gpuslot-log\n"))
        HISTORY.write_text("")
    boot_again(world, folder)
    assert [(job["id"], "sh -c" in job["command"]) for job in world.jobs("--lost")] == list(zip(ids, [True] * 4 + [False]))
    world.gpuslot("drain")
    again = world.gpuslot("retry", "--lost", user="ci1").stdout.split()
    assert [(each["id"][:8], each["name"]) for each in world.waiting()] == [(job, f"n{number}") for number, job in enumerate(again)]
    assert world.waiting()[4]["reason"] == f"after job {again[0]}"
    (folder / "done").touch()
    world.gpuslot("resume")
    world.gpuslot("wait", *again)
    assert world.gpuslot("retry", "--lost", user="ci1").stdout == ""


def test_the_records_are_pruned(world, folder):
    live = world.submit(folder, "sleep", "600")
    saved = state_of() / "detached"
    [own] = saved.iterdir()
    own.rename(saved / f"{1:013}-{own.name.partition('-')[2]}")
    for number in range(5100):
        (saved / f"{int(time.time() * 1000) - 10_000 + number if number else 2:013}-{number:012x}").touch()
    with (state_of() / "commands").open("a") as commands:
        commands.write("\n" + "x" * ((8 << 20) - 20 - commands.tell()))
    world.submit(folder, "true")
    # A name with a dot is the draft in which the job rewrites its own record.
    assert len([path for path in saved.iterdir() if "." not in path.name]) == 5001 and len(list(saved.glob(f"*-{live}*"))) == 1
    assert not (state_of() / "commands").exists() and [job["command"] for job in world.jobs()] == ["sleep 600", "true"]


def test_a_job_runs_where_no_record_can_be_kept_and_root_writes_none_into_a_users_home(world, folder):
    for prefix in (["env", "XDG_STATE_HOME=/dev/null"], ["prlimit", "--fsize=1"]):
        assert world.run(*prefix, "gpuslot", "run", "true", user="ci1").stderr == ""
    assert "will not know this job" in world.run("env", "XDG_STATE_HOME=/dev/null", "gpuslot", "run", "-d", "-o/dev/null", "true", user="ci1").stderr
    world.run("env", "-u", "XDG_STATE_HOME", f"HOME={pwd.getpwnam('ci2').pw_dir}", "gpuslot", "run", "true", "as root")
    assert not state_of("ci2").exists() and b"as root" in kept("root")
    world.gpuslot("wait", world.submit(folder, "false"), code=1)
    state_of().chmod(0o777)
    assert "can be changed by another user" in world.gpuslot("retry", "--failed", user="ci1", code=1).stderr


def test_a_job_has_one_id_which_every_command_takes(world, folder):
    world.gpuslot("drain")
    job = world.submit(folder, "sleep", "600")
    assert re.findall(r"job (\w+)", world.gpuslot("status").stdout) == [job]
    world.gpuslot("resume")
    until(lambda: not world.waiting())
    assert re.findall(r"job (\w+)", world.gpuslot("status").stdout) == [job]
    assert f"job {job} (sleep)" in world.gpuslot("cancel", job).stdout
    assert set(re.findall(r"job (\w+)", world.gpuslot("log", "--job", job).stdout)) == {job}
    world.gpuslot("wait", job, code=143)


def test_wait_by_name_leaves_out_an_earlier_sweep(world, folder):
    world.gpuslot("wait", world.submit(folder, "--name=sweep", "false"), code=1)
    world.gpuslot("wait", "--name=sweep", user="ci1", code=1)
    time.sleep(2.1)
    world.submit(folder, "--name=sweep", "true")
    world.gpuslot("wait", "--name=sweep", user="ci1")
    assert "no job that is named 'sweep'" in world.gpuslot("wait", "--name=sweep", user="ci2", code=1).stderr
