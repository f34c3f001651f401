"""The manual's commands that need systemd, typed as they are written by an operator who may use sudo."""

import pytest
from host import IMAGE, PACKAGE, PCI
from manual import example


@pytest.fixture
def operator(new_host):
    new_host.boot()
    new_host.write("/etc/sudoers.d/operator", "ci2 ALL=(ALL) NOPASSWD: ALL\n")
    return lambda script: new_host.output(script, user="ci2")


def test_from_a_new_worker_to_its_first_job_and_a_reboot(new_host, operator):
    """The package has been built already; tests/install types those lines."""
    host = new_host
    operator(f"install -D {PACKAGE} build/packages/gpuslot_0.deb; chmod 755 .")
    operator(example("installing", "sudo apt-get install").splitlines()[-1] + " --no-install-recommends")
    host.settle()
    assert PCI["slot2"] in operator(example("README", "gpuslot list"))
    assert operator(example("README", "sudo usermod", USER="ci1")).splitlines()[-1].startswith("No problem found")
    assert "1 of 1 slots passed" in operator(example("verifying", "sudo gpuslot verify").strip() + " --user ci1 slot0")
    host.give_image("ci1")
    # The guest has no network.
    listed = host.output(example("README", "podman run", IMAGE=f"--network=none {IMAGE}"), user="ci1").split()
    assert set(listed) - {"by-path"} == set(host.nodes("slot0"))
    assert host.output(example("README", "gpuslot run").splitlines()[0], user="ci1").strip() in PCI
    assert "released" in operator(example("README", "gpuslot list"))

    drain, _ = example("operating", "sudo gpuslot drain").splitlines()
    operator(drain.replace("sudo reboot", "sudo systemd-run --on-active=1 --timer-property=AccuracySec=1 reboot"))
    host.await_end()
    host.boot()
    assert host.states() == ["free"] * 3
