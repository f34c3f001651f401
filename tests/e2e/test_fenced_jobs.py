"""`run --fence`, without systemd."""

import shlex
from pathlib import Path

import pytest
from world import AGENT, CARD, IMAGE, RENDER, cgroup_of, devices, served, until, variables

OPENS = 'for node in /run/lab/host/lab/probe/*; do (: <$node) 2>&1 | grep -q "not permitted" || basename $node; done'
AGENTS = "/usr/local/bin/rocminfo | grep -o 'gfx10..' | sort -u"


@pytest.fixture
def workers(world):
    world.open_nodes_to_all()
    return world


def job_cgroups():
    return list(Path("/sys/fs/cgroup").glob("**/gpuslot-job-*"))


@pytest.mark.parametrize("user", ["ci1", "root"])
def test_rocm_sees_one_gpu_even_with_no_variables_and_the_caller_is_not_fenced(workers, user):
    job = shlex.join(["gpuslot", "run", "--fence", "--gpu=slot1", "--", "env", "-i", "sh", "-c", f"{AGENTS}; {OPENS}"])
    inside, outside = workers.run("sh", "-ec", f"{job}; echo; {AGENTS}", user=user).stdout.split("\n\n")
    assert inside.split() == ["gfx1030", CARD["slot1"], "kfd", RENDER["slot1"]] and outside.split() == ["gfx1030", "gfx1032"]
    assert job_cgroups() == []


@pytest.mark.parametrize("config,rocr", [("", "0"), ("isolation: cooperative", "0"), ("selectors: none", None)])
def test_its_variables_count_from_zero(workers, config, rocr):
    workers.configure(config)
    output = workers.gpuslot("run", "--fence", "--gpu=slot0", "sh", "-c", f"{AGENTS}; env", user="ci1").stdout
    assert output.startswith("gfx1032\n") and "gfx1030" not in output and variables(output).get("ROCR_VISIBLE_DEVICES") == rocr


def test_jobs_isolation_fences_every_run_and_doctor_recommends_it(workers):
    assert "jobs: {isolation: fenced}" in workers.gpuslot("doctor").stdout
    workers.configure("jobs: {isolation: fenced}")
    assert "jobs: {isolation: fenced}" not in workers.gpuslot("doctor").stdout
    workers.running_job("slot0")
    assert workers.slot("slot0")["holders"][0]["isolation"] == "fenced"
    assert workers.gpuslot("run", "gpuslot", "run", "sh", "-c", AGENTS, user="ci1").stdout == "gfx1030\n"


@pytest.mark.parametrize("user,runtime", [("ci1", "crun"), ("ci1", "runc"), ("root", "runc")])
def test_a_fenced_jobs_containers_work(either, user, runtime):
    words = either.podman_run("--rm", *devices("any"), IMAGE, "rocm-agents", runtime=runtime)
    assert either.gpuslot("run", "--fence", "--gpu=slot1", "--", *words, user=user).stdout.strip() == AGENT["slot1"]


def test_it_gets_its_slots_limits_or_is_refused_with_the_fix(world):
    world.configure("defaults: {cpus: 0, memory: 64M}")
    if {"cpuset", "memory"} <= set(Path("/sys/fs/cgroup/ci1/cgroup.controllers").read_text().split()):
        world.running_job("slot0", flags=["--fence"])
        cgroup = cgroup_of(world.slot("slot0")["holders"][0]["pid"])
        assert [(cgroup / name).read_text() for name in ("cpuset.cpus", "memory.max")] == ["0\n", f"{64 << 20}\n"]
    else:
        assert "controller, which is not delegated" in world.gpuslot("run", "--fence", "true", user="ci1", code=1).stderr
        assert world.states() == ["free", "free"]


def test_where_no_fence_can_be_had_it_refuses_before_it_waits(world):
    world.running_job("all", user="ci2")
    undelegated = ["setpriv", "--reuid=ci1", "--regid=ci1", "--init-groups", "gpuslot", "run", "--fence", "true"]
    assert "Fix: give the worker a delegated cgroup with: sudo loginctl enable-linger ci1" in world.run(*undelegated, code=1).stderr
    world.stop_fence()
    assert "the fence service cannot be reached" in world.gpuslot("run", "--fence", "true", user="ci1", code=1).stderr
    assert len(world.events("--event=refused")) == 2


def test_a_job_that_is_killed_while_it_waits_leaves_no_cgroup(world):
    holder = world.running_job("all", user="ci2")
    first, second = (world.waiting_job("any", flags=["--fence"]) for _ in range(2))
    first.kill()
    holder.communicate()
    assert served(second) == "slot0"
    second.communicate()
    until(lambda: not job_cgroups(), "the cgroups to go")
