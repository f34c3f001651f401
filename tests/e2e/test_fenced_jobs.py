"""The fence of `run`, without systemd."""

import json
import shlex
from pathlib import Path

import pytest
from cards import AGENT, CARD, RENDER, UUID1
from processes import cgroup_of, until
from world import IMAGE, devices, reachable, served, variables

AGENTS = "/usr/local/bin/rocminfo | grep -o 'gfx10..' | sort -u"
# As under ssh or cron, the user is in a cgroup of root's.
UNDELEGATED = ["setpriv", "--reuid=ci1", "--regid=ci1", "--init-groups"]


@pytest.fixture
def workers(world):
    world.open_nodes_to_all()
    return world


def job_cgroups(parent):
    return list(parent.glob("gpuslot-job-*"))


@pytest.mark.parametrize("caller", ["ci1", "root", "undelegated", "another's cgroup"])
@pytest.mark.parametrize("environment", [["-i"], ["ROCR_VISIBLE_DEVICES=0"]], ids=["cleared", "host index"])
def test_with_no_flag_and_no_configuration_a_job_reaches_only_its_gpu(workers, caller, environment):
    workers.allow_sudo("ci2")
    user, *prefix = {"undelegated": ["root", *UNDELEGATED], "another's cgroup": ["ci2", "sudo", "-u", "ci1"]}.get(caller, [caller])
    shell = workers.shell(*prefix, user=user)
    job = shlex.join(["gpuslot", "run", "--gpu=slot0", "--", "env", *environment, "sh", "-c", f"{AGENTS}; {reachable('*')}; grep ^0:: /proc/self/cgroup"])
    code, (*seen, cgroup) = shell.type(job)
    assert (code, seen) == (0, ["gfx1032", CARD["slot0"], "kfd", RENDER["slot0"]])
    assert Path("/sys/fs/cgroup" + cgroup[3:]).parent == cgroup_of(shell.pid) and job_cgroups(cgroup_of(shell.pid)) == []
    assert shell.type(AGENTS) == (0, ["gfx1030", "gfx1032"])


def test_a_dead_card_that_is_offline_does_not_break_a_job_on_another(workers):
    Path(f"/run/lab/host/lab/dead-{RENDER['slot0']}").touch()
    workers.gpuslot("offline", "slot0")
    assert workers.gpuslot("run", "sh", "-c", AGENTS, user="ci1").stdout == "gfx1030\n"


def test_an_undelegated_job_ends_with_its_callers_cgroup_and_can_be_nested_and_cancelled(world):
    script = f"gpuslot run --gpu slot1 sh -c '{reachable()}'; setsid -f sleep 600; exec cat"
    for end in ("cancel", "stop the service"):
        job = world.spawn(*UNDELEGATED, "gpuslot", "run", "--gpu=all", "sh", "-c", script)
        assert job.stdout.readline().strip() == RENDER["slot1"] and world.slot("slot0")["holders"][0]["isolation"] == "fenced"
        world.gpuslot("cancel", "slot0", user="ci1") if end == "cancel" else (cgroup_of(job.pid) / "cgroup.kill").write_text("1")
        job.wait()
        until(lambda: world.states() == ["free", "free"])


def test_an_undelegated_jobs_leftover_loses_its_gpu_and_gets_a_new_cgroup_beside_the_old(world):
    shell = world.shell(*UNDELEGATED, "gpuslot", "run", "--gpu=slot0", "sh", "-c", 'exec 3<&0; "$0" <&3 &', user="root")
    shell.type("true")
    world.running_job("slot0", user="ci2")
    assert shell.type(reachable()) == (0, [])
    code, (node, cgroup) = shell.type(f"gpuslot run sh -c '{reachable()}; grep ^0:: /proc/self/cgroup'")
    assert node == RENDER["slot1"] and cgroup.count("gpuslot-job-") == 1


