"""Changing one's mind: change, --first, --after, reasons, and gaps in the queue."""

import re
import signal
import time

import pytest
from processes import until
from world import HOSTILE, IMAGE, devices, served

GATE = ["sh", "-c", "until test -s gate; do sleep 0.05; done; exit $(cat gate)"]


def order(world):
    return [each["name"] for each in world.waiting()]


def test_a_short_job_fills_a_gap_and_status_says_why_and_when(world, folder):
    world.running_job("slot0", flags=["--time-limit=2h"])
    whole = world.submit(folder, "--gpus=all", "--time-limit=1h", "true", user="ci2")
    world.submit(folder, "--time-limit=3h", "true")
    short = world.running_job(flags=["--time-limit=1h"], user="ci3")
    assert f"a gap before job {whole}" in world.gpuslot("change", "slot1", "--time-limit=3h", user="ci3", code=1).stderr
    short.communicate()
    until(lambda: world.states() == ["leased", "free"])
    assert [(each["reason"], round(each["starts_in_seconds"] / 3600)) for each in world.waiting()] == [("GPUs are held", 2), (f"reserved for {whole}", 3)]
    assert re.search(f"reserved for {whole} +in 2h59m", world.gpuslot("status").stdout) and "Rules" not in world.gpuslot("status").stdout
    world.configure("queue: {backfill: false, order: fair}\ndefaults: {idle_limit: 30m}")
    assert "Rules: fair order; no backfill; idle limit 30m" in world.gpuslot("status").stdout
    world.gpuslot("run", "--time-limit=1m", "--wait=0", "true", user="ci2", code=75)


def test_a_limit_above_the_slots_is_said_to_the_caller(world, folder):
    world.configure("defaults: {time_limit: 6h}")
    submitted = world.run("env", "-C", folder, "gpuslot", "run", "-d", "--gpus=all", "--time-limit=3d", "sleep", "600", user="ci1")
    assert "its slot limits this job to 6h0m, and not 72h0m" in submitted.stderr
    waiter = world.waiting_job(flags=["--time-limit=3d"])
    assert "limits this job to 6h0m" in waiter.stderr.readline()
    world.gpuslot("cancel", submitted.stdout.strip())
    assert served(waiter) and waiter.communicate()[1] == ""


