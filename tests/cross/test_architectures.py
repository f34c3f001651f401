"""A member's job and rootless container on the other architectures for which Debian builds ROCm."""

import json
import tempfile
from pathlib import Path

import pytest
from foreign import GPUS, TRIPLETS, ForeignHost
from machine import CACHE, until

# Lists the render nodes in a folder that can be opened.
OPENS = 'for node in {}/renderD*; do ! (: <>$node) 2>/dev/null || echo ${{node##*/}}; done'


@pytest.fixture(scope="module", params=[pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in TRIPLETS])
def host(request):
    with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        guest = ForeignHost(request.param, Path(scratch))
        try:
            guest.start(hardware=GPUS)
            assert guest.output("uname -m") == {"arm64": "aarch64", "ppc64el": "ppc64le"}[request.param]
            assert "2 slots ready" in guest.output("gpuslot setup")
            guest.run("setsid gpuslot service >/dev/console 2>&1 &")
            until(lambda: guest.succeeds("gpuslot run --no-fence true", user="ci1"), "the service")
            yield guest
        finally:
            guest.cut_power()


def slots(host):
    return json.loads(host.output("gpuslot status --json"))["slots"]


def test_a_members_job_is_fenced(host):
    assert host.output(OPENS.format("/dev/dri"), user="ci1").split() == ["renderD128", "renderD129"]
    job = host.run(f"gpuslot run --gpu slot1 -- sh -c '{OPENS.format('/dev/dri')}; exit 7'", user="ci1", code=7)
    assert (job.stdout, job.stderr) == ("renderD129\n", "")
    assert [slot["state"] for slot in slots(host)] == ["free", "free"]


@pytest.fixture
def first_slot_held(host):
    holder = host.output("gpuslot run --gpu slot0 --detach --output /dev/null -- sleep 999", user="ci1")
    until(lambda: slots(host)[0]["state"] == "leased", "the job to start")
    yield
    host.run(f"gpuslot cancel {holder}", user="ci1")
    until(lambda: [slot["state"] for slot in slots(host)] == ["free", "free"], "both slots to be free")


@pytest.mark.parametrize("hooks", ["", "--hooks-dir=/nonexistent"], ids=["precreate", "prestart-alone"])
def test_a_rootless_container_gets_the_free_gpu_and_no_other(host, first_slot_held, hooks):
    script = f"{OPENS.format('/dev/dri')}; echo -; {OPENS.format('/hosts')}; . /dev/gpuslot.env; echo $GPUSLOT_SLOT"
    # /hosts has a copy of every node of the host, so only the device cgroup can refuse one.
    seen = host.output(f"podman {hooks} run --rm --device vendor.com/gpu=any --volume /srv/nodes:/hosts:dev --rootfs /srv/image:O "
                       f"/bin/busybox sh -c '{script}'", user="ci1")
    assert seen.split() == ["renderD129", "-", "renderD129", "slot1"]


def test_verify_and_the_probe_pass_on_the_real_driver(host):
    assert host.output("gpuslot check").splitlines() == ["slot0: ok", "slot1: ok"]
    [slot] = json.loads(host.output("PATH=/nonexistent /usr/local/bin/gpuslot verify --json slot0", code=None))["slots"]
    assert [slot[check]["result"] for check in ("driver", "fence")] == ["passed", "passed"]