@pytest.mark.parametrize("config,flags,isolation", [
    ("", [], "fenced"), ("", ["--no-fence"], "none"), ("jobs: {isolation: none}", [], "none"), ("jobs: {isolation: none}", ["--fence"], "fenced"),
    ("isolation: cooperative", [], "none"), ("jobs: {isolation: fenced}\nisolation: cooperative", [], "fenced")])
def test_which_jobs_get_variables_only(world, config, flags, isolation):
    world.configure(config)
    job = world.shell("gpuslot", "run", "--gpu=slot0", *flags)
    assert job.type(f"{reachable()}; echo $ROCR_VISIBLE_DEVICES")[1] == ([RENDER["slot0"], "0"] if isolation == "fenced" else ["renderD128", "renderD129", "1"])
    assert world.slot("slot0")["holders"][0]["isolation"] == isolation
    assert ("variables only" in world.gpuslot("doctor").stdout) == (config in ("jobs: {isolation: none}", "isolation: cooperative"))


@pytest.mark.parametrize("kernel", ["cgroup v1", "read-only cgroups", "no device programs"])
def test_a_kernel_that_offers_no_fence_gives_variables_only_unless_the_job_insists(world, kernel):
    prefix = {"cgroup v1": ["unshare", "--mount", "sh", "-ec", 'mount -t tmpfs none /sys/fs/cgroup; exec "$@"', "-"],
              "read-only cgroups": ["unshare", "--mount", "sh", "-ec", 'mount -o remount,bind,ro /sys/fs/cgroup; exec "$@"', "-"],
              "no device programs": ["strace", "-qq", "-f", "-o", "/dev/null", "-e", "inject=bpf:error=EINVAL"]}[kernel]
    world.stop_service()
    world.start_service(*prefix)
    job = world.shell(*prefix, "gpuslot", "run", "--gpu=slot0", user="root")
    assert job.type("echo $ROCR_VISIBLE_DEVICES") == (0, ["1"]) and world.slot("slot0")["holders"][0]["isolation"] == "none"
    assert job.communicate() == ("", "") and world.states() == ["free", "free"]
    assert "Fix: " in world.run(*prefix, "gpuslot", "run", "--fence", "true", code=1).stderr
    assert world.states() == ["free", "free"]


@pytest.mark.parametrize("config,request_,rocr", [("", "slot0", "0"), ("", "slot1", UUID1), ("", "all", None), ("selectors: all", "all", "0,1"), ("selectors: index", "slot1", "0"), ("selectors: none", "slot1", None)])
def test_its_selectors_are_uuids_or_count_from_zero(workers, config, request_, rocr):
    workers.configure(config)
    job = workers.shell("gpuslot", "run", f"--gpu={request_}")
    assert job.type(AGENTS)[1] == sorted(agent.split()[1] for slot, agent in AGENT.items() if request_ in (slot, "all"))
    assert variables("\n".join(job.type("env")[1])).get("ROCR_VISIBLE_DEVICES") == rocr
    assert json.loads("".join(job.type("gpuslot env --json")[1]))["variables"].get("ROCR_VISIBLE_DEVICES") == rocr


def test_acquire_gives_host_values(world):
    assert world.shell().type("gpuslot acquire --gpu slot0 --pid $$ | grep ROCR") == (0, ["export ROCR_VISIBLE_DEVICES=1"])


@pytest.mark.parametrize("user,runtime", [("ci1", "crun"), ("ci1", "runc"), ("root", "runc")])
def test_a_fenced_jobs_containers_work(either, user, runtime):
    words = either.podman_run("--rm", *devices("any"), IMAGE, "rocm-agents", runtime=runtime)
    result = either.gpuslot("run", "--gpu=slot1", "--", *words, user=user)
    assert (result.stdout.strip(), result.stderr, either.states()) == (AGENT["slot1"], "", ["free", "free"])


