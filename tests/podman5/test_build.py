"""What only a newer podman than Debian 12's can do."""

import pytest
from world import AGENT, IMAGE, devices


def build(world, folder, step, *flags, **options):
    world.write(folder / "Containerfile", f"FROM {IMAGE}\nRUN {step}\n")
    return world.run("podman", "--runtime=runc", "build", "--no-cache", "--network=none", *flags, folder, **options).stdout


def test_it_is_podman_5_8(world):
    assert world.run("podman", "--version").stdout.startswith("podman version 5.8.")


@pytest.mark.parametrize("user", ["root", "ci1"])
def test_a_build_with_no_gpu_is_not_affected(world, folder, user):
    assert "\nnone\n" in build(world, folder, "ls /dev/kfd 2>/dev/null || echo none", user=user)


@pytest.mark.parametrize("user", ["root", "ci1"])
def test_a_build_step_gets_a_free_gpu_and_gives_it_back(world, folder, user):
    world.running_job("slot0", user="ci2")
    output = build(world, folder, "rocm-agents", *devices("any"), user=user)
    assert AGENT["slot1"] in output and AGENT["slot0"] not in output
    assert world.states() == ["leased", "free"]
