"""No GPU is shared, and none stays locked."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from cards import AGENT, described
from processes import kill, parent_of, until
from world import HOOK, IMAGE, LEASES, QUEUE, devices


def holder_pid(world, slot):
    return world.slot(slot)["holders"][0]["pid"]


def test_racing_containers_of_several_users_never_share(either, folder):
    # mkdir fails if another container is inside its time on the same GPU.
    script = 'gpu=$(rocm-agents | tr " " _); mkdir /race/$gpu; sleep 0.2; rmdir /race/$gpu; echo $gpu'
    words = either.podman_run("--rm", f"--volume={folder}:/race", *devices("any"), IMAGE, "sh", "-ec", script)
    racers = [either.spawn(*words, user=user) for _ in range(4) for user in ("ci1", "ci2", "ci3")]
    results = [(*racer.communicate(timeout=240), racer.returncode) for racer in racers]
    assert {code for _, _, code in results} == {0}, results
    assert {output.strip().replace("_", " ") for output, _, _ in results} == set(AGENT.values())
    assert either.states() == ["free", "free"]


def test_racing_jobs_that_are_killed_never_share(world, folder):
    script = f'flock -n {folder}/$GPUSLOT_SLOT true || echo shared; exec flock -n -F {folder}/$GPUSLOT_SLOT sh -c "$1"'
    for slot in AGENT:
        world.write(folder / slot, "", 0o666)
    loop = 'for i in $(seq 15); do for end in "exit 0" "kill -9 \\$\\$" "kill -9 \\$PPID; sleep 0.01"; do '
    loop += 'gpuslot run -- sh -c "$0" - "$end" 2>/dev/null; done; done; echo done'
    racers = [world.spawn("sh", "-c", loop, script, user=user) for _ in range(3) for user in ("ci1", "ci2", "ci3")]
    assert [racer.communicate(timeout=240)[0] for racer in racers] == ["done\n"] * 9
    assert len(world.events("--event=leased")) == 9 * 45
    until(lambda: world.states() == ["free", "free"])


def test_status_names_the_holder(either):
    container = either.hold("slot1", "--name=web")
    [holder] = either.slot("slot1", user="outsider")["holders"]
    assert holder.items() >= {"container": container, "name": "web", "user": "ci1", "isolation": "fenced"}.items()
    assert either.gpuslot("status").stdout.splitlines()[2].split()[:6] == [
        "slot1", "leased", "container", container[:12], "(web)", "ci1"]


def test_sigkill_of_container_and_conmon_frees_that_slot_alone(either):
    either.hold("slot0")
    either.hold("slot1", user="ci2")
    waiter = either.waiting_job("any", user="ci3")
    pid = holder_pid(either, "slot1")
    kill(parent_of(pid), pid)
    assert waiter.stdout.readline() == "slot1\n"
    assert either.slot("slot0")["holders"][0]["user"] == "ci1"


@pytest.mark.parametrize("hidden", [False, True], ids=["visible", "hidepid"])
def test_a_reused_pid_holds_nothing(world, hidden):
    world.hold("slot0")
    world.hold("slot1")
    world.stop_service()
    pid = holder_pid(world, "slot1")
    kill(parent_of(pid), pid)

    def start_successor():
        """Another process or thread may take the pid first."""
        Path("/proc/sys/kernel/ns_last_pid").write_text(str(pid - 1))
        world.processes.append(subprocess.Popen(["sleep", "600"], start_new_session=True))
        return world.processes[-1].pid == pid

    until(lambda: not Path(f"/proc/{pid}").exists() and start_successor(), "a process with the same pid")
    if hidden:
        if tuple(map(int, os.uname().release.split(".")[:2])) < (6, 9):
            pytest.skip("before Linux 6.9, only /proc tells a process from its successor")
        world.mount("-t", "proc", "-o", "hidepid=2", "proc", "/proc")
    world.start_service()
    until(lambda: world.states(user="ci2") == ["leased", "free"])


def test_a_holder_hidden_by_hidepid_keeps_its_slot(world):
    container = world.hold("slot0")
    world.mount("-t", "proc", "-o", "hidepid=2", "proc", "/proc")
    world.run("test", "!", "-e", f"/proc/{holder_pid(world, 'slot0')}", user="ci2")
    world.gpuslot("run", "--gpu=slot0", "--wait=0", "true", user="ci2", code=75)
    assert world.agents("any", user="ci2") == [AGENT["slot1"]]
    waiter = world.waiting_job("slot0", user="ci2")
    world.remove(container)
    assert waiter.stdout.readline() == "slot0\n"


@pytest.mark.parametrize("namespace", [["--pid", "--mount-proc"], ["--time", "--boottime=5000"]], ids=["pid", "time"])
def test_a_holder_seen_from_another_namespace_is_alive(world, namespace):
    world.running_job("slot0")
    world.run("unshare", "--fork", *namespace, "gpuslot", "run", "--gpu=slot0", "--wait=0", "true", code=75)


def test_a_lease_of_another_boot_holds_nothing(world):
    world.running_job("slot0")
    world.restart_service(lambda lease: lease.update(boot="another"))
    assert world.states() == ["free", "free"]


@pytest.mark.parametrize("runtime", ["crun", "runc"])
@pytest.mark.parametrize("flag", ["--entrypoint=/nonexistent", "--user=70000", "--workdir=/bin/sh"])
def test_a_failed_start_frees_its_slot_alone(either, runtime, flag):
    either.running_job("slot0", user="ci2")
    assert either.container("any", "true", flag, runtime=runtime, code=None).returncode >= 125
    assert either.states() == ["leased", "free"]


def test_a_repeated_poststop_frees_no_live_container(world):
    container = world.hold("slot0")
    world.run("podman", "restart", "-t0", container, user="ci1")
    state = json.dumps({"id": container, "status": "stopped", "bundle": "/"})
    for _ in range(2):
        assert world.run(HOOK, "poststop", input=state, user="ci1").stderr == ""
    assert world.states() == ["leased", "free"]
    world.remove(container)
    world.hold("slot0", user="ci2")
    world.run(HOOK, "poststop", input=state, user="ci1")
    assert world.states() == ["leased", "free"]
    assert [event["event"] for event in world.events("--container", container)] == ["leased", "released"] * 2


@pytest.mark.parametrize("user", ["ci1", "ci2"])
@pytest.mark.parametrize("runtime", ["crun", "runc"])
def test_a_waiter_never_blocks_the_holders_rm(either, user, runtime):
    container = either.hold("slot0", runtime=runtime)
    waiter = either.spawn(*either.podman_run("--rm", *devices("slot0"), IMAGE, "rocm-agents", runtime=runtime), user=user)
    until(either.waiting)
    removal = either.remove(container)
    assert (removal.stdout.strip(), removal.stderr) == (container, "")
    assert waiter.communicate(timeout=60) == (AGENT["slot0"] + "\n", "")


def test_a_container_gives_up_with_the_holder_in_the_log(either):
    either.configure("wait: 300ms")
    container = either.hold("slot1", "--name=web", user="ci2")
    result = either.container("slot1", "true", code=None)
    assert result.returncode != 0 and "75" in result.stderr
    refusal = either.refusal()
    assert (refusal["user"], refusal["code"]) == ("ci1", 75)
    assert refusal["message"].startswith(f"slot1 (0000:0c:00.0) has been held by container {container[:12]} (web) of ci2 for ")
    assert (refusal["message"] in result.stderr) == either.precreate


def test_only_precreate_waits_past_podmans_limit(either):
    either.configure("wait: 1h")
    either.running_job("slot0", user="ci2")
    either.spawn(*either.podman_run(*devices("slot0"), IMAGE, "true"), user="ci1")
    until(either.waiting)
    place = json.loads(next(QUEUE.glob("*.json")).read_text())
    assert place["deadline"] - place["arrival"] == (3600_000 if either.precreate else 230_000)


def test_a_waiting_hook_leaves_with_its_podman(world):
    world.running_job("slot0", user="ci2")
    world.spawn(*world.podman_run(*devices("slot0"), IMAGE, "true"), user="ci1")
    [waiter] = until(world.waiting)
    kill(parent_of(waiter["pid"]))
    until(lambda: not world.waiting())


def test_the_lease_of_a_start_that_never_comes_runs_out(world):
    config = {"hooks": {"prestart": [{"path": HOOK, "args": ["gpuslot-hook", "prestart", "--gpu", "slot0"]}]}}
    subprocess.run([HOOK, "precreate"], input=json.dumps(config), text=True, capture_output=True, check=True)
    assert world.states() == ["leased", "free"]
    [path] = LEASES.iterdir()
    lease = json.loads(path.read_text())
    assert lease["deadline"] - lease["since"] == 30_000
    world.restart_service(lambda stored: stored.update(deadline=stored["since"] + 500))
    assert world.running_job("slot0").slots == "slot0"


def test_a_member_cannot_remove_anothers_lease(world):
    world.running_job("slot0")
    world.run("sh", "-c", f"rm -f {LEASES}/* || true; echo >$(ls {LEASES}/*) || true", user="ci2", code=None)
    assert world.slot("slot0")["holders"][0]["user"] == "ci1"


def test_a_lease_outlives_setup_and_a_new_configuration(world):
    world.hold("slot1")
    world.configure("slots: {right: 0c:00.0, left: 09:00.0}")
    assert world.states() == ["leased", "free"]
    assert world.running_job("any").slots == "left"


def test_a_card_that_inherits_a_running_containers_node_is_not_handed_out(world):
    container = world.hold("slot0")
    host = described("two-radeon")
    host["gpus"][1]["render"], host["gpus"][2]["render"] = 129, 128
    world.change_hardware(host)
    assert world.states() == ["leased", "leased"]
    world.remove(container)
    assert world.agents("slot0") == [AGENT["slot0"]]


def test_shares(world):
    world.configure("slots: {left: 09:00.0, right: {gpus: 0c:00.0, shares: 2}}")
    assert [world.running_job("any").slots for _ in range(2)] == ["left", "right"]
    world.hold("any")
    assert len(world.slot("right")["holders"]) == 2
    world.gpuslot("run", "--wait=0", "true", code=75)


def test_a_stopped_holder_is_alive(world):
    job = world.running_job("slot0")
    world.pause(job, "stop")
    assert world.states() == ["leased", "free"]


@pytest.mark.parametrize("blind", ["the holder", "the next"])
def test_a_boot_id_that_cannot_be_read_ends_no_lease(world, blind):
    sandbox = ["unshare", "--mount", "sh", "-ec", 'mount -t proc -o subset=pid proc /proc; exec as-user ci1 "$@"', "-"]
    first, second = (sandbox if who == blind else ["as-user", "ci1"] for who in ("the holder", "the next"))
    assert world.shell(*first, "gpuslot", "run", "--gpu=all", user="root").type("true") == (0, [])
    world.run(*second, "gpuslot", "run", "--wait=0", "true", code=75)
    assert world.states() == ["leased", "leased"]
