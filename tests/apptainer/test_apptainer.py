"""Apptainer from conda-forge, which runs no hook."""

import json
import os
import subprocess

import pytest
from world import AGENT, IMAGE, RENDER, SPEC, reachable

APPTAINER = ["env", f"PATH={os.environ['APPTAINER_TOOLS']}/bin:{os.environ['PATH']}", "apptainer", "--silent", "exec", "--no-home"]


@pytest.fixture
def image(world, folder):
    world.open_nodes_to_all()
    world.run("sh", "-ec", f"mkdir {folder}/root; podman export $(podman create {IMAGE} true) | tar -C {folder}/root -x", user="ci1")
    return ["--bind=/run/lab/host/lab,/run/lab/host/lab:/lab", "--env=LD_PRELOAD=/usr/local/lib/libkfd-standin.so", folder / "root"]


@pytest.mark.parametrize("user", ["root", "ci1"])
@pytest.mark.parametrize("flags", [[], ["--rocm"], ["--rocm", "--containall"]], ids=" ".join)
def test_under_run_it_gets_the_jobs_gpu_and_no_other(world, image, user, flags):
    command = [*APPTAINER, *flags, *image, "sh", "-c", f"rocm-agents; {reachable()}"]
    assert world.gpuslot("run", "--gpu=slot1", "--", *command, user=user).stdout.splitlines() == [AGENT["slot1"], RENDER["slot1"]]
    assert world.states() == ["free", "free"]


def test_by_itself_it_reaches_no_gpu_under_the_guard(world, image):
    command = [*APPTAINER, "--rocm", *image, "sh", "-c", reachable()]
    assert len(world.run(*command, user="ci1").stdout.split()) == 2
    world.configure("unleased: deny")
    assert world.run(*command, user="ci1").stdout == ""


def test_it_does_not_start_with_one_of_our_names(world, image):
    if "--cdi-dirs" in subprocess.check_output([*APPTAINER, "--help"], text=True):
        request = ["--device=vendor.com/gpu=any"]
    else:
        assert "unknown flag" in world.run(*APPTAINER, "--device=vendor.com/gpu=any", *image, "true", user="ci1", code=1).stderr
        # Version 1.5 hands a CDI device's mounts to the parser of --bind, in this form.
        request = [f"--bind={mount['hostPath']}:{mount['containerPath']}:ro" for mount in json.loads(SPEC.read_text())["containerEdits"]["mounts"]]
    assert "Apptainer-needs-gpuslot-run" in world.run(*APPTAINER, *request, *image, "true", user="ci1", code=255).stderr
