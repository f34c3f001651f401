"""What earlier releases have stored opens whole. The samples in format-1 are files that those releases wrote."""

import json
import os
import pwd
import shutil
from pathlib import Path

import pytest
from processes import identity, until
from world import HISTORY, LEASES, QUEUE, reachable, served

SAMPLES = Path(__file__).with_name("format-1")


def go_back_to_members_folders(world):
    """As they were up to release 0.4."""
    world.stop_service()
    for path, mode in ((LEASES, 0o1775), (QUEUE, 0o1775), (HISTORY, 0o664)):
        shutil.chown(path, group="gpuslot")
        path.chmod(mode)


def upgrade(world, code=0):
    world.gpuslot("setup", code=code)
    world.start_service()


def revive(sample, processes, user="root", **changes):
    """Puts a sample lease into the table, with these processes in the place of those that it names."""
    lease = json.loads(sample.read_text()) | {"boot": Path("/proc/sys/kernel/random/boot_id").read_text().strip(), "processes": processes, "since_ms": 1}
    lease = {key: value for key, value in lease.items() if key != "watcher"} | ({"ends_ms": 1 << 40} if "ends_ms" in lease else {}) | changes
    path = LEASES / f"lease-{processes[0].split()[0]}-{'0' * 32}"
    path.write_text(json.dumps(lease))
    os.chown(path, pwd.getpwnam(user).pw_uid, -1)
    return path


def holders(world):
    return [sorted((each["name"], each["isolation"]) for each in slot["holders"]) for slot in world.status()["slots"]]


def test_the_files_of_release_0_2(world):
    world.forget()
    shutil.copytree(SAMPLES / "0.2.0/state", "/var/lib/gpuslot")
    world.configure("broken", code=1)
    assert [(slot["name"], slot["state"], slot["reason"]) for slot in world.status()["slots"]] == [
        ("slot0", "missing", "not found when gpuslot setup last ran"), ("slot1", "offline", "fan"), ("slot2", "free", None)]
    assert [slot["shares"] for slot in world.status()["slots"]] == [2, 2, 2]
    assert [(event["event"], event.get("held_seconds")) for event in world.events()] == [("leased", None), ("released", 61.5)]
    go_back_to_members_folders(world)
    revive(SAMPLES / "0.2.0/lease.json", [f"{world.spawn('cat').pid} {os.stat('/proc/self/ns/pid').st_ino} 0 0 0"])
    upgrade(world, code=1)
    assert holders(world)[2] == [("web", "fenced")]


def test_a_lease_of_release_0_2_for_init_is_nobodys_job(world):
    go_back_to_members_folders(world)
    revive(SAMPLES / "0.3.0/run/leases/lease-223-5e2caf85d03fbc1bd45177c26cf9c280", [identity(1)])
    upgrade(world)
    assert world.running_job("any", user="root").slots == "slot1"
    world.gpuslot("release", "--pid=1")
    assert world.states() == ["free", "leased"]


def test_the_files_and_live_leases_of_release_0_3(world):
    shutil.copytree(SAMPLES / "0.3.0/state", "/var/lib/gpuslot", copy_function=shutil.copyfile, dirs_exist_ok=True)
    for sample in (SAMPLES / "0.3.0/run").glob("*.json"):
        shutil.copyfile(sample, Path("/run/gpuslot", sample.name))
    go_back_to_members_folders(world)
    worker, command, keeper, run, container = processes = [world.spawn("sh", "-c", "echo; exec cat", user="ci1") for _ in range(5)]
    for process in processes:
        process.stdout.readline()
    for sample, named in zip(sorted((SAMPLES / "0.3.0/run/leases").iterdir()), ([worker], [command, keeper, run], [container]), strict=True):
        revive(sample, [identity(process.pid) for process in named], "ci1")
    world.start_service()

    for has_run_setup in (False, True):
        if has_run_setup:
            world.configure("broken", code=1)
        assert [(slot["name"], slot["state"], slot["shares"]) for slot in world.status()["slots"]] == [("left", "offline", 2), ("right", "drained", 1)]
        assert world.slot("left")["reason"] == "fan" and holders(world) == [[("worker", "none")], [("inner", "fenced"), ("outer", "fenced")]]
        assert [event["event"] for event in world.events()[:8]] == ["leased", "released", "refused", "leased", "leased", "leased", "offline", "drained"]
        assert json.loads(world.gpuslot("report", "--json").stdout)["total"].items() >= {"jobs": 3, "failures": 1, "refusals": 1}.items()

    world.gpuslot("resume")
    assert "can never be met" in world.gpuslot("run", "--gpu=big", "true", user="ci2", code=69).stderr
    waiter = world.waiting_job("big")
    command.communicate()
    assert world.waiting()
    container.communicate()
    assert served(waiter) == "right"
    world.gpuslot("cancel", "left")
    until(lambda: worker.poll() is not None and holders(world)[0] == [])


