"""The state folders, damaged or in the hands of a member of the group."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
from world import CONFIG, HISTORY, HOOK, LEASES, SOCKET


def cut_short():
    for lease in LEASES.iterdir():
        lease.write_text('{"format": 2, "id"')


def lose_a_field():
    for lease in LEASES.iterdir():
        lease.write_text(lease.read_text().replace('"held"', '"other"'))


def lose_table():
    shutil.rmtree(LEASES)


def lose_run_folder():
    subprocess.run(["umount", "-l", "/run/gpuslot/twins"], check=True)
    shutil.rmtree("/run/gpuslot")


def try_any(world):
    return world.gpuslot("run", "--no-fence", "--wait=0", "printenv", "GPUSLOT_SLOT", user="ci3", code=None)


@pytest.mark.parametrize("holder", ["container", "run", "acquire"])
@pytest.mark.parametrize("damage", [cut_short, lose_a_field, lose_table, lose_run_folder])
def test_damage_frees_no_gpu_and_setup_recovers(world, holder, damage):
    if holder == "container":
        container = world.hold("slot0")
    elif holder == "run":
        job = world.running_job("slot0")
    else:
        pid = world.spawn("cat").pid
        world.gpuslot("acquire", "--gpu=slot0", f"--pid={pid}", user="ci1")
    damage()
    refused = try_any(world)
    if damage in (cut_short, lose_a_field):
        assert refused.stdout == "slot1\n"
    else:
        assert refused.stdout == "" and "gpuslot setup" in refused.stderr, refused.stderr
    HISTORY.write_text("")
    world.gpuslot("setup")
    assert world.slot("slot0")["holders"][0]["user"] == "ci1" and "damaged" not in world.gpuslot("status").stdout
    assert (world.states(), try_any(world).stdout) == (["leased", "free"], "slot1\n")
    assert world.gpuslot("setup").stderr == ""
    if holder == "container":
        world.remove(container)
    elif holder == "run":
        job.communicate()
    else:
        world.gpuslot("release", f"--pid={pid}", user="ci1")
    assert list(LEASES.iterdir()) == []
    lose_table()
    world.gpuslot("setup")
    assert world.states() == ["free", "free"]


def test_setup_brings_back_a_deleted_lease(world):
    world.hold("slot0")
    next(LEASES.iterdir()).unlink()
    world.gpuslot("setup")
    assert world.states() == ["leased", "free"]


@pytest.mark.parametrize("name", ["marks.json", "inventory.json"])
def test_other_damage_fails_closed_and_loses_no_mark(world, name):
    world.gpuslot("offline", "slot0")
    path = Path("/run/gpuslot", name)
    path.write_text("{")
    assert "gpuslot setup" in try_any(world).stderr
    world.gpuslot("setup")
    assert (world.states(), try_any(world).stdout) == (["offline", "free"], "slot1\n")


@pytest.mark.parametrize("stage", ["prestart", "precreate", "poststop"])
def test_endless_hook_input_is_refused(world, stage):
    assert "larger than the limit" in world.run("sh", "-c", f"yes | {HOOK} {stage}", user="ci1", code=1).stderr


def test_an_endless_configuration_is_refused(world):
    CONFIG.parent.mkdir()
    CONFIG.symlink_to("/dev/zero")
    assert "larger than the limit of 256 KiB" in world.gpuslot("setup", code=1).stderr


def test_a_lease_that_a_new_service_cannot_read_keeps_every_gpu_closed_until_it_is_removed(world):
    world.running_job("slot0")
    world.stop_service()
    cut_short()
    world.start_service()
    assert "sudo rm" in try_any(world).stderr and "sudo rm -r" in world.gpuslot("doctor", code=1).stdout
    next(LEASES.iterdir()).unlink()
    assert try_any(world).stdout == "slot0\n"


def test_a_member_can_write_nothing_but_the_socket(world):
    world.running_job("all")
    world.waiting_job("any")
    world.gpuslot("offline", "slot1")
    world.gpuslot("check")
    found = world.run("find", "/run/gpuslot", "/var/lib/gpuslot", "/run/cdi", "(", "-writable", "-o", "-user", "ci1", ")", "!", "-type", "c", user="ci1")
    assert found.stdout.split() == [str(SOCKET)]


def test_root_follows_no_link_that_a_member_plants(world, folder):
    secret = world.write(folder / "secret", json.dumps({"format": 1, "event": "refused", "message": "SECRET"}) + "\n", 0o600)
    world.run("sh", "-ec", f"ln -s {secret} $XDG_RUNTIME_DIR/gpuslot-refusal.json", user="ci2")
    for command in ("log", "metrics", "doctor"):
        result = world.gpuslot(command, code=None)
        assert "SECRET" not in result.stdout + result.stderr