def test_the_warning_names_the_command_that_gives_more_time(world):
    job = world.running_job("slot0", flags=["--time-limit=1h"])
    short = world.slot("slot0")["holders"][0]["id"][:8]
    assert world.gpuslot("change", short, "--time-limit=+30m", user="ci1").stdout == f"job {short} (sh) has a time limit of 1h30m\n"
    assert "belongs to ci1" in world.gpuslot("change", short, "--time-limit=1s", user="ci2", code=1).stderr
    assert [event["message"] for event in world.events("--event=changed")] == ["by ci1: it has a time limit of 1h30m"]
    world.restart_service()
    assert 5200 < world.slot("slot0")["holders"][0]["seconds_left"] <= 5400
    # It has now run since the boot, and is in the last tenth of its limit.
    now = int(time.clock_gettime(time.CLOCK_BOOTTIME) * 1000)
    world.restart_service(lambda lease: lease.update(since=0, ends=now + min(now // 10, 280_000)))
    world.run(*job.stderr.readline().partition("For more time: ")[2].split(), user="ci1")
    assert world.slot("slot0")["holders"][0]["seconds_left"] > now / 1100


def test_only_root_passes_the_slots_limit(world, folder):
    world.configure("defaults: {time_limit: 1h}")
    gate = world.running_job("all")
    job = world.submit(folder, "sleep", "600")
    fix = world.gpuslot("change", job, "--time-limit=2h", user="ci1", code=1).stderr.partition("Fix: sudo ")[2].split()
    world.run(*fix)
    gate.communicate()
    until(lambda: not world.waiting())
    assert world.slot("slot0")["holders"][0]["seconds_left"] > 7000
    for words, code in ((["--first"], 1), ([], 2), (["--time-limit=0"], 2), (["--time-limit=+"], 2)):
        world.gpuslot("change", job, *words, user="ci1", code=code)


def test_first_reorders_only_ones_own_and_outlasts_a_restart(world, folder):
    world.running_job("all")
    ids = {name: world.submit(folder, f"--name={name}", "true", user="ci2" if name in "bd" else "ci1") for name in "abcd"}
    world.submit(folder, "--name=e", "--first", "true")
    assert order(world) == list("ebadc")
    world.spawn(*world.podman_run("--rm", "--name=box", *devices("any"), IMAGE, "true"), user="ci2")
    [container] = until(lambda: [each["id"] for each in world.waiting() if each["kind"] != "job"])
    world.gpuslot("change", container[:8], "--first", user="ci2")
    assert [each["id"][:8] for each in world.waiting()][1::2] == [container[:8], ids["b"], ids["d"]]
    assert "goes before all others" in world.gpuslot("change", ids["c"], "--first").stdout
    world.submit(folder, "--name=r", "--first", "true", user="root")
    before = order(world)
    world.restart_service()
    assert before[:3] == list("rce") and order(world) == before


@pytest.mark.parametrize("restarts", [False, True])
def test_after_holds_nothing_until_that_job_has_passed(world, folder, restarts):
    first = world.submit(folder, *GATE)
    second = world.submit(folder, f"--after={first}", "--gpus=all", "touch", "ran")
    assert [(each["reason"], each["stopped"]) for each in world.waiting()] == [(f"after job {first}", False)]
    world.gpuslot("run", "--wait=0", "true", user="ci2")
    if restarts:
        world.stop_service()
    (folder / "gate").write_text("0")
    if restarts:
        world.start_service()
    world.gpuslot("wait", second)
    world.gpuslot("run", "--after", first, "--after", second, "test", "-e", folder / "ran", user="ci2")


def test_after_a_failure_the_chain_is_cancelled_with_the_reason(world, folder):
    first = world.submit(folder, *GATE)
    second = world.submit(folder, f"--after={first}", "touch", "ran")
    attached = world.waiting_job(flags=[f"--after={second}"])
    (folder / "gate").write_text("3")
    assert f"was cancelled as job {first} ended with exit code 3" in world.gpuslot("wait", second, code=143).stderr
    assert attached.wait() == -signal.SIGTERM and f"as job {second} was cancelled" in attached.stderr.read()
    late = world.submit(folder, f"--after={first}", "touch", "ran")
    world.gpuslot("wait", late, code=143)
    until(lambda: "ended with exit code 3" in (folder / f"gpuslot-{late}.out").read_text())
    assert [job["state"] for job in world.jobs()] == ["failed"] + ["cancelled"] * 3 and not (folder / "ran").exists()


def test_a_cancelled_job_has_not_passed_whatever_it_exits_with(world, folder):
    first = world.submit(folder, "sh", "-c", "trap 'exit 0' TERM; touch ready; sleep 600 & wait")
    second = world.submit(folder, f"--after={first}", "true")
    until((folder / "ready").exists)
    world.gpuslot("cancel", first)
    assert f"as job {first} was cancelled" in world.gpuslot("wait", second, code=143).stderr


def test_after_refuses_at_once_what_could_never_start(world, folder):
    first = world.submit(folder, *GATE)
    for words, code in ((["--after=abcdef12"], 1), (["--after=12"], 2), ([f"--after={first}", "--gpus=3"], 69), ([f"--after={first}", "--wait=0"], 75)):
        world.gpuslot("run", *words, "true", code=code)
    assert "cannot end while" in world.gpuslot("run", "sh", "-c", "gpuslot run --after $GPUSLOT_JOB true", code=2).stderr


def test_those_who_are_affected_see_the_reason(world):
    holder, waiter = world.running_job("all"), world.waiting_job(flags=["--verbose"])
    world.gpuslot("drain", "--reason=a new kernel", "--wait=0", code=75)
    until(lambda: "is drained: a new kernel" in waiter.stderr.readline())
    assert world.waiting()[0]["reason"] == "slot0 is drained: a new kernel" and "slot1: a new kernel" in world.gpuslot("status").stdout
    world.gpuslot("cancel", "--all", f"--reason={HOSTILE}")
    for job in (holder, waiter):
        said = job.stderr.read()
        assert "by root: a'b" in said and "\x1b" not in said
    world.gpuslot("resume")
    assert "a new kernel" not in world.gpuslot("status").stdout and world.events("--event=drained")[0]["message"] == "a new kernel"
    assert "longer than the limit" in world.gpuslot("cancel", "--all", "--reason=" + "x" * 300, code=2).stderr


def test_drain_says_what_a_reboot_would_lose(world, folder):
    assert "still wait" not in world.gpuslot("drain").stdout
    for _ in range(3):
        world.submit(folder, "true")
    assert re.fullmatch("3 jobs still wait, .* gpuslot retry --lost", world.gpuslot("drain").stdout.splitlines()[-1])
