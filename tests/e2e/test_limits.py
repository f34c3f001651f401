"""Idle limits, the warning before a limit, and what a job is told of its end."""

import json
import re
import threading
import time
from pathlib import Path

import pytest
from cards import card_file, install_nvml, overwrite, use_kfd
from processes import until
from world import IMAGE, devices, served

WARNING = "warning: the job will be ended in"


def keep_doing(world, action):
    """Until the test ends, or the result is set."""
    stop = threading.Event()

    def repeat():
        while not stop.wait(0.002):
            action()

    thread = threading.Thread(target=repeat)
    thread.start()
    world.undo += [thread.join, stop.set]
    return stop


def test_a_job_that_only_holds_memory_is_warned_and_ended_and_a_busy_one_is_not(world):
    overwrite(card_file("slot1", "gpu_busy_percent"), 90)
    idle, busy = (world.running_job(slot, flags=["--idle-limit=1"]) for slot in ("slot0", "slot1"))
    use_kfd(world.slot("slot0")["holders"][0]["pid"], queue_on="slot0", vram={"slot0": 4 << 30})
    assert idle.wait() == 124
    warning, end = idle.stderr.read().splitlines()[:2]
    assert f"{WARNING} 100ms at its idle limit of 1s" in warning and "was ended at its idle limit of 1s: slot0 had no use" in end
    time.sleep(1)
    assert busy.poll() is None and world.states() == ["free", "leased"]
    overwrite(card_file("slot1", "gpu_busy_percent"), 0)
    assert busy.wait() == 124
    assert [event["message"] for event in world.events("--event=cancelled")] == ["its idle limit has passed"] * 2
    first, second = world.events("--event=released")
    assert second["observed_seconds"] - second["idle_seconds"] > 1.5 and min(first["idle_seconds"], second["idle_seconds"]) > 0.7
    [row] = json.loads(world.gpuslot("report", "--json").stdout)["rows"]
    assert row["idle_gpu_seconds"] == pytest.approx(first["idle_seconds"] + second["idle_seconds"], abs=0.01)
    assert re.search(r"ci1 .*s \(\d\d%\)", world.gpuslot("report").stdout)


def test_a_container_and_a_holder_of_acquire_are_told_and_ended(world):
    world.configure("defaults: {idle_limit: 1s}")
    container = world.spawn(*world.podman_run("--rm", "--init", *devices("slot0"), IMAGE, "sleep", "600"), user="ci1")
    shell = world.spawn("sh", "-c", "gpuslot acquire --gpu slot1 --pid $$ >/dev/null; exec sleep 600", user="ci2")
    until(lambda: world.states() == ["leased"] * 2)
    world.gpuslot("run", "--gpu=all", "true", user="ci3")
    for holder in (container, shell):
        said = holder.communicate()[1]
        assert holder.returncode != 0 and WARNING in said and "was ended at its idle limit" in said


def test_a_sharers_work_does_not_keep_an_idle_holder(world):
    world.configure("defaults: {shares: 2}")
    overwrite(card_file("slot0", "gpu_busy_percent"), 90)
    idle, busy = (world.running_job("slot0", flags=["--idle-limit=1"]) for _ in range(2))
    use_kfd(max(world.slot("slot0")["holders"], key=lambda holder: holder["pid"])["pid"], queue_on="slot0")
    assert idle.wait() == 124
    time.sleep(1)
    assert busy.poll() is None


def test_work_between_two_looks_counts(world):
    job = world.spawn("gpuslot", "run", "--gpu=slot0", "--idle-limit=1", "sh", "-c", "echo $$; while :; do :; done", user="ci1")
    use_kfd(int(served(job)), queue_on="slot0")
    time.sleep(2)
    assert job.poll() is None


def test_a_sleeping_card_is_idle_and_is_not_read(world):
    card_file("slot0", "power/runtime_status").write_text("suspended\n")
    card_file("slot0", "gpu_busy_percent").write_text("100\n")  # as it would be, once reading it had woken the card
    assert world.running_job("slot0", flags=["--idle-limit=1"]).wait(8) == 124


def test_where_use_cannot_be_read_nobody_is_ended_and_doctor_says_so(world):
    card_file("slot0", "gpu_busy_percent").unlink()
    world.configure("defaults: {idle_limit: 1s}")
    job = world.running_job("slot0", flags=["--idle-limit=1"])
    world.gpuslot("run", "--gpu=slot0", "--wait=2", "true", code=75)
    assert "the use of slot0 cannot be read" in job.communicate()[1] and job.returncode == 0
    assert "slot0: idle_limit ends nobody" in world.gpuslot("doctor", code=None).stdout
    assert "idle_seconds" not in world.events("--event=released")[0]


def test_nvidias_samples_and_intels_sleep_show_work(mixed):
    world = mixed
    install_nvml(world)
    gpus = {vendor: next((name, slot["gpus"][0]) for name, slot in world.slots().items() if slot["gpus"][0]["vendor"] == vendor) for vendor in ("nvidia", "intel")}
    for node in ("nvidia0", "nvidia1"):
        world.write(f"/run/lab/host/lab/busy-{node}", "0")
    card = Path(f"/sys/bus/pci/devices/{gpus['intel'][1]['pci']}")
    asleep = world.write(card / "tile0/gt0/gtidle/idle_residency_ms", "0\n")
    working = keep_doing(world, lambda: [Path(f"/run/lab/host/lab/worked-{node}").touch() for node in ("nvidia0", "nvidia1")])
    jobs = [world.running_job(name, flags=["--idle-limit=1"]) for name, _ in gpus.values()]
    time.sleep(2)
    assert [job.poll() for job in jobs] == [None, None]
    working.set()
    keep_doing(world, lambda: overwrite(asleep, int(time.monotonic() * 1000)))
    assert [job.wait() for job in jobs] == [124, 124]


def test_a_job_is_warned_a_tenth_ahead_of_its_time_limit_and_told_why(world):
    result = world.gpuslot("run", "--time-limit=2", "gpuslot", "run", "sleep", "60", user="ci1", code=124)
    assert result.stderr.count(f"{WARNING} 200ms at its time limit of 2s") == result.stderr.count(WARNING) == 1
    assert "gpuslot: the job was ended at its time limit of 2s\n" in result.stderr


@pytest.mark.parametrize("user", ["root", "ci1"])
def test_a_job_is_told_who_cancelled_it(world, user):
    job = world.running_job("slot0")
    shell = world.spawn("sh", "-c", "gpuslot acquire --gpu slot1 --pid $$ >/dev/null; exec sleep 600", user="ci1")
    until(lambda: world.states() == ["leased"] * 2)
    world.gpuslot("cancel", "slot0", "slot1", user=user)
    assert [holder.stderr.readline() for holder in (job, shell)] == [f"gpuslot: the job was cancelled by {user}\n"] * 2
