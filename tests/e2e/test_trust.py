"""A lease file is a member's word. Here ci1 forges them, and ci2 and root must come to no harm."""

import json
import os
import pwd
import random
from pathlib import Path

import pytest
from cards import AGENT, RENDER
from processes import identity, is_running, until
from world import IMAGE, LEASES, QUEUE, devices, lease_of, reachable

FORGER = pwd.getpwnam("ci1").pw_uid if "LAB_SCRATCH" in os.environ else None
# It notes every signal that can be noted, and runs each line of its input.
VICTIM = """
import signal, subprocess, sys
signal.pthread_sigmask(signal.SIG_BLOCK, set(signal.valid_signals()) - {signal.SIGCHLD})
print(flush=True)
for line in sys.stdin:
    print(sorted(signal.sigpending()), *subprocess.run(line, shell=True, capture_output=True, text=True).stdout.split(), flush=True)
"""


def victim(world, user, *prefix):
    process = world.spawn(*prefix, "python3", "-c", VICTIM, user=user)
    process.stdout.readline()

    def ask(line):
        print(line, file=process.stdin, flush=True)
        return process.stdout.readline().strip()

    process.ask = ask
    return process


def plant(name, content, folder=LEASES):
    (folder / name).write_text(json.dumps(content))
    os.chown(folder / name, FORGER, -1)


def holder(world, slot):
    return json.loads(lease_of(world.slot(slot)["holders"][0]["pid"]).read_text())


def forgers_process(world):
    process = world.spawn("cat", user="ci1")
    until(lambda: Path(f"/proc/{process.pid}/comm").read_text() == "cat\n")
    return process


def honest_lease(world):
    job = world.running_job("slot1")
    lease = holder(world, "slot1")
    job.communicate()
    return {key: value for key, value in lease.items() if key not in ("watcher", "cgroup")}


@pytest.mark.parametrize("user", ["ci2", "root"])
@pytest.mark.parametrize("kind", ["lease", "wait"])
def test_no_forged_field_reaches_another_users_processes_or_gpu(world, user, kind):
    dice = random.Random(1)
    own = honest_lease(world)
    world.gpuslot("offline", "slot1")
    inside, outside = victim(world, user, "gpuslot", "run", "--gpu=slot0", "--"), victim(world, user)
    theirs = holder(world, "slot0")
    job, command, run, bystander = theirs["id"], *theirs["processes"], identity(outside.pid)
    lies = {
        "id": ["", job, job[:8]], "uid": [0, theirs["uid"]], "member": [0, theirs["uid"]], "kind": ["container", "probe", "starting"],
        "parent": [job], "root": [job], "counted_in": [job], "exclusive_in": [job], "container": [job], "name": [job],
        "processes": [[command], [bystander], [command, run], ["OWN", bystander], ["OWN", theirs["watcher"], run], [identity(1)]],
        "watcher": [theirs["watcher"], command, bystander], "cgroup": [theirs["cgroup"], theirs["cgroup"] + "/.", f"/ci1/..{theirs['cgroup']}", "/", f"/{user}"],
        "gpus": [theirs["gpus"]], "slots": [["slot0"]], "nodes": [["226:129"]], "partitions": [{"0000:09:00.0": 8}], "shares": [1000],
        "requests": [["slot0"], ["all"]], "scheduler": ["slurm"], "allocation": [theirs["gpus"]], "sharing_job": ["7"], "min_vram": [1],
        "since_ms": [0], "waited_ms": [1 << 40], "deadline_ms": [1 << 40], "ends_ms": [0], "standby": [True], "even_offline": [True],
        "isolation": ["none"], "passed_over": ["slot0"], "boot": [""], "format": [0],
        "program": ["\x1b[2J"], "words": [1, 1 << 31], "idle_limit_ms": [1], "every_share": [True]}
    assert set(lies) >= set(theirs)
    forgeries = [{field: value} for field, values in lies.items() for value in values]
    likely = {"gpus": theirs["gpus"], "parent": job, "root": job, "allocation": theirs["gpus"]}
    forgeries += [{field: dice.choice(lies[field]) for field in dice.sample(sorted(set(lies) - {"boot", "format"}), 4)} | (likely if number % 2 else {}) for number in range(20)]
    for forgery in forgeries:
        process = forgers_process(world)
        forged = own | {"processes": ["OWN", "OWN"], "gpus": theirs["gpus"], "ends_ms": 0} | forgery
        forged["processes"] = [identity(process.pid) if each == "OWN" else each for each in forged["processes"]]
        plant(f"lease-{process.pid}-0" if kind == "lease" else "wait-1-0", forged, LEASES if kind == "lease" else dice.choice([LEASES, QUEUE]))

        asks = ["env", f"GPUSLOT_JOB={forged['id']}", "gpuslot", "run", "--wait=0", "--gpu=slot0", "echo", "granted"]
        assert world.run(*asks, user="ci1", code=None).stdout == "", forgery
        assert outside.ask("gpuslot run --wait=0 echo joined; echo $?") == "[] 75", forgery
        assert inside.ask("gpuslot run --wait=0 true; echo $?") == "[] 0", forgery
        assert world.events("--event=leased", "-n1")[0]["nested"]
        if forged["kind"] in ("starting", "probe"):  # nothing terminates those, and check would wait for them
            process.kill()
        if kind == "wait" and forged["id"] not in ("", job, job[:8]):
            world.gpuslot("cancel", forged["id"], code=None)
        world.gpuslot("check", code=None)
        assert inside.ask(reachable()) == f"[] {RENDER['slot0']}", forgery
        assert outside.ask(reachable()) == "[] renderD128 renderD129", forgery
        assert all(is_running(int(each.split()[0])) for each in (run, theirs["watcher"])), forgery
        process.kill()
        for path in [*LEASES.iterdir(), *QUEUE.iterdir()]:
            if path.stat().st_uid == FORGER:
                path.unlink()


