"""Cards that are split another way, or come late, with no event."""

import shutil
from pathlib import Path

import pytest
from cards import described
from world import served


def split(*counts, **more):
    """Cards with so many partitions each. They pass for an architecture that Debian 12's ROCm knows."""
    cards = described("partitioned")["gpus"]
    return {"gpus": [card | {"gfx": 90010, "partitions": count} | more for card, count in zip(cards, counts)]}


def rocminfo(world, *options, **more):
    """The addresses of the GPUs that the real rocminfo lists in a job."""
    output = world.gpuslot("run", *options, "rocminfo", **more).stdout
    ids = [int(line.split()[1]) for line in output.splitlines() if "BDFID" in line]
    return [f"{each >> 8:02x}:00.{each & 7}" for each in ids if each]


@pytest.mark.parametrize("before,after", [(4, 1), (1, 4), (4, 2), (2, 8)])
def test_a_card_that_was_split_another_way_is_passed_over(either, before, after):
    either.fresh(split(before, 1))
    either.change_hardware(split(after, 1), setup=False)
    assert either.states() == ["missing"] * before + ["free"]
    assert "its partitions have changed" in either.slot("slot0")["reason"]
    assert either.agents("any") == ["15:00.0 gfx90a"]


def test_the_other_cards_get_the_indices_that_they_have_now(world):
    world.fresh(split(4, 2))
    world.change_hardware(split(1, 2), setup=False)
    assert rocminfo(world, "--gpu=15:00.0/1") == ["15:00.1"]


def test_a_waiter_has_the_host_set_up_again_without_the_operator(world):
    world.fresh(split(4))
    world.change_hardware(split(2), setup=False)
    assert world.agents("any") == ["11:00.0 gfx90a"]
    assert world.states() == ["free", "free"]


def test_check_sets_the_host_up_again_and_only_then(world):
    world.fresh(split(4))
    world.write("/etc/gpuslot/config.yaml", "exclude: 11:00.0/0")
    assert len(world.gpuslot("check").stdout.splitlines()) == 4
    world.change_hardware(split(8), setup=False)
    assert len(world.gpuslot("check").stdout.splitlines()) == 7


def test_a_hive_whose_kfd_nodes_come_late_is_not_handed_out_without_them(world):
    world.fresh(split(1, 1, late=True))
    assert world.states() == ["missing"] * 2 and "no KFD nodes yet" in world.gpuslot("doctor", code=1).stdout
    waiter = world.waiting_job("any-2")
    world.change_hardware(split(1, 1), setup=False)
    assert served(waiter) == "slot0,slot1"
    waiter.communicate()
    assert world.agents("slot1") == ["15:00.0 gfx90a"]


def test_a_lone_card_whose_kfd_node_comes_late_is_set_up_again(world):
    card = described("two-radeon")["gpus"][1]
    world.fresh({"gpus": [card | {"late": True}]})
    world.change_hardware({"gpus": [card]}, setup=False)
    assert rocminfo(world) == ["0c:00.0"]


@pytest.mark.parametrize("after", [1, 2, 8])
@pytest.mark.parametrize("stored_by", ["this release", "0.2.0"])
def test_a_lease_on_a_partition_covers_whatever_replaces_it(world, after, stored_by):
    world.fresh(split(4, 1))
    holder = world.running_job("11:00.0/3")
    if stored_by == "0.2.0":
        world.restart_service(lambda lease: lease["held"].pop("partitions"))
    world.change_hardware(split(after, 1))
    # Release 0.2.0 did not note how many there were, so of its lease only a partition that has gone shows the change.
    assert world.states().count("leased") == (1 if (stored_by, after) == ("0.2.0", 8) else after)
    assert world.slot("slot4")["state"] == "free"
    holder.communicate()
    assert set(world.states()) == {"free"}


def test_a_jetson_is_refused_by_name(world):
    world.forget()
    world.change_hardware({"gpus": [{"platform": "13e00000.host1x", "driver": "drm", "render": 128, "card": 0}]}, setup=False)
    world.run("mknod", "/dev/nvmap", "c", "123", "50")
    world.undo.append(Path("/dev/nvmap").unlink)
    assert "Jetson" in world.gpuslot("setup").stderr and not Path("/run/cdi/gpuslot.json").exists()
    assert "Jetson" in world.gpuslot("run", "true", code=69).stderr and "Jetson" in world.gpuslot("doctor", code=1).stdout
    assert "Jetson" in world.configure("slots: {a: 'platform:13e00000.host1x'}", code=1).stderr
    shutil.rmtree("/etc/gpuslot")
