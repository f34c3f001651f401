"""Debian 12's kernel."""

from shlex import quote

from host import OPENS, PCI
from machine import until

PROBE = OPENS.format("/srv/probe")


def test_linux_6_1_has_containers_jobs_and_the_guard(new_host):
    host = new_host
    host.kernel = "-6.1"
    host.boot()
    assert host.output("uname -r").startswith("6.1.")
    host.install()
    host.run("systemctl stop gpuslot-check.timer")  # Its probes would hold slots at odd moments.
    host.add_worker("ci1")
    for user in ("root", "ci1"):
        host.give_image(user)
        for runtime in ("crun", "runc"):
            assert host.once("slot1", OPENS.format("/probe"), engine=f"podman --runtime={runtime}", user=user).stdout.split() == host.nodes("slot1")
        assert host.output(f"gpuslot run --fence --gpu slot2 -- sh -ec {quote(PROBE)}", user=user).split() == host.nodes("slot2")

    holder = host.hold("any", user="ci1")
    job = host.output("gpuslot run --detach --gpu all -- sh -c 'setsid sleep 9999 & echo $GPUSLOT_SLOT; wait'", user="ci1")
    host.run(f"kill -KILL $(podman inspect -f '{{{{.State.ConmonPid}}}} {{{{.State.Pid}}}}' {holder.name})", user="ci1")
    until(lambda: host.output(f"cat gpuslot-{job}.out", user="ci1") == "slot0,slot1,slot2", "the dead container's GPU")
    host.run(f"gpuslot cancel {job}; gpuslot wait {job}", user="ci1", code=143)
    assert not host.succeeds("grep -qsx sleep /proc/[0-9]*/comm")
    assert [slot["holders"] for slot in host.slots().values()] == [[]] * 3
    assert host.output("gpuslot check").count(": ok") == 3

    # QEMU reports a display on each of its GPUs, and the guard leaves such a one open.
    host.run("for status in /sys/class/drm/card*/card*/status; do echo off >$status; done")
    host.configure("unleased: deny")
    assert not set(host.output(PROBE).split()) & {node for slot in PCI for node in host.nodes(slot)}
    assert host.output(f"gpuslot run --gpu slot0 -- sh -ec {quote(PROBE)}", user="ci1").split() == host.nodes("slot0")
