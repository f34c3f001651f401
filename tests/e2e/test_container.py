"""A container gets exactly its GPU, as the real ROCm runtime and the kernel see it."""

import json
import os
from pathlib import Path

import pytest
from cards import AGENT, CARD, PCI, RENDER, UUID1, described
from world import HOSTILE, IMAGE, variables

GIDMAP = ["--gidmap=0:0:1", "--gidmap=1:1:2000", "--uidmap=0:0:1", "--uidmap=1:1:2000"]
ENGINES = [("ci1", "crun"), ("ci1", "runc"), ("root", "runc")]


def reachable(world, request, *flags, **options):
    """The GPU nodes that the device cgroup lets the container open."""
    script = 'for node in /lab/probe/*; do (: <$node) 2>&1 | grep -q "not permitted" || basename $node; done'
    return world.container(request, script, *flags, **options).stdout.split()


def test_the_lab_shows_why_one_render_node_is_not_enough(world):
    for node in ("/dev/kfd", "/dev/dri/renderD129"):
        os.chmod(node, 0o666)
    result = world.container([], "rocm-agents", "--device=/dev/kfd", "--device=/dev/dri/renderD129", code=1)
    assert result.stdout == "ROCm failed with 0x1008\n"


@pytest.mark.parametrize("user,runtime", ENGINES)
@pytest.mark.parametrize("flags", [[], ["--user=1000"], ["--read-only"], GIDMAP], ids=lambda flags: "".join(flags[:1]))
def test_rocm_lists_the_leased_gpu(either, user, runtime, flags):
    if user == "root" and flags == GIDMAP:
        flags = ["--uidmap=0:200000:2000", "--gidmap=0:200000:2000"]
    assert either.agents("slot1", *flags, user=user, runtime=runtime) == [AGENT["slot1"]]


@pytest.mark.parametrize("runtime", ["crun", "runc"])
def test_keep_id(either, runtime):
    result = either.container("any", "rocm-agents; . /dev/gpuslot.env; echo $GPUSLOT_SLOT", "--userns=keep-id", runtime=runtime)
    assert result.stdout.splitlines() == [AGENT["slot0"], "slot0"]


@pytest.mark.parametrize("user,runtime", ENGINES)
def test_any_takes_the_free_gpu_and_its_variables_survive_su(either, user, runtime):
    either.running_job("slot0", user="ci2")
    script = "ls /dev/dri; su tester -c rocm-agents; env -i /bin/su - tester -c 'rocm-agents; env'"
    output = either.container("any", script, user=user, runtime=runtime).stdout
    assert output.splitlines()[:4] == [CARD["slot1"], RENDER["slot1"], AGENT["slot1"], AGENT["slot1"]]
    assert variables(output).items() >= {
        "ROCR_VISIBLE_DEVICES": "0", "HIP_VISIBLE_DEVICES": "0", "GPUSLOT_SLOT": "slot1", "GPUSLOT_PCI": PCI["slot1"],
        "GPUSLOT_RENDER": "/dev/dri/renderD128", "GPUSLOT_CARD": "/dev/dri/card1"}.items()


@pytest.mark.parametrize("user,runtime", ENGINES)
def test_the_kernel_refuses_every_other_node(either, user, runtime):
    assert reachable(either, "any", user=user, runtime=runtime) == [CARD["slot0"], "kfd", RENDER["slot0"]]


@pytest.mark.parametrize("flag", ["--privileged", "--device=/dev/dri", "--volume=/dev/dri:/dev/dri"])
def test_nodes_passed_by_hand_give_no_other_gpu(either, flag):
    output = either.container("slot1", "rocm-agents; ls /dev/dri", flag).stdout
    assert output.splitlines() == [AGENT["slot1"], CARD["slot1"], RENDER["slot1"]]
    assert reachable(either, "slot1", flag) == [CARD["slot1"], "kfd", RENDER["slot1"]]
    assert len(os.listdir("/dev/dri")) == 5


def test_rootful_privileged_is_fenced(either):
    flags = ["--privileged", "--cap-drop=sys_resource"]
    assert reachable(either, "slot1", *flags, user="root") == [CARD["slot1"], "kfd", RENDER["slot1"]]


def test_precreate_takes_out_the_nodes_that_rootless_runc_fails_on(world):
    assert world.agents("slot1", "--device=/dev/dri", "--device=/dev/kfd", runtime="runc") == [AGENT["slot1"]]


def test_a_dev_shared_with_the_host_is_fenced_and_left_alone(either):
    before = sorted(Path("/dev").glob("*")) + sorted(Path("/dev/dri").glob("*"))
    assert reachable(either, "slot1", "--volume=/dev:/dev", user="root") == [CARD["slot1"], "kfd", RENDER["slot1"]]
    assert set(before) <= {*Path("/dev").glob("*"), *Path("/dev/dri").glob("*")}
    assert not Path("/dev/gpuslot.env").exists()


def mounts_in_dev():
    return [line for line in Path("/proc/self/mounts").read_text().splitlines() if line.split()[1].startswith("/dev/")]


@pytest.mark.parametrize("user,runtime", ENGINES)
def test_a_container_with_the_hosts_dev_can_open_its_gpu(either, user, runtime):
    mounts = mounts_in_dev()
    assert either.agents("slot1", "--volume=/dev:/dev:rslave", "--user=1000", user=user, runtime=runtime) == [AGENT["slot1"]]
    assert mounts_in_dev() == mounts and Path("/dev/kfd").stat().st_mode & 0o777 == 0o660


