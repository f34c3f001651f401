"""A testbed that has systemd as its init, which mounts and moves things that a plain container leaves alone."""

from host import FLAGS, OPENS, PCI, variables

CHANGELOG = """probe (1) unstable; urgency=low

  * Test.

 -- gpuslot developers <gpuslot@example.org>  Thu, 01 Jan 2026 00:00:00 +0000
"""
TEST = f"""#!/bin/sh
echo INIT=$(cat /proc/1/comm)
echo RUNS_AS=$(id -un)
echo OWN=$({OPENS.format('/dev/dri')})
echo ALLOWED=$({OPENS.format('/probe')})
env
"""


def test_a_testbed_with_systemd_has_its_gpu_and_variables(host):
    host.run("podman import --quiet /srv/share/testbed.tar localhost/testbed", user="ci1")
    for name, text in {"changelog": CHANGELOG, "control": "Source: probe\n\nPackage: probe\nArchitecture: all\n",
                       "tests/control": "Tests: gpu\nDepends: coreutils\n", "tests/gpu": TEST}.items():
        host.write(f"source/debian/{name}", text, user="ci1")
    host.run("autopkgtest -B --timeout-factor=10 --output-dir=results ./source -- "
             f"podman+gpuslot --init --gpu {PCI['slot2']} localhost/testbed {FLAGS}", user="ci1")
    nodes = " ".join(host.nodes("slot2"))
    assert variables(host.output("cat results/gpu-stdout", user="ci1")).items() >= {
        "INIT": "systemd", "RUNS_AS": "tester", "OWN": nodes, "ALLOWED": nodes,
        "GPUSLOT_SLOT": "slot2", "GPUSLOT_PCI": PCI["slot2"]}.items()
    assert host.states() == ["free"] * 3 and host.output("podman ps --all --quiet", user="ci1") == ""
