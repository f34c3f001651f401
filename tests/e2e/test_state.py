"""The state folders, damaged or in the hands of a member of the group."""

import json
import os
import shutil
from pathlib import Path

import pytest
from cards import AGENT
from processes import kill, monitors
from world import CONFIG, HISTORY, HOOK, LEASES, QUEUE


def cut_short():
    for lease in LEASES.iterdir():
        lease.write_text('{"format": 1, "id"')


def lose_a_field():
    for lease in LEASES.iterdir():
        lease.write_text(lease.read_text().replace('"since_ms"', '"other"'))


def lose_table():
    shutil.rmtree(LEASES)


def try_any(world):
    return world.gpuslot("run", "--no-fence", "--wait=0", "printenv", "GPUSLOT_SLOT", user="ci3", code=None)


@pytest.mark.parametrize("holder", ["container", "run", "acquire"])
@pytest.mark.parametrize("damage", [cut_short, lose_a_field, lose_table, "lose_run_folder"])
def test_damage_frees_no_gpu_and_setup_recovers(world, holder, damage):
    if holder == "container":
        container = world.hold("slot0")
    elif holder == "run":
        job = world.running_job("slot0")
    else:
        pid = world.spawn("cat").pid
        world.gpuslot("acquire", "--gpu=slot0", f"--pid={pid}", user="ci1")
    getattr(world, damage)() if isinstance(damage, str) else damage()
    refused = try_any(world)
    if damage in (cut_short, lose_a_field):
        assert refused.stdout == "slot1\n"
    else:
        assert refused.stdout == "" and "gpuslot setup" in refused.stderr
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


def test_a_damaged_lease_with_no_monitor_keeps_its_slot_closed_until_its_process_ends(world):
    job = world.running_job("slot0")
    kill(*monitors())
    cut_short()
    world.gpuslot("setup")
    assert world.states() == ["leased", "free"] and "sudo rm -r" in world.gpuslot("doctor", code=1).stdout
    assert "damaged lease" in world.gpuslot("run", "--gpu=slot0", "--wait=0", "true", code=75).stderr
    job.communicate()
    assert world.states() == ["free", "free"]


@pytest.mark.parametrize("name", ["marks.json", "inventory.json", "lock"])
def test_other_damage_fails_closed_and_loses_no_mark(world, name):
    world.gpuslot("offline", "slot0")
    path = Path("/run/gpuslot", name)
    path.unlink() if name == "lock" else path.write_text("{")
    assert "gpuslot setup" in try_any(world).stderr
    world.gpuslot("setup")
    assert (world.states(), try_any(world).stdout) == (["offline", "free"], "slot1\n")


def test_a_waiter_does_not_go_on_with_a_lock_that_was_replaced(world):
    holder = world.running_job("all")
    waiter = world.waiting_job("any")
    os.unlink("/run/gpuslot/lock")
    world.gpuslot("setup")
    holder.communicate()
    assert "lock was removed" in waiter.communicate()[1]


def test_a_member_can_change_only_the_leases_and_the_log(world):
    world.gpuslot("offline", "slot1")
    world.gpuslot("check")
    found = world.run("find", "/run/gpuslot", "/var/lib/gpuslot", "/run/cdi", "-writable", "!", "-type", "c", user="ci1").stdout.split()
    assert sorted(found) == ["/run/gpuslot/fence.sock", "/run/gpuslot/last-holders", str(LEASES), "/run/gpuslot/lock", "/run/gpuslot/presences", str(QUEUE), "/run/gpuslot/setup-wanted", "/run/gpuslot/trespass", str(HISTORY),
                             "/var/lib/gpuslot/history.old.jsonl", "/var/lib/gpuslot/jobs.tsv"]


def test_root_follows_and_waits_on_nothing_that_a_member_plants(world, folder):
    secret = world.write(folder / "secret", json.dumps({"format": 1, "event": "refused", "message": "SECRET"}) + "\n", 0o600)
    before = secret.read_text()
    world.running_job("slot0", user="ci2")
    line = json.loads(HISTORY.read_text())
    pid = world.slot("slot0")["holders"][0]["pid"]
    link = f"lease-{pid}-link." + next(LEASES.iterdir()).name.partition(".")[2]
    forged = [line | {"lease_file": name} for name in (f"../../..{secret}", f"lease-{pid}-a/../../../..{secret}", link)]
    world.run("sh", "-ec", f"""cat >>{HISTORY}; ln -s {secret} $XDG_RUNTIME_DIR/gpuslot-refusal.json
        cd {LEASES}; mkfifo lease-999999-a; ln -s {secret} lease-999998-a; ln -s {secret} {link}
        for folder in {LEASES} {QUEUE}; do cd $folder; ln -s {folder} wait-2-a; mkfifo wait-3-a; mkdir wait-1-a x; done""", user="ci2", input="".join(json.dumps(each) + "\n" for each in forged))
    for command in ("setup", "check", "status", "log", "metrics", "doctor", "run true"):
        result = world.gpuslot(*command.split(), code=1 if command == "doctor" else 0)
        assert "SECRET" not in result.stdout + result.stderr
    assert (list(folder.iterdir()), secret.read_text(), secret.stat().st_uid) == ([secret], before, 0)
    assert world.agents("any", user="root") == [AGENT["slot1"]]


@pytest.mark.parametrize("stage", ["prestart", "precreate", "poststop"])
def test_endless_hook_input_is_refused(world, stage):
    assert "larger than the limit" in world.run("sh", "-c", f"yes | {HOOK} {stage}", user="ci1", code=1).stderr


def test_an_endless_configuration_is_refused(world):
    CONFIG.parent.mkdir()
    CONFIG.symlink_to("/dev/zero")
    assert "larger than the limit of 256 KiB" in world.gpuslot("setup", code=1).stderr


def test_a_free_gpu_is_granted_between_an_upgrades_unpacking_and_its_setup(world):
    QUEUE.rmdir()
    assert try_any(world).stdout == "slot0\n" and world.waiting() == []