def test_a_dev_in_which_the_gpu_would_not_open_is_refused_with_the_reason(world):
    world.container("slot1", "true", "--volume=/dev:/dev:rshared", code=None)
    assert "could not open '/dev/kfd' in a /dev that it shares with the host. Fix: " in world.refusal()["message"]
    assert world.states() == ["free", "free"]


def test_an_excluded_card_is_hidden_from_rocm(either):
    either.configure("exclude: 0c:00.0")
    assert either.agents("all") == [AGENT["slot0"]]


@pytest.mark.parametrize("requests", [["slot0", "slot1"], ["any", "any"], ["any", "slot0"], ["any-2"], ["all"]], ids="+".join)
def test_two_slots_in_one_container_both_show(either, requests):
    assert either.agents(requests) == sorted(AGENT.values())
    assert len(either.events("--event=leased")) == 1


def test_every_name_of_a_gpu(world):
    for request in ("0000:0c:00.0", "0c:00.0", UUID1, "gfx1030"):
        assert world.agents(request) == [AGENT["slot1"]], request
    assert world.agents("amd") == [AGENT["slot0"]]


def test_exec_is_fenced_too(either):
    container = either.hold("slot1")
    assert either.run("podman", "exec", "--user=1000", container, "rocm-agents", user="ci1").stdout.strip() == AGENT["slot1"]


def test_a_restarted_container_gets_whichever_gpu_is_free_then(world):
    container = world.hold("any")
    world.run("podman", "stop", "-t0", container, user="ci1")
    world.running_job("slot0", user="ci2")
    world.run("podman", "start", container, user="ci1")
    assert world.run("podman", "exec", container, "rocm-agents", user="ci1").stdout.strip() == AGENT["slot1"]


def test_a_stale_index_cannot_hide_the_gpu(either):
    assert either.container("any", "echo started", "--env=ROCR_VISIBLE_DEVICES=1", code=None).stdout == ""
    assert "would hide slot0 (0000:09:00.0) from `podman exec`. Fix: " in either.refusal()["message"] and either.states() == ["free", "free"]


def test_the_first_process_of_any_has_exact_variables(world):
    world.running_job("slot0")
    lines = world.container("any", "cat /proc/1/environ | tr '\\0' '\\n'; true", "--env=GPU_DEVICE_ORDINAL=0").stdout.splitlines()
    assert sorted(line for line in lines if "GPU" in line or "VISIBLE" in line) == [
        "GPUSLOT_CARD=/dev/dri/card1", "GPUSLOT_PCI=0000:0c:00.0", "GPUSLOT_RENDER=/dev/dri/renderD128",
        "GPUSLOT_SLOT=slot1", "HIP_VISIBLE_DEVICES=0", "ROCR_VISIBLE_DEVICES=0"]


def test_a_slots_env_stays_text_and_can_drop_a_variable(either):
    either.configure(f"slots:\n  one: {{gpus: 09:00.0, env: {{NOTE: {json.dumps(HOSTILE)}, ROCR_VISIBLE_DEVICES: null}}}}")
    show = 'printf "%s|%s|%s;" "$NOTE" "${ROCR_VISIBLE_DEVICES-unset}" "$HIP_VISIBLE_DEVICES"'
    output = either.container("one", f"{show}; env -i /bin/sh -c '. /etc/profile; {show}'; test ! -e /tmp/pwned").stdout
    assert output == f"{HOSTILE}|unset|0;" * 2


def test_a_partition_gets_its_render_node_alone(either):
    # The ROCm of Debian 12 is older than any card that can be split, so these pass for an architecture that it knows.
    either.fresh({"gpus": [gpu | {"gfx": 90010} for gpu in described("partitioned")["gpus"]]})
    assert either.container("slot10", "rocm-agents; ls /dev/dri").stdout.splitlines() == ["15:00.2 gfx90a", "renderD138"]
    assert either.agents("0000:9d:00.0") == [f"9d:00.{partition} gfx90a" for partition in range(7)]


def test_other_vendors_get_their_nodes_and_no_kfd(either):
    either.fresh("mixed")
    output = either.container("intel", "ls /dev/dri; test ! -e /dev/kfd; env").stdout
    assert output.splitlines()[:3] == ["by-path", "card1", "renderD129"]
    assert "ROCR_VISIBLE_DEVICES" not in output
    assert either.container("integrated", "ls /dev/dri; test ! -e /dev/kfd").stdout.split() == ["by-path", "card1", "renderD129"]
    assert either.agents(["slot2", "amd"]) == ["03:00.0 gfx1030"]


def test_root_in_a_container_cannot_change_the_nodes_of_others(world):
    world.container("slot0", "chmod 0 /dev/kfd /dev/dri/*", user="root")
    assert world.agents("slot0") == [AGENT["slot0"]]


def test_a_container_with_no_gpu_starts_whatever_state_we_are_in(world):
    world.configure("wait: soon", code=1)
    world.stop_service()
    Path("/run/gpuslot/inventory.json").write_text("garbage")
    for user in ("ci1", "outsider"):
        result = world.run("podman", "run", "--rm", IMAGE, "sh", "-c", "ls /dev | grep -c 'kfd\\|dri'; true", user=user)
        assert (result.stdout, result.stderr) == ("0\n", "")
