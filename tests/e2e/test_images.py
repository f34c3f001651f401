"""Nothing in an image can ask for a GPU or steer the hooks."""

import os
import subprocess
from pathlib import Path

import pytest
from cards import AGENT, RENDER


def derived_image(world, folder, script, *changes, user="ci1"):
    """The probe image after a script has been run in its root folder."""
    subprocess.run(["tar", "-C", folder, "-xf", f"{os.environ['GPUSLOT_BUILD']}/tests/lab/probe.tar"], check=True)
    subprocess.run(["sh", "-ec", f"{script}; tar -cf ../{folder.name}.tar ."], cwd=folder, check=True)
    world.run("podman", "import", *(f"--change={change}" for change in changes), f"{folder}.tar", "derived", user=user)
    return "localhost/derived"


def test_an_image_cannot_ask_for_a_gpu_or_pick_one(either, folder):
    image = derived_image(either, folder, "true", "ENV=GPUSLOT_SLOT=slot1", "ENV=ROCR_VISIBLE_DEVICES=0,1",
                          "ENV NOTE=gpuslot-hook prestart --gpu all")
    either.container([], "test ! -e /dev/kfd; test ! -e /dev/dri", image=image)
    assert either.events() == []
    assert either.agents("any", image=image) == [AGENT["slot0"]]


def test_an_images_links_cannot_lead_the_hook_into_a_volume(either, folder):
    volume = Path("/dev/shm/volume")
    either.write(volume / "dri/precious", "kept")
    subprocess.run(["chown", "-R", "ci1", volume], check=True)
    for script in ("ln -s /data dev; mkdir data", "rm dev; rmdir data; mkdir dev; ln -s /dev data"):
        before = len(either.events("--event=leased,refused"))
        image = derived_image(either, folder, script)
        result = either.container("any", "true", f"--volume={volume}:/data", image=image, code=None)
        # Newer runtimes turn such an image down before any hook runs.
        assert len(either.events("--event=leased,refused")) > before or "open /dev directory" in result.stderr.replace("`", ""), result.stderr
        assert (volume / "dri/precious").read_text() == "kept"
        assert not (volume / "gpuslot.env").exists()
    assert either.states() == ["free", "free"]


def test_our_variables_and_annotations_in_an_image_gain_nothing(either, folder):
    other = either.running_job("slot0", user="ci2")
    job = either.slot(other.slots)["holders"][0]["job"]
    preset = {"GPUSLOT_JOB": job, "SLURM_JOB_GPUS": 0, "_CONDOR_AssignedGPUs": 1, "LD_PRELOAD": "/opt/libkfd-standin.so"}
    (folder / "Containerfile").write_text("FROM localhost/probe\n" + "".join(f"ENV {name}={value}\n" for name, value in preset.items()))
    either.run("podman", "build", "--format=oci", "--tag=preset", f"--annotation=gpuslot.job={job}", f"--label=gpuslot.job={job}",
               "--annotation=cdi.k8s.io/more=vendor.com/gpu=all", "--annotation=io.container.manager=other", folder, user="ci1")
    either.container([], "test ! -e /dev/kfd; test ! -e /dev/dri", image="localhost/preset")
    assert either.agents("any", image="localhost/preset") == [AGENT["slot1"]]


@pytest.mark.parametrize("user", ["ci1", "root"])
@pytest.mark.parametrize("script,starts", [
    ("ln -s /dev etc/profile.d", True), ("mkdir -p .$HOST; ln -s ../../../../../../../../..$HOST etc/profile.d", True),
    ("mkdir etc/profile.d; ln -s /dev/gpuslot.env etc/profile.d/gpuslot.sh", True),
    ("mkdir etc/profile.d; ln -s $HOST/precious etc/profile.d/gpuslot.sh", True),
    ("mkdir -p dev; ln -s $HOST dev/dri; ln -s $HOST/precious dev/gpuslot.env; ln -s $HOST/precious dev/kfd", True),
    ("ln -s $HOST dev", False), ("ln -s /proc/1/root$HOST dev", False)],
    ids=["profile.d-dev", "profile.d-up", "profile-env", "profile-host", "in-dev", "dev-host", "dev-proc"])
def test_an_images_links_reach_neither_the_host_nor_another_gpu(either, folder, user, script, starts):
    host = folder.with_suffix(".host")
    either.write(host / "precious", "kept", 0o666)
    host.chmod(0o777)
    image = derived_image(either, folder, f"HOST={host}; {script}", user=user)
    look = f"cat /lab/probe/{RENDER['slot1']} 2>&1 || true; grep SLOT /dev/gpuslot.env; rocm-agents"
    result = either.container("slot0", look, image=image, user=user, code=None)
    assert (host / "precious").read_text() == "kept" and not {"gpuslot.env", "gpuslot.sh"} & set(os.listdir(host))
    # With no precreate to refuse it first, the runtime itself may follow a link at /dev, as it does for any container.
    assert os.listdir(host) == ["precious"] or not (starts or either.precreate)
    assert (result.returncode == 0) == starts, result.stderr
    assert not starts or all(text in result.stdout for text in ("not permitted", "GPUSLOT_SLOT=slot0", AGENT["slot0"]))
    assert either.states() == ["free", "free"]
