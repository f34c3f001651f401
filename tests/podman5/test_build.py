"""What only a newer podman than Debian 12's can do."""

import json

import pytest
from cards import AGENT
from world import IMAGE, devices


def build(world, folder, step, *flags, runtime="runc", **options):
    world.write(folder / "Containerfile", f"FROM {IMAGE}\nRUN {step}\n")
    return world.run("podman", f"--runtime={runtime}", "build", "--no-cache", "--network=none", *flags, folder, **options)


def test_it_is_podman_5_8(world):
    assert world.run("podman", "--version").stdout.startswith("podman version 5.8.")


@pytest.mark.parametrize("user", ["root", "ci1"])
def test_a_build_with_no_gpu_is_not_affected(world, folder, user):
    assert "\nnone\n" in build(world, folder, "ls /dev/kfd 2>/dev/null || echo none", user=user).stdout


@pytest.mark.parametrize("runtime", ["crun", "runc"])
def test_a_build_step_gets_a_free_gpu_and_gives_it_back(world, folder, runtime):
    world.running_job("slot0", user="ci2")
    output = build(world, folder, "rocm-agents", *devices("any"), user="ci1", runtime=runtime).stdout
    assert AGENT["slot1"] in output and AGENT["slot0"] not in output
    assert world.states() == ["leased", "free"]


def test_a_rootful_build_under_runc_fails_on_any_cdi_device(world, folder):
    world.write("/etc/cdi/plain.json", json.dumps({"cdiVersion": "0.5.0", "kind": "example.org/gpu", "devices": [
        {"name": "plain", "containerEdits": {"deviceNodes": [{"path": "/dev/kfd", "permissions": "rwm"}]}}]}))
    for device in ("--device=example.org/gpu=plain", *devices("any")):
        assert "field cannot be empty" in build(world, folder, "true", device, code=1).stderr, "podman has mended this; update the manual"
