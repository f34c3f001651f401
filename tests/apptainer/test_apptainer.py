"""Apptainer from conda-forge, which runs no hook."""

import json
import os
import subprocess

import pytest
from cards import AGENT, RENDER
from world import IMAGE, SPEC

APPTAINER = ["env", f"PATH={os.environ['APPTAINER_TOOLS']}/bin:{os.environ['PATH']}", "apptainer", "--silent", "exec", "--no-home"]
REACHABLE = 'for node in /dev/dri/renderD*; do (: <$node) 2>&1 | grep -q "not permitted" || basename $node; done'


@pytest.fixture
def image(world, folder):
    world.open_nodes_to_all()
    world.run("bash", "-ec", f"mkdir -p {folder}/root/{{dev,proc,sys,tmp,var/tmp}}; podman export $(podman create {IMAGE} true) | tar -C {folder}/root -x", user="ci1")
    return ["--bind=/run/lab/host/lab:/lab", "--env=LD_PRELOAD=/usr/local/lib/libkfd-standin.so", folder / "root"]


@pytest.mark.parametrize("flags", [[], ["--rocm"], ["--rocm", "--containall"]], ids=" ".join)
def test_under_run_it_gets_the_jobs_gpu_and_no_other(world, image, flags):
    command = [*APPTAINER, *flags, *image, "sh", "-c", f"{REACHABLE}; rocm-agents"]
    assert world.gpuslot("run", "--gpu=slot1", "--", *command, user="ci1").stdout.splitlines() == [RENDER["slot1"], AGENT["slot1"]]
    assert world.states() == ["free", "free"]


def test_by_itself_it_reaches_no_gpu_under_the_guard(world, image):
    command = [*APPTAINER, "--rocm", *image, "sh", "-c", REACHABLE]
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
