"""A container that cannot be isolated does not start, and the reason can be read."""

import json
import os
import re
from pathlib import Path

import pytest
from cards import AGENT, UUID1, described
from world import HOOK, LEASES, variables


def refused(world, request, *flags, **options):
    result = world.container(request, "echo started", *flags, code=None, **options)
    assert result.returncode != 0 and result.stdout == ""
    assert "leased" not in world.states()
    return world.refusal()["message"]


def test_a_user_outside_the_group(either):
    assert refused(either, "any", user="outsider").startswith("outsider is not in the group gpuslot. Fix: sudo usermod")
    assert either.refusal(user="outsider")["user"] == "outsider"
    assert "not in the group" in either.gpuslot("run", "true", user="outsider", code=1).stderr


def test_no_service(either):
    either.stop_service()
    assert "sudo -b gpuslot service" in refused(either, "slot0")
    assert either.agents("slot0", user="root") == [AGENT["slot0"]]


def test_no_fence_is_needed_where_there_is_no_other_gpu(either):
    either.forget()
    either.change_hardware({"gpus": described("two-radeon")["gpus"][:2]})
    either.start_service()
    assert either.agents("any", "--cgroups=disabled") == [AGENT["slot1"]]
    either.hold("any", "--cgroups=disabled")
    assert either.slot("slot0")["holders"][0]["isolation"] == "none"


def test_a_container_that_was_handed_other_gpus_needs_the_fence(world):
    world.precreate = False
    world.fresh("mixed")
    world.container("intel", "true", "--cgroups=disabled")
    assert "cgroup" in refused(world, "intel", "--cgroups=disabled", "--device=/dev/dri")


def test_a_container_with_no_cgroup_of_its_own(either):
    assert "no cgroup of its own" in refused(either, "any", "--cgroups=disabled")


@pytest.mark.parametrize("stage", ["prestart", "poststop"])
@pytest.mark.parametrize("text,message", [
    ("", "not valid JSON"), ("{", "not valid JSON"), ("[]", "no valid container 'id'"),
    ('{"id": "../x", "pid": 1}', "no valid container 'id'"), ("[" * 100_000, "nested more than"),
    (" " * (17 << 20), "larger than the limit"), (json.dumps(dict.fromkeys(range(500_000))), "limit of 10,000 keys"),
], ids=["empty", "cut", "list", "id", "deep", "huge", "wide"])
def test_malformed_hook_input(world, stage, text, message):
    world.running_job("slot0")
    assert message in world.run(HOOK, stage, input=text, user="ci1", code=1).stderr
    assert world.states() == ["leased", "free"]


@pytest.mark.parametrize("state,config,message", [
    ({"pid": "1"}, {}, "no valid 'pid'"), ({"pid": -1}, {}, "no valid 'pid'"), ({"pid": 4_000_000}, {}, "No such process"),
    ({"bundle": "here"}, {}, "no valid 'bundle'"), ({"bundle": "/nonexistent"}, {}, "config.json"),
    ({}, {"hooks": 5}, "ask for no GPU"), ({}, {"hooks": {"prestart": [{"path": HOOK, "args": [1]}]}}, "malformed"),
])
def test_a_malformed_container(world, folder, state, config, message):
    (folder / "config.json").write_text(json.dumps(config))
    text = json.dumps({"id": "a", "pid": os.getpid(), "bundle": str(folder)} | state)
    result = world.run(HOOK, "prestart", "--gpu", "any", input=text, code=None)
    assert result.returncode in (1, 2) and message in result.stderr
    assert os.listdir(LEASES) == []


def test_a_damaged_inventory_fails_closed_and_setup_recovers(either):
    Path("/run/gpuslot/inventory.json").write_text("{}")
    assert either.container("any", "true", code=None).returncode != 0
    assert "sudo gpuslot setup" in either.refusal()["message"]
    either.gpuslot("setup")
    assert either.agents("any") == [AGENT["slot0"]]


@pytest.mark.parametrize("key, number", [("wait_ms", 10**27), ("host_index", 2**32), ("host_index", -1)])
def test_a_stored_number_out_of_range_is_damage(world, key, number):
    inventory = Path("/run/gpuslot/inventory.json")
    inventory.write_text(re.sub(rf'"{key}":\d+', f'"{key}":{number}', inventory.read_text()))
    refusal = world.gpuslot("run", "true", code=1).stderr
    assert "is not a whole number from" in refusal and "sudo gpuslot setup" in refusal
    world.gpuslot("setup")
    world.gpuslot("run", "true")


def test_cooperative_needs_no_fence_and_no_cgroup(either):
    either.configure("isolation: cooperative")
    for slot, selector in (("slot0", "1"), ("slot1", UUID1)):
        output = either.container(slot, "rocm-agents; ls /dev/dri | grep -c render; env", "--cgroups=disabled").stdout
        assert output.splitlines()[:2] == [AGENT[slot], "2"]
        assert variables(output)["ROCR_VISIBLE_DEVICES"] == selector
    either.hold("slot0")
    assert either.slot("slot0")["holders"][0]["isolation"] == "cooperative"


def test_cooperative_counts_excluded_cards(either):
    either.configure("isolation: cooperative\nexclude: 0c:00.0")
    for user in ("ci1", "root"):
        assert either.agents("slot0", user=user) == [AGENT["slot0"]]


@pytest.mark.parametrize("requests", [["any"], ["slot0", "slot1"]], ids="+".join)
def test_cooperative_refuses_what_only_precreate_could_select(world, requests):
    world.configure("isolation: cooperative")
    assert world.agents(requests) == sorted(AGENT.values())[:len(requests)]
    world.precreate = False
    assert "only the precreate hook can set" in refused(world, requests)
