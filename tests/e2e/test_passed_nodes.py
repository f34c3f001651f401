"""Under `unleased: deny`, GPU nodes that a container was given past gpuslot count as a request."""

import json
from pathlib import Path

import pytest
from cards import AGENT, CARD, RENDER, install_nvidia_spec
from world import HOOK

SHOW = "echo $GPUSLOT_SLOT; env -i sh -c '. /etc/profile; echo $GPUSLOT_SLOT'; rocm-agents"
KFD = "--device=/dev/kfd"


@pytest.fixture
def deny(world):
    world.configure("unleased: deny")
    return world


def lines(world, script, *flags, **options):
    return world.container([], script, *flags, **options).stdout.splitlines()


def leases(world):
    return [(event["user"], event["slots"]) for event in world.events("--event=leased")]


@pytest.mark.parametrize("user,flags,slots", [
    ("ci1", [KFD, f"--device=/dev/dri/{RENDER['slot1']}"], ["slot1"]),
    ("root", [f"--device=/dev/dri/{CARD['slot0']}:/dev/screen"], ["slot0"]),
    ("ci1", [KFD, "--volume=/dev/dri:/dev/dri"], ["slot0", "slot1"]),
], ids=["device", "renamed", "volume"])
def test_nodes_by_hand_get_a_lease_on_their_gpus(deny, user, flags, slots):
    assert sorted(lines(deny, SHOW, *flags, user=user)) == sorted([",".join(slots)] * 2 + [AGENT[slot] for slot in slots])
    assert leases(deny) == [(user, slots)] and deny.states() == ["free", "free"]


def test_they_wait_their_turn_and_inside_a_job_mean_its_gpus(deny):
    deny.configure("unleased: deny\nwait: 0")
    deny.running_job("slot0", user="ci2")
    assert "slot0 (0000:09:00.0) has been held" in deny.container([], "true", "--device=/dev/dri", code=None).stderr
    words = deny.podman_run("--rm", KFD, "--device=/dev/dri", "localhost/probe", "rocm-agents")
    assert deny.gpuslot("run", "--", *words, user="ci1").stdout.splitlines() == [AGENT["slot1"]]


def test_a_vendors_cdi_name_gets_a_lease_also_when_privileged(deny, folder):
    deny.fresh("nvidia")
    deny.write("/etc/gpuslot/config.yaml", "unleased: deny")
    install_nvidia_spec(deny, folder)
    # Debian 12's podman loads no spec as new as the lab's for NVIDIA.
    nodes = {"1": ["nvidia2"], "2:1": ["nvidia0", "nvidia-caps/nvidia-cap21", "nvidia-caps/nvidia-cap22"]}
    deny.write("/etc/cdi/theirs.json", json.dumps({"cdiVersion": "0.5.0", "kind": "example.org/gpu", "devices": [
        {"name": name, "containerEdits": {"deviceNodes": [{"path": f"/dev/{node}"} for node in ["nvidiactl", *paths]]}} for name, paths in nodes.items()]}))
    assert lines(deny, "echo $GPUSLOT_SLOT", "--device=example.org/gpu=2:1") == ["slot3"]
    for user in ("ci1", "root"):
        assert lines(deny, "echo $GPUSLOT_SLOT /dev/nvidia?", "--privileged", "--device=example.org/gpu=1", user=user) == ["slot1 /dev/nvidia2"]


def test_all_of_dev_is_no_request(deny):
    deny.stop_service()
    Path("/run/gpuslot/inventory.json").rename("/run/gpuslot/away")
    for user, flag in (("ci1", "--privileged"), ("root", "--privileged"), ("outsider", "--volume=/dev:/dev:rslave"), ("outsider", KFD)):
        result = deny.container([], "echo [$GPUSLOT_SLOT]", flag, user=user)
        assert (result.stdout, result.stderr) == ("[]\n", "")


def test_an_excluded_gpus_nodes_stay(world):
    world.open_nodes_to_all()
    world.configure("unleased: deny\nexclude: 09:00.0")
    assert lines(world, "echo [$GPUSLOT_SLOT] /dev/dri/*", f"--device=/dev/dri/{RENDER['slot0']}", user="outsider") == [f"[] /dev/dri/{RENDER['slot0']}"]
    for user, flag in (("ci1", "--volume=/dev/dri:/dev/dri"), ("root", "--device=/dev/dri")):
        assert sorted(lines(world, "rocm-agents", KFD, flag, user=user)) == sorted(AGENT.values())
    assert leases(world) == [("ci1", ["slot1"]), ("root", ["slot1"])]


def test_the_fence_is_always_needed(deny):
    assert deny.container("all", "true", "--cgroups=disabled", code=None).returncode != 0 and "cgroup" in deny.refusal()["message"]


def test_without_deny_nothing_changes(world):
    assert lines(world, "echo [$GPUSLOT_SLOT]", "--device=/dev/dri") == ["[]"] and world.events() == []


def test_a_container_with_no_gpu_costs_no_file(deny, folder):
    arguments = json.loads(Path("/run/gpuslot/hooks.d/gpuslot.json").read_text())["hook"]["args"][1:]
    text = json.dumps({"mounts": [{"source": "/dev/null"}, {"source": "/dev"}], "linux": {"devices": [{"major": 10, "minor": 229}]},
                       "process": {"env": ['A="source":"/dev/dri"']}})
    assert deny.run("strace", "-o", folder / "trace", "-e", "trace=open,openat", HOOK, *arguments, input=text).stdout == text
    assert "deny" in arguments and [line for line in (folder / "trace").read_text().splitlines() if "open" in line and ".so" not in line] == []
