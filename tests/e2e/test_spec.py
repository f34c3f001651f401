"""Which names the spec has, how large it is, and that the nodes at its top give no container another's GPU."""

import json
import shutil
from pathlib import Path

import pytest
from cards import AGENT, CARD, RENDER, described
from world import SPEC, reachable

ENGINES = [("ci1", "crun"), ("ci1", "runc"), ("root", "runc")]


def nodes_by_name():
    """What an engine hands to a container that asks for each name, before any hook has run."""
    spec = json.loads(SPEC.read_text())
    return {device["name"]: {Path(node["path"]).name for owner in (spec, device) for node in owner["containerEdits"].get("deviceNodes", [])}
            for device in spec["devices"]}


def cards(count, driver):
    return {"gpus": [{"pci": f"0000:{number + 1:02x}:00.0", "driver": driver, "device": "740f", "render": 128 + number, "card": number}
                     | ({"gfx": 90010, "unique_id": f"{number + 1:x}"} if driver == "amdgpu" else {}) for number in range(count)]}


def test_every_count_up_to_eight_needs_no_configuration(either):
    either.fresh("eight-instinct")
    either.running_job("slot0")
    for count in (3, 7):
        assert len(either.agents(f"any-{count}")) == count
    assert [name for name in nodes_by_name() if name.startswith("any-")] == [f"any-{count}" for count in range(2, 9)]
    either.fresh(cards(3, "i915"))
    assert either.container("any-3", "ls /dev/dri | grep -c render").stdout == "3\n"
    assert "any-4" not in nodes_by_name()


def test_each_node_is_listed_once_on_63_partitions(world):
    world.fresh("partitioned")
    assert SPEC.read_text().count('"path":"/dev/dri/renderD138"') == 1 and SPEC.stat().st_size < 45_000


@pytest.mark.parametrize("driver,config", [("amdgpu", ""), ("amdgpu", "isolation: cooperative"), ("amdgpu", "precreate: false"), ("i915", "")])
def test_the_spec_grows_in_line_with_the_slots(world, driver, config):
    sizes = []
    for count in (10, 100):
        world.forget()
        world.change_hardware(cards(count, driver), setup=False)
        world.configure(f"health: {{probe: none}}\n{config}")
        sizes.append(SPEC.stat().st_size)
    assert sizes[1] < 10 * sizes[0]


@pytest.mark.parametrize("user,runtime", ENGINES)
def test_a_named_slot_is_offered_every_node_and_can_open_its_own(either, user, runtime):
    assert {*RENDER.values(), *CARD.values()} < nodes_by_name()["slot1"]
    output = either.container("slot1", "ls /dev/dri; " + reachable("*").replace("/run/lab/host", ""), user=user, runtime=runtime).stdout
    assert output.split() == [CARD["slot1"], RENDER["slot1"], CARD["slot1"], "kfd", RENDER["slot1"]]


@pytest.mark.parametrize("host,config,name,nodes", [
    ("two-radeon", "exclude: 0c:00.0", "any", "kfd renderD129 card2"),
    ("two-radeon", "slots: {one: 09:00.0}", "all", "kfd renderD129 card2"),
    ("two-radeon", "precreate: false", "slot0", "kfd renderD129 card2"),
    ("two-radeon", "isolation: cooperative", "slot0", "kfd renderD128 renderD129 card2"),
    ("mixed", "", "intel", "renderD129 card1"),
    ("mixed", "", "amd", "kfd renderD130 card2"),
    ("mixed", "isolation: cooperative", "intel", "renderD129 card1")])
def test_elsewhere_a_name_brings_only_the_nodes_that_it_can_get(world, host, config, name, nodes):
    world.fresh(host)
    world.configure(config)
    assert nodes_by_name()[name] == set(nodes.split())


def test_a_named_card_that_needs_no_fence_still_starts_without_one(either):
    either.fresh(cards(2, "i915"))
    assert either.container("slot1", "ls /dev/dri", "--cgroups=disabled").stdout.split() == ["by-path", "card1", "renderD129"]


@pytest.mark.parametrize("user,runtime", ENGINES)
def test_a_pulled_card_does_not_stop_the_other_slot(either, user, runtime):
    either.change_hardware({"gpus": described("two-radeon")["gpus"][:2]}, setup=False)
    if user != "root" and not either.precreate:
        # Such a runtime mounts every node of the spec, so it needs the setup that udev starts.
        either.container("slot1", "true", runtime=runtime, code=127)
        either.gpuslot("setup")
    assert not Path("/dev/dri", RENDER["slot0"]).exists()
    assert either.agents("slot1", user=user, runtime=runtime) == [AGENT["slot1"]]


def test_the_counts_of_an_earlier_setup_hold_until_the_next(world):
    world.fresh("eight-instinct")
    world.configure("counted: [any-2, any-4]")
    shutil.rmtree("/etc/gpuslot")
    assert len(world.agents("any-4")) == 4 and "any-3" not in nodes_by_name()
    assert "change counted: from any-2, any-4 to any-2, any-3, " in world.gpuslot("setup", "--check").stdout
    world.gpuslot("setup")
    assert len(world.agents("any-3")) == 3