def test_the_files_and_live_leases_of_release_0_4(world):
    samples = SAMPLES / "0.4.0"
    go_back_to_members_folders(world)
    shutil.copytree(samples / "state", "/var/lib/gpuslot", copy_function=shutil.copyfile, dirs_exist_ok=True)
    shutil.copytree(samples / "run/queue", QUEUE, dirs_exist_ok=True, copy_function=shutil.copyfile)
    QUEUE.chmod(0o1775)
    for sample in (samples / "run").glob("*.json"):
        shutil.copyfile(sample, Path("/run/gpuslot", sample.name))
    worker, command, run, container = (world.shell() for _ in range(4))
    for sample, named in zip(sorted((samples / "run/leases").iterdir()), ([worker], [command, run], [container]), strict=True):
        for process in named:
            process.type("true")
        revive(sample, [identity(process.pid) for process in named], "ci1")
    world.write("/etc/gpuslot/config.yaml", (samples / "state/last-good-config.yaml").read_text())
    upgrade(world)

    assert [(slot["name"], slot["state"], slot["reason"]) for slot in world.status()["slots"]] == [("left", "offline", "fan"), ("right", "leased", None)]
    assert [[name for name, _ in each] for each in holders(world)] == [["worker"], ["inner", "outer"]]
    assert json.loads(world.gpuslot("report", "--json").stdout)["total"].items() >= {"jobs": 4, "failures": 1, "refusals": 1}.items()
    assert [world.gpuslot("wait", job, code=None).returncode for job in ("3bf87619", "95971fcc", "9f826c96")] == [3, 0, 1]
    assert world.run("find", "/var/lib/gpuslot", LEASES, QUEUE, "-writable", user="ci1").stdout == ""
    for process in (worker, command, container):
        process.communicate()
    until(lambda: holders(world) == [[], []])


@pytest.mark.parametrize("lie", ["its process", "root's name", "a second link", "a container's cgroup", "a job's cgroup"])
def test_an_old_lease_file_gives_no_right_to_signal_fence_or_admit(world, lie):
    world.configure("unleased: deny")
    other, own = world.shell(user="ci2"), world.shell()
    cgroup = other.type("sed -n s/^0:://p /proc/self/cgroup")[1][0]
    own.type("true")
    go_back_to_members_folders(world)
    changes = {"a container's cgroup": {"kind": "container", "container": "ci2", "isolation": "fenced", "cgroup": cgroup},
               "a job's cgroup": {"isolation": "fenced", "cgroup": cgroup}}.get(lie, {"uid": 0})
    named = own if "cgroup" in lie else other
    path = revive(min((SAMPLES / "0.4.0/run/leases").iterdir()), [identity(named.pid), identity(world.shell().pid)], "root" if lie == "a second link" else "ci1", ends_ms=2, **changes)
    if lie == "a second link":
        path.chmod(0o660)
        os.link(path, "/run/gpuslot/lock")
    upgrade(world)
    world.gpuslot("check", code=None)
    until(lambda: world.states() == ["free", "free"])
    assert other.type(reachable()) == (0, [])