def test_a_hidden_node_can_be_seen_to_exist(world):
    """podman 5 asks that of every node, for --device=/dev/dri."""
    script = f"import os; print([os.access('/dev/dri/{RENDER['slot0']}', mode) for mode in (os.F_OK, os.R_OK, os.W_OK)])"
    assert world.gpuslot("run", "--gpu=slot1", "python3", "-c", script).stdout == "[True, False, False]\n"


def test_run_returns_only_when_a_container_that_has_exited_has_given_its_lease_back(world):
    world.configure("health: {probe: 'sleep 0.5'}")
    container = " ".join(world.podman_run("-d", *devices("any"), IMAGE, "sleep", "600"))
    job = world.spawn("gpuslot", "run", "--gpu=slot1", "sh", "-c", f"{container}; read pid; kill -KILL $pid", user="ci1")
    job.stdout.readline()
    [main] = [each["pid"] for each in world.slot("slot1")["holders"] if each["kind"] == "container"]
    # The container ends with the command, so it gets a verdict of its own, which takes the probe's time.
    assert job.communicate(f"{main}\n")[1] == "" and world.states() == ["free", "free"]


def test_it_gets_its_slots_limits_or_is_told_why_not(world):
    world.configure("defaults: {cpus: 0, memory: 64M}")
    if {"cpuset", "memory"} <= set(Path("/sys/fs/cgroup/ci1/cgroup.controllers").read_text().split()):
        world.running_job("slot0")
        cgroup = cgroup_of(world.slot("slot0")["holders"][0]["pid"])
        assert [(cgroup / name).read_text() for name in ("cpuset.cpus", "memory.max")] == ["0\n", f"{64 << 20}\n"]
    assert "controller, which is not delegated" in world.run(*UNDELEGATED, "gpuslot", "run", "--fence", "true", code=1).stderr
    plain = world.run(*UNDELEGATED, "gpuslot", "run", "--gpu=slot1", "sh", "-c", reachable())
    assert plain.stdout.split() == [RENDER["slot1"]] and "the job runs without its slot's limits" in plain.stderr


def test_a_job_that_waits_inside_another_gets_a_cgroup_of_its_own_when_that_one_ends(world):
    outer = world.shell("gpuslot", "run", "--gpu=slot0")
    outer.type("gpuslot run --exclusive sleep 600 & true")
    until(lambda: len(world.slot("slot0")["holders"]) == 2)
    outer.type(f"gpuslot run --exclusive sh -c '{reachable()}' & true")
    until(world.waiting)
    outer.stdin.close()
    assert served(outer) == RENDER["slot1"]


@pytest.mark.parametrize("host", ["two-radeon", "nvidia", "partitioned"])
def test_a_command_inside_a_fence_takes_no_hidden_gpu_for_a_missing_one(world, host):
    world.fresh(host)
    world.configure("health: {probe: 'true'}")
    before = world.states(), world.slots(), Path("/run/cdi/gpuslot.json").read_text()
    member, root = world.shell("gpuslot", "run", "--gpu=slot0"), world.shell("gpuslot", "run", "--gpu=slot1", user="root")
    report = "\n".join(member.type("gpuslot doctor")[1])
    assert "a fence hides some GPUs" in report and "stale" not in report and "missing" not in report
    listed = json.loads("".join(member.type("gpuslot list --json")[1]))["slots"]
    for slot, outside in zip(listed, before[1].values(), strict=True):
        assert slot == outside or slot["gpus"][0]["missing"] and outside["gpus"][0]["missing"]
    assert member.type("gpuslot status | grep -c ' missing since'")[1] == [str(before[0].count("missing"))]
    for command in ("cdi generate", "setup --check", "snapshot"):
        assert member.type(f"gpuslot {command}") == (1, [f"gpuslot: a fence hides some of the host's GPUs from this process. Fix: run gpuslot {command} outside any job"])
    assert [root.type(f"gpuslot {command}")[0] for command in ("setup", "check")] == [0, int("missing" in before[0])]
    member.communicate()
    root.communicate()
    assert (world.states(), world.slots(), Path("/run/cdi/gpuslot.json").read_text()) == before
