"""What earlier releases have stored opens whole. The samples in format-1 are files that those releases wrote."""

import json
import os
import pwd
import shutil
from pathlib import Path

from processes import identity, is_running, until
from world import LEASES, served

SAMPLES = Path(__file__).with_name("format-1")


def revive(sample, processes, user="root"):
    """Puts a sample lease into the table, with these processes in the place of those that it names."""
    lease = json.loads(sample.read_text()) | {"boot": Path("/proc/sys/kernel/random/boot_id").read_text().strip(), "processes": processes, "since_ms": 1}
    lease = {key: value for key, value in lease.items() if key != "watcher"} | ({"ends_ms": 1 << 40} if "ends_ms" in lease else {})
    path = LEASES / f"lease-{processes[0].split()[0]}-{'0' * 32}"
    path.write_text(json.dumps(lease))
    os.chown(path, pwd.getpwnam(user).pw_uid, -1)


def holders(world):
    return [[(each["name"], each["isolation"]) for each in slot["holders"]] for slot in world.status()["slots"]]


def test_the_files_of_release_0_2(world):
    world.forget()
    shutil.copytree(SAMPLES / "0.2.0/state", "/var/lib/gpuslot")
    world.configure("broken", code=1)
    assert [(slot["name"], slot["state"], slot["reason"]) for slot in world.status()["slots"]] == [
        ("slot0", "missing", "not found when gpuslot setup last ran"), ("slot1", "offline", "fan"), ("slot2", "free", None)]
    assert [slot["shares"] for slot in world.status()["slots"]] == [2, 2, 2]
    assert [(event["event"], event.get("held_seconds")) for event in world.events()] == [("leased", None), ("released", 61.5)]
    revive(SAMPLES / "0.2.0/lease.json", [f"{world.spawn('cat').pid} {os.stat('/proc/self/ns/pid').st_ino} 0 0 0"])
    assert holders(world)[2] == [("web", "fenced")]


def test_a_lease_of_release_0_2_for_init_is_nobodys_job(world):
    revive(SAMPLES / "0.3.0/run/leases/lease-223-5e2caf85d03fbc1bd45177c26cf9c280", [identity(1)])
    assert world.running_job("any", user="root").slots == "slot1"
    world.gpuslot("release", "--pid=1")
    assert world.states() == ["free", "leased"]


def test_the_files_and_live_leases_of_release_0_3(world):
    shutil.copytree(SAMPLES / "0.3.0/state", "/var/lib/gpuslot", copy_function=shutil.copyfile, dirs_exist_ok=True)
    for sample in (SAMPLES / "0.3.0/run").glob("*.json"):
        shutil.copyfile(sample, Path("/run/gpuslot", sample.name))
    worker, command, keeper, run, container = processes = [world.spawn("sh", "-c", "echo; exec cat", user="ci1") for _ in range(5)]
    for process in processes:
        process.stdout.readline()
    for sample, named in zip(sorted((SAMPLES / "0.3.0/run/leases").iterdir()), ([worker], [command, keeper, run], [container]), strict=True):
        revive(sample, [identity(process.pid) for process in named], "ci1")

    for has_run_setup in (False, True):
        if has_run_setup:
            world.configure("broken", code=1)
        assert [(slot["name"], slot["state"], slot["shares"]) for slot in world.status()["slots"]] == [("left", "offline", 2), ("right", "drained", 1)]
        assert world.slot("left")["reason"] == "fan" and holders(world) == [[("worker", "none")], [("outer", "fenced"), ("inner", "fenced")]]
        assert [event["event"] for event in world.events()[:8]] == ["leased", "released", "refused", "leased", "leased", "leased", "offline", "drained"]
        assert json.loads(world.gpuslot("report", "--json").stdout)["total"].items() >= {"jobs": 3, "failures": 1, "refusals": 1}.items()

    world.gpuslot("resume")
    assert "can never be met" in world.gpuslot("run", "--gpu=big", "true", user="ci2", code=69).stderr
    waiter = world.waiting_job("big")
    command.communicate()
    container.communicate()
    assert world.waiting() and is_running(keeper.pid)
    keeper.communicate()
    run.communicate()
    assert served(waiter) == "right"
    world.gpuslot("cancel", "left")
    until(lambda: worker.poll() is not None and holders(world)[0] == [])
