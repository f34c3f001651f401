"""Several users on one host: the fair queue, limits for each user, and draining."""

import pytest
from cards import AGENT, use_kfd
from processes import kill, until
from world import GATE, IMAGE, devices, served, stranger


def test_fifty_jobs_of_one_user_do_not_keep_another_out(world):
    world.configure("queue: {order: fair}")
    holders = [world.running_job("any") for _ in range(2)]
    for _ in range(50):
        world.job("any")
    until(lambda: len(world.waiting()) == 50)
    other = world.waiting_job("any", user="ci2")
    assert world.waiting()[0]["user"] == "ci2"
    holders[1].communicate()
    assert served(other) == "slot1"


def test_of_users_who_hold_as_much_the_one_served_longest_ago_is_next(world):
    world.configure("queue: {order: fair}\nexclude: 0c:00.0")
    for user in ("ci2", "ci1"):
        world.gpuslot("run", "true", user=user)
    holder = world.running_job("any", user="root")
    jobs = [(user, world.waiting_job("any", user=user)) for user in ("ci1", "ci1", "ci2", "ci2", "ci3")]
    for turn in (4, 2, 0, 3, 1):
        holder.communicate()
        holder = jobs[turn][1]
        assert served(holder) == "slot0"


def test_per_user(either):
    either.configure("queue: {per_user: 1}\nwait: 0")
    holder = either.running_job("slot1")
    assert "queue.per_user allows one user 1" in either.gpuslot("run", "--gpu=any-2", "true", user="ci1", code=69).stderr
    assert either.container("any", "true", code=None).returncode != 0 and "allows one user 1 slot at a time" in either.refusal()["message"]
    waiter = either.waiting_job("slot0")
    assert either.agents("any", user="ci2") == [AGENT["slot0"]]
    holder.communicate()
    assert served(waiter) == "slot0"


def test_a_slots_users(world):
    world.run("groupadd", "-f", "gpu-dev")
    world.undo.append(lambda: world.run("groupdel", "gpu-dev"))
    warnings = world.configure('slots: {a: {gpus: 09:00.0, users: [ci1, "@gpu-dev", nobody2]}, b: {gpus: 0c:00.0}}').stderr
    assert "'nobody2' in 'users' is no user" in warnings
    assert world.agents("any", user="ci1") == [AGENT["slot0"]] and world.agents("any", user="ci2") == world.agents("all", user="ci2") == [AGENT["slot1"]]
    assert "not among the slot's 'users'" in world.gpuslot("run", "--gpu=09:00.0", "true", user="ci2", code=69).stderr
    assert "leave this user 1 slot" in world.gpuslot("run", "--gpu=any-2", "true", user="ci2", code=69).stderr
    world.running_job("b", user="ci3")
    waiter = world.waiting_job("any", user="ci2")
    assert world.running_job("any", flags=["--wait=0"]).communicate()
    world.run("usermod", "-aG", "gpu-dev", "ci2")
    world.gpuslot("check")
    assert served(waiter) == "a"


def test_a_waiter_is_told_its_place_and_whom_a_free_slot_is_reserved_for(world):
    world.running_job("slot0")
    world.waiting_job("all", user="ci2", flags=["--name=nightly"])
    second = world.waiting_job("slot1", flags=["--verbose"])
    assert second.stderr.readline() == f"gpuslot: waiting: slot1 (0000:0c:00.0) is reserved for job {world.waiting()[0]['id'][:8]} (nightly) of ci2; number 2 in the queue\n"
    third = world.waiting_job("slot1", flags=["--verbose"])
    assert third.stderr.readline().endswith("; number 3 in the queue\n")
    second.kill()
    assert third.stderr.readline().endswith("; number 2 in the queue\n")


def test_drain_returns_when_holders_and_foreign_work_have_gone(world):
    world.configure("health: {foreign: false}")
    holder, foreigner = world.running_job("slot0"), stranger(world)
    use_kfd(foreigner.pid, queue_on="slot1")
    assert "still busy" in world.gpuslot("drain", "--wait=0", code=75).stderr
    drain = world.spawn("gpuslot", "drain")
    assert "(sh) of ci1 on slot0" in drain.stdout.readline() and f"process {foreigner.pid} (cat) on 0000:0c:00.0" in drain.stdout.readline()
    waiter = world.waiting_job("any", user="ci2")
    holder.communicate()
    assert "still busy after 1s: process" in world.gpuslot("drain", "--wait=1s", code=75).stderr and drain.poll() is None
    kill(foreigner.pid)
    assert drain.wait() == 0 and world.states() == ["drained", "drained"] and len(world.waiting()) == 1
    world.gpuslot("resume")
    assert served(waiter) == "slot0"


def test_a_drain_is_apart_from_offline_marks_and_ends_with_the_boot(world):
    world.configure("health: {probe: [touch, /run/lab/probed]}")
    world.gpuslot("offline", "slot0", "--reason=fan")
    assert "only root" in world.gpuslot("drain", user="ci1", code=1).stderr
    world.gpuslot("drain")
    world.gpuslot("online", "slot1")
    assert "not probed" in world.gpuslot("check").stdout and world.states() == ["offline", "drained"]
    assert "slot0 (0000:09:00.0) is offline" in world.gpuslot("resume").stdout
    world.gpuslot("drain", "slot1")
    assert world.states() == ["offline", "drained"]
    world.reboot()
    assert world.states() == ["offline", "free"] and world.slot("slot0")["reason"] == "fan"


def test_a_gated_worker_with_no_job_does_not_hold_a_drain_up_and_starts_none(world):
    container = " ".join(world.podman_run("--rm", "-i", *devices("any"), IMAGE, "sh", "-c", "'echo started; read end'"))
    worker = world.spawn("sh", "-c", f"{GATE} 2>&1; while read job; do {container}; done", user="ci1")
    assert worker.stdout.readline().startswith("gpuslot: worker")
    world.gpuslot("drain", "--wait=0")
    print(file=worker.stdin, flush=True)
    until(world.waiting)
    world.gpuslot("resume")
    assert worker.stdout.readline() == "started\n"
    assert "container" in world.gpuslot("drain", "--wait=0", code=75).stderr


@pytest.mark.parametrize("again,reason", [([], "fan"), (["--reason=fan"], "fan"), (["--reason=cable"], "fan; cable")])
def test_offline_hides_neither_foreign_use_nor_an_earlier_reason(world, again, reason):
    world.configure("health: {probe: 'echo too hot; false'}")
    world.gpuslot("check", "slot0", code=1)
    use_kfd(pid := stranger(world).pid, queue_on="slot0")
    world.gpuslot("offline", "slot0", "--reason=fan")
    world.gpuslot("offline", "all", *again)
    assert world.slot("slot0")["reason"].splitlines() == [
        reason, "also unhealthy: the probe failed with exit status 1", "too hot", f"also foreign: process {pid} (cat) has a compute queue"]
