"""What must have happened before a GPU goes to its next holder: on a shared slot, inside a job, on a full disk, and to another user."""

import json
import subprocess
from pathlib import Path

import pytest
from cards import card_file, card_state
from processes import processes_with, until
from verdicts import Probes, fail, finish, start
from world import IMAGE, devices, served

SHARED = {"slots": {"slot0": {"gpus": ["09:00.0"], "shares": 2}}}


@pytest.fixture
def probes(world, folder):
    return Probes(world, folder)


@pytest.mark.parametrize("order", ["arrival", "fair"])
@pytest.mark.parametrize("dead", [True, False])
def test_a_shared_slot_admits_nobody_new_between_a_failure_and_its_probe(world, probes, dead, order):
    probes.configure(SHARED | {"queue": {"order": order}})
    world.gpuslot("check")
    first, second = start(world), start(world, user="ci2")
    waiter = world.waiting_job("any", user="ci3")
    if dead:
        card_state("slot0", "dead").touch()
    assert finish(first, 1) == (1, "") and len(probes.slots()) == 1
    assert "reserved for probe" in world.gpuslot("run", "--wait=0", "true", user="ci1", code=75).stderr and len(world.slot("slot0")["holders"]) == 1
    finish(second, 0)
    until(lambda: world.states() == ["unhealthy"] if dead else served(waiter))
    assert len(probes.slots()) == 2 and len(world.events("--event=leased")) == (2 if dead else 3)


def test_thirty_queued_jobs_lose_no_more_than_the_slot_has_shares(world, probes, folder):
    probes.configure(SHARED)
    card_state("slot0", "dead").touch()
    world.spawn("sh", "-c", f"for i in $(seq 30); do gpuslot run -- sh -c 'echo >>{folder}/ran; sleep 0.$(($0 % 5 + 1)); exit 1' $i & done; wait", user="ci1")
    until(lambda: world.states() == ["unhealthy"] and not world.slot("slot0")["holders"])
    assert len((folder / "ran").read_text()) <= 2


def test_the_slot_opens_again_if_the_probe_that_it_waits_for_is_cancelled(world, probes):
    probes.configure(SHARED)
    first = start(world)
    start(world, user="ci2")
    finish(first, 1)
    waiter = world.waiting_job("any", user="ci3")
    assert world.waiting()[0]["pid"] is None
    world.gpuslot("cancel", world.waiting()[0]["id"])
    assert served(waiter) == "slot0"


def test_a_pass_does_not_close_a_shared_slot(world, probes):
    probes.configure(SHARED, after_job="always")
    first = start(world)
    start(world, user="ci2")
    finish(first, 0)
    world.gpuslot("run", "--wait=0", "true", user="ci3")


def test_exclusive_never_hands_out_an_unhealthy_card(world):
    card_state("slot0", "dead").touch()
    job = world.shell("gpuslot", "run", "--gpu=all")
    lines = job.type("seq 30 | xargs -P2 -I. gpuslot run --exclusive -- sh -c 'echo $GPUSLOT_SLOT; test $GPUSLOT_SLOT = slot1' 2>/dev/null")[1]
    assert sorted(lines) == ["slot0"] + ["slot1"] * 29
    code, [line] = job.type("gpuslot run --exclusive --gpu slot0 true")
    assert code == 1 and "the job's slot0 (0000:09:00.0) is unhealthy" in line


@pytest.mark.parametrize("prefix", ["", "gpuslot run --exclusive --"])
def test_nor_one_that_a_container_of_the_job_has(world, prefix):
    world.podman_users.add("ci1")
    job = world.shell("gpuslot", "run", "--gpu=all")
    job.type(f"{prefix} podman run -d {devices('slot0')[0]} {IMAGE} sleep 612")
    until(lambda: processes_with("cmdline", b"sleep\x00612\x00"), "the container's command, which may start after podman has returned")
    assert job.type("gpuslot run --exclusive printenv GPUSLOT_SLOT")[1] == ["slot1"]
    assert job.type("gpuslot run --exclusive --gpu slot0 --wait 0 true")[0] == 75


def on_small_disk(world, place):
    """Returns a function that fills it."""
    world.forget()
    Path(place).mkdir()
    world.mount("-t", "tmpfs", "-o", "size=1m,mode=755", "small", place)
    world.gpuslot("setup")
    world.start_service()
    return lambda: subprocess.run(f"cat /dev/zero >>{place}/filler", shell=True, capture_output=True)


def test_a_full_var_lib_stops_neither_check_nor_recovery(world):
    fill = on_small_disk(world, "/var/lib/gpuslot")
    world.configure(json.dumps({"health": {"recover": f"rm {card_state('slot0', 'dead')}"}}))
    for slot in ("slot0", "slot1"):
        card_state(slot, "dead").touch()
    fill()
    assert fail(world, "--gpu=slot0")[0] == 42
    until(lambda: world.states() == ["free", "free"], "the recovery")
    fill()
    result = world.gpuslot("check", code=1)
    assert "slot1: the recovery command failed" in result.stdout and result.stderr == "" and world.states() == ["free", "unhealthy"]
    world.reboot()
    assert world.states() == ["free", "unhealthy"]


def test_a_recovery_that_cannot_be_counted_is_not_made_and_check_goes_on(world, folder):
    fill = on_small_disk(world, "/var/lib/gpuslot")
    world.configure(json.dumps({"health": {"recover": f"touch {folder}/ran"}}))
    Path("/var/lib/gpuslot/recoveries.json.reserve").unlink()
    card_state("slot0", "dead").touch()
    fill()
    world.gpuslot("run", "--gpu=slot0", "false", code=1)
    output = world.gpuslot("check", code=1).stdout
    assert "not recovered: write" in output and "slot1: ok" in output and not (folder / "ran").exists()


def test_a_full_run_hands_no_dead_card_on(world):
    fill = on_small_disk(world, "/run/gpuslot")
    job = start(world, "--gpu=slot0", "--fault-code=42")
    waiter = world.waiting_job("slot0", user="ci2")
    card_state("slot0", "dead").touch()
    fill()
    assert finish(job, 1)[0] == 42 and world.states() == ["unhealthy", "free"] and waiter.poll() is None
    fill()
    first, *_, last = world.gpuslot("check", code=1).stdout.splitlines()
    assert first.startswith("slot0: unhealthy") and last.startswith("slot1: not probed") and "No space" in last


def test_doctor_names_enforce_isolation_for_a_shared_slot(world):
    assert "enforce_isolation" not in world.gpuslot("doctor").stdout
    world.configure(json.dumps(SHARED))
    assert "this kernel has no enforce_isolation" in world.gpuslot("doctor").stdout
    setting = world.write(card_file("slot0", "enforce_isolation"), "0\n")
    assert f"fix: echo 1 | sudo tee {setting.resolve()}" in world.gpuslot("doctor").stdout
    setting.write_text("1\n")
    assert "enforce_isolation" not in world.gpuslot("doctor").stdout