def test_a_lease_with_an_empty_id_ends_nobody_elses_job(world):
    other = world.running_job("slot0", user="ci2")
    process = forgers_process(world)
    plant(f"lease-{process.pid}-0", honest_lease(world) | {"id": "", "ends_ms": 0, "processes": [identity(process.pid)]})
    world.gpuslot("check")
    assert other.poll() is None and sorted(each["user"] for each in world.slot("slot0")["holders"]) == ["ci1", "ci2"]


@pytest.mark.parametrize("claimed", ["root", "ci2"])
def test_nobody_joins_a_job_for_the_user_that_its_file_names(either, claimed):
    worker = either.shell(user="ci2")
    worker.type("true")
    plant(f"lease-{worker.pid}-0", honest_lease(either) | {"uid": pwd.getpwnam(claimed).pw_uid, "processes": [identity(worker.pid)]})
    assert either.slot("slot1")["holders"][0]["user"] == "ci1"
    assert worker.type("gpuslot run --wait=0 printenv GPUSLOT_SLOT") == (0, ["slot0"])
    either.podman_users.add("ci2")
    assert worker.type(" ".join(either.podman_run("--rm", *devices("any"), IMAGE, "rocm-agents"))) == (0, [AGENT["slot0"]])


def test_a_container_of_a_forged_job_does_not_get_the_gpu_that_it_claims(either):
    either.running_job("slot0", user="ci2")
    process = forgers_process(either)
    forged = honest_lease(either) | {"gpus": holder(either, "slot0")["gpus"], "since_ms": 0, "processes": [identity(process.pid)]}
    plant(f"lease-{process.pid}-0", forged)
    assert either.container("any", "echo granted", f"--annotation=gpuslot.job={forged['id']}", code=None).stdout == ""
    assert "held first" in either.refusal()["message"]


def test_a_copy_of_a_jobs_id_does_not_draw_in_roots_process(world):
    job = world.shell("gpuslot", "run", "--gpu=slot0", "--", user="ci2")
    world.allow_sudo("ci2")
    job.type("sudo gpuslot run sleep 600 >/dev/null 2>&1 & true")
    roots = until(lambda: [each["pid"] for each in world.slot("slot0")["holders"] if each["user"] == "root"])[0]
    until(lambda: Path(f"/proc/{roots}/comm").read_text() == "sleep\n")
    process = forgers_process(world)
    plant(f"lease-{process.pid}-0", honest_lease(world) | {"id": holder(world, "slot0")["id"], "ends_ms": 0, "processes": [identity(process.pid)]})
    world.gpuslot("check")
    assert process.wait() == -15 and is_running(roots)
    world.gpuslot("cancel", "slot0")
    assert not is_running(roots)


def test_cancelling_a_waiter_spares_one_whose_file_has_the_same_name(world):
    forged = honest_lease(world)
    world.running_job("all", user="ci2")
    world.waiting_job("any", user="ci2")
    [place] = QUEUE.iterdir()
    process = forgers_process(world)
    plant(place.name, forged | {"processes": [identity(process.pid)]})
    assert len(world.waiting()) == 2
    world.gpuslot("cancel", forged["id"])
    assert place.exists() and [waiter["user"] for waiter in world.waiting()] == ["ci2"]


def test_root_believes_no_lease_that_others_can_write_or_that_has_a_second_name(world):
    job = world.running_job("slot0", user="ci2", flags=["--time-limit=1h"])
    path = lease_of(world.slot("slot0")["holders"][0]["pid"])
    forged = json.dumps(holder(world, "slot0") | {"ends_ms": 0, "id": "a" * 32, "watcher": None})
    world.run("sh", "-ec", f"cat >/run/gpuslot/lock; ln /run/gpuslot/lock {LEASES}/{path.name.replace('.', 'a.', 1)}", input=forged, user="ci1")
    world.gpuslot("check", code=None)
    assert job.poll() is None and world.events("--event=cancelled") == []
