"""Clearing an AMD GPU's local memory between users, and only where that is safe."""

import pytest
from cards import card_file, use_kfd
from world import stranger


def on_linux(world, folder, release):
    world.mount("--bind", world.write(folder / "osrelease", release + "\n"), "/proc/sys/kernel/osrelease")


def cleaner_of(world, slot):
    [gpu] = world.slots()[slot]["gpus"]
    return world.write(f"/sys/bus/pci/devices/{gpu['pci']}/run_cleaner_shader", "", 0o200)


def pass_on(world, slot="slot0"):
    """Returns what the second user is told."""
    return [world.gpuslot("run", f"--gpu={slot}", "true", user=user).stderr for user in ("ci1", "ci2")][1]


@pytest.fixture
def cleaner(world, folder):
    on_linux(world, folder, "7.2.13")
    return cleaner_of(world, "slot0")


@pytest.mark.parametrize("holder", ["job", "container", "root"])
def test_the_cleaner_shader_runs_when_the_slot_passes_to_another_user(world, cleaner, holder):
    for _ in range(2):
        world.gpuslot("run", "--gpu=slot0", "true", user="ci1")
    world.gpuslot("run", "--gpu=slot1", "true", user="ci2")
    assert cleaner.read_text() == ""
    world.hold("slot0", user="ci2") if holder == "container" else world.running_job("slot0", user="ci2" if holder == "job" else "root")
    assert cleaner.read_text() == "0"


def test_it_names_the_partition(world, cleaner):
    world.fresh("partitioned")
    cleaner = cleaner_of(world, "slot3")
    assert pass_on(world, "slot3") == "" and cleaner.read_text() == "3"


@pytest.mark.parametrize("release, firmware, reason", [
    ("6.12.102+deb13-amd64", 88, "is not known to have the fix"), ("6.12.103+deb13-amd64", 88, None), ("6.12.122", 87, "has no cleaner shader for this card"),
    ("6.12.122", None, "has no cleaner shader for this card"), ("6.14.0-120-generic", 88, "is not known to have the fix"),
    ("7.2.12", 88, "is not known to have the fix"), ("7.2.13", None, None), ("7.20.13", 88, "is not known to have the fix")])
def test_by_default_it_runs_only_on_a_fixed_kernel_that_has_a_shader(world, folder, release, firmware, reason):
    world.fresh("eight-instinct")
    on_linux(world, folder, release)
    cleaner = cleaner_of(world, "slot0")
    version = world.write(cleaner.parent / "fw_version/mec_fw_version", f"{firmware or 0:#010x}\n")
    if firmware is None:
        version.unlink()
    assert pass_on(world) == "" and cleaner.read_text() == ("" if reason else "0")
    said = [line for line in world.gpuslot("doctor", user="ci1").stdout.splitlines() if "slot0" in line and "is not cleared" in line]
    assert [reason in line for line in said] == ([True] if reason else [])


@pytest.mark.parametrize("config, module, written", [("", "version", ""), ("", "taint", ""), ("health: {clean: always}", "version", "0"), ("health: {clean: never}", None, "")])
def test_a_module_from_dkms_is_in_doubt_and_the_operator_decides(world, cleaner, config, module, written):
    world.configure(config)
    if module:
        world.write(f"/sys/module/amdgpu/{module}", {"version": "6.10.5\n", "taint": "OE\n"}[module])
    assert pass_on(world) == "" and cleaner.read_text() == written


@pytest.mark.parametrize("other", ["a sharer", "a partition's holder", "a stranger"])
def test_it_never_runs_beside_other_work_on_the_card(world, cleaner, other):
    if other == "a partition's holder":
        world.fresh("partitioned")
        cleaner = cleaner_of(world, "slot0")
        world.running_job("slot1")
    elif other == "a sharer":
        world.configure("defaults: {shares: 2}")
        world.running_job("slot0")
    else:
        world.configure("health: {foreign: false}")
        use_kfd(stranger(world).pid, queue_on="slot0")
    assert "was not cleared after its last user" in pass_on(world) and cleaner.read_text() == ""
    assert "its card" in world.events("--event=uncleared")[0]["message"]


def test_a_cleaning_that_fails_is_logged_for_a_container_too(world, cleaner):
    cleaner.unlink()
    card_file("slot0", cleaner.name).symlink_to("/dev/full")
    world.gpuslot("run", "--gpu=slot0", "true", user="ci1")
    container = world.hold("slot0", user="ci2")
    [event] = world.events("--event=uncleared")
    assert event["user"] == "ci2" and event["container"] == container and "No space left" in event["message"]
