"""Who is served when, and with which GPUs."""

import os
import pty
from pathlib import Path

import pytest
from processes import kill, until
from world import served


def test_served_in_order_of_arrival_across_users(world):
    world.running_job("slot1")
    holder = world.running_job("slot0")
    requests = ["any", "any", "slot0", "any", "any", "09:00.0", "any"]
    queue = [world.waiting_job(request, user=f"ci{1 + turn % 3}") for turn, request in enumerate(requests)]
    assert [waiter["requests"] for waiter in world.waiting()] == [[request] for request in requests]
    assert world.gpuslot("status").stdout.splitlines()[4].split() == ["WAITING", "USER", "FOR", "REQUEST", "PLACE", "WHY", "STARTS", "COMMAND", "ID"]
    for turn, job in enumerate(queue, 1):
        holder.communicate()
        assert served(job) == "slot0"
        assert len(world.waiting()) == len(queue) - turn
        holder = job


def test_waiters_are_not_woken_until_something_changes(world):
    world.running_job("all")
    queue = [world.waiting_job("any") for _ in range(4)]

    def switches():
        return [line for job in queue for line in Path(f"/proc/{job.pid}/status").read_text().splitlines() if "ctxt" in line]

    until(lambda: all("poll" in Path(f"/proc/{job.pid}/wchan").read_text() for job in queue))
    before = switches()
    world.gpuslot("wait", "--wait=1.5s", code=75)
    assert switches() == before


def test_a_dead_waiter_holds_nobody_up(world):
    world.running_job("slot1")
    holder = world.running_job("slot0")
    first, second, third = (world.waiting_job("any", user=user) for user in ("ci1", "ci2", "ci3"))
    kill(first.pid)
    holder.communicate()
    assert served(second) == "slot0"
    second.communicate()
    assert served(third) == "slot0"


def test_all_is_not_starved_and_its_death_lets_the_next_in(world):
    holder = world.running_job("slot0")
    everything = world.waiting_job("all")
    small = world.waiting_job("any", user="ci2")
    assert world.states() == ["leased", "free"]
    holder.communicate()
    assert served(everything) == "slot0,slot1"
    everything.communicate()
    assert served(small) == "slot0"

    everything = world.waiting_job("all")
    small = world.waiting_job("any", user="ci2")
    kill(everything.pid)
    assert served(small) == "slot1"


def test_a_waiter_for_one_slot_does_not_hold_up_another(world):
    world.running_job("slot0")
    world.waiting_job("slot0")
    assert world.running_job("any", flags=["--wait=0"]).slots == "slot1"


def test_a_waiter_for_an_offline_slot_keeps_nothing_from_others(world):
    world.gpuslot("offline", "slot0")
    world.waiting_job("all")
    assert world.running_job("any", flags=["--wait=0"]).slots == "slot1"


@pytest.mark.parametrize("requests", [["any-3"], ["slot7"], ["0d:00.0"], ["gfx90a"], ["nvidia"], ["all", "any"],
                                      ["gfx1030", "slot1"]], ids="+".join)
def test_a_request_that_can_never_be_met_fails_at_once(world, requests):
    world.running_job("all")
    result = world.gpuslot("run", *(f"--gpu={request}" for request in requests), "true", code=69)
    assert "can never be met" in result.stderr


def test_a_waiter_whose_slot_is_configured_away_is_told(world):
    world.running_job("slot1")
    waiter = world.waiting_job("slot1")
    world.configure("exclude: [0c:00.0]")
    assert waiter.wait(timeout=60) == 69


def test_run_says_what_it_waits_for_on_a_terminal_only(world):
    world.running_job("slot0", user="ci2")
    assert "waiting" not in world.gpuslot("run", "--gpu=slot0", "--wait=50ms", "true", code=75).stderr
    ours, theirs = pty.openpty()
    world.spawn("gpuslot", "run", "--gpu=slot0", "true", stderr=theirs)
    assert os.read(ours, 4096).decode().startswith("gpuslot: waiting: slot0 (0000:09:00.0) has been held by job ")


def test_several_gpus_come_from_one_hive_and_all_at_once(world):
    world.fresh("eight-instinct")
    assert world.running_job("any").slots == "slot0"
    assert world.running_job("gfx90a-2").slots == "slot4,slot6"
    assert world.agents("any-4") == [f"{bus}:00.0 gfx90a" for bus in ("15", "1d", "95", "9d")]
    world.waiting_job("any-6")
    assert world.states().count("leased") == 3


def test_counted_names_can_be_added_to_the_spec(world):
    world.fresh("eight-instinct")
    assert "any-9" in world.configure("counted: [gfx90a-3, any-9]").stderr
    assert len(world.agents("gfx90a-3")) == 3


def test_a_card_and_its_partitions_exclude_each_other(world):
    world.fresh("partitioned")
    partition = world.running_job("slot9")
    assert world.running_job("any").slots == "slot8"
    world.gpuslot("run", "--gpu=15:00.0", "--wait=0", "true", code=75)
    partition.communicate()
    world.running_job("11:00.0")
    world.gpuslot("run", "--gpu=slot3", "--wait=0", "true", code=75)


@pytest.mark.parametrize("rules", ["queue: {per_user: 1}\nslots: {a: 09:00.0, b: 0c:00.0}", "slots: {a: 09:00.0, b: {gpus: 0c:00.0, users: [ci2, ci3]}}"], ids=["per_user", "users"])
def test_every_waiter_decides_again_when_setup_changes_the_rules(world, rules):
    world.configure("slots: {a: 09:00.0, b: 0c:00.0}")
    world.running_job("a")
    short = world.running_job("b", user="ci3")
    *ahead, last = [world.waiting_job("any", user=user) for user in ("ci1", "ci1", "ci1", "ci2")]
    until(lambda: all("poll" in Path(f"/proc/{job.pid}/wchan").read_text() for job in (*ahead, last)))
    world.configure(rules)
    short.communicate()
    assert served(last) == "b" and len(world.waiting()) == 3
