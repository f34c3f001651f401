"""CPU and memory limits, and the fence on cgroup v1."""

import subprocess
from pathlib import Path

import pytest
from cards import AGENT, CARD, RENDER
from world import IMAGE, LEASES, devices

V2_CONTROLLERS = Path("/sys/fs/cgroup/cgroup.controllers").read_text().split()
V1_HIERARCHIES = [name for _, name, _ in (line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()) if name]


def on_cgroup_v1(world, request, script, *flags, **options):
    """Runs a rootful container where /sys/fs/cgroup has the lab's part of this machine's v1 hierarchies."""
    if "devices" not in V1_HIERARCHIES:
        pytest.skip("this machine has no cgroup v1 devices hierarchy, and making one would change it")
    mounts = "mount --make-rprivate /; mount -t tmpfs cgroups /sys/fs/cgroup; cd /sys/fs/cgroup\n"
    for name in V1_HIERARCHIES:
        folder = name.removeprefix("name=")
        mounts += f"mkdir {folder}; mount -t cgroup -o {'none,' if '=' in name else ''}{name} cgroup {folder}\n"
        mounts += "".join(f"ln -s {folder} {part}\n" for part in folder.split(",") if part != folder)
    words = world.podman_run("--rm", "--cgroups=enabled", *flags, *devices(request), IMAGE, "sh", "-ec", script, runtime="runc")
    world.stop_service()  # The hook starts one that sees the same hierarchies.
    return world.run("unshare", "--mount", "sh", "-ec", mounts + 'cd /; exec "$@"', "-", *words, **options)


def limited(world, request, *flags):
    """The CPUs and the memory limit of a container, in whichever hierarchy this machine has those controllers."""
    script = "awk '/Cpus_allowed_list/ {print $2}' /proc/self/status; cd /sys/fs/cgroup; "
    script += "cat memory.max 2>/dev/null || cat memory/memory.limit_in_bytes"
    if {"cpuset", "memory"} <= set(V2_CONTROLLERS):
        return world.container(request, script, *flags).stdout.split()
    if {"cpuset", "memory"} <= set(V1_HIERARCHIES):
        return on_cgroup_v1(world, request, script, *flags).stdout.split()
    pytest.skip("this machine does not give the lab both the cpuset and the memory controller")


@pytest.mark.parametrize("flags", [[], ["--privileged", "--cap-drop=sys_resource"], ["--device-cgroup-rule=c 226:* rwm"]],
                         ids=["plain", "privileged", "wildcard"])
def test_the_fence_on_cgroup_v1(either, flags):
    either.running_job("slot0")
    script = 'rocm-agents; for node in /lab/probe/*; do (: <$node) 2>&1 | grep -q "not permitted" || basename $node; done'
    assert on_cgroup_v1(either, "any", script, *flags).stdout.splitlines() == [
        AGENT["slot1"], CARD["slot1"], "kfd", RENDER["slot1"]]


def test_a_slots_cpus_and_memory(either):
    either.configure("slots: {a: {gpus: 09:00.0, cpus: 1, memory: 256M}, b: {gpus: 0c:00.0, cpus: 0, memory: 128 MiB}}")
    assert limited(either, "any") == ["1", str(256 << 20)]
    assert limited(either, "all") == ["0-1", str(384 << 20)]
    assert limited(either, "all", "--memory=64m", "--cpuset-cpus=0") == ["0", str(64 << 20)]
    assert limited(either, "b", "--memory=1g") == ["0", str(128 << 20)]


def test_local_cpus_are_split_among_the_slots(world):
    world.configure("defaults: {cpus: local, memory: 1G}")
    cpus = [slot["cpus"] for slot in world.slots().values()]
    assert [limited(world, slot)[0] for slot in ("slot0", "slot1")] == cpus
    cores = {path.read_text() for path in Path("/sys/devices/system/cpu").glob("cpu*/topology/thread_siblings_list")}
    assert len(set(cpus)) == min(len(cores), 2)


@pytest.mark.parametrize("option,controller", [("memory: 1G", "memory"), ("cpus: 0", "cpuset")])
def test_a_controller_that_is_not_delegated_is_named_with_the_fix(either, option, controller):
    either.configure(f"defaults: {{{option}}}")
    # A delegated cgroup whose parent, which is root's, passes no controller down.
    bare = Path("/sys/fs/cgroup/bare") / f"{controller}-{either.precreate}"
    bare.mkdir(parents=True)
    subprocess.run(["chown", "-R", "ci3", bare], check=True)
    enter = f'echo $$ >{bare}/cgroup.procs; exec setpriv --reuid ci3 --regid ci3 --init-groups env -i "$@"'
    login = [f"{name}={either.run('printenv', name, user='ci3').stdout.strip()}" for name in ("PATH", "HOME", "XDG_RUNTIME_DIR")]
    either.podman_users.add("ci3")
    result = either.run("sh", "-c", enter, "-", *login, *either.podman_run(*devices("any"), IMAGE, "true"), code=None)
    assert result.returncode != 0 and either.states() == ["free", "free"]
    assert not list(LEASES.iterdir()) and not either.events("--event=released")
    assert f"the {controller} controller, which is not delegated" in either.refusal()["message"]
    report = either.run("sh", "-c", enter, "-", *login, "gpuslot", "doctor", code=1).stdout
    assert f"not delegated to ci3: {controller}\n  fix: " in report and "Delegate=cpu cpuset memory" in report
