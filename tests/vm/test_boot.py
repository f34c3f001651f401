"""What a boot keeps, and hosts that boot differently."""

import json

import pytest
from host import IMAGE, OPENS, TRIGGERS
from machine import until

CGROUP_V1 = "systemd.unified_cgroup_hierarchy=0 systemd.legacy_systemd_cgroup_controller=1 SYSTEMD_CGROUP_ENABLE_LEGACY_FORCE=1"


def test_a_reboot_sets_up_again_with_the_marks_and_without_the_leases(host):
    host.hold("slot0", "--init", user="ci1")
    host.run("sleep 9999 & gpuslot acquire --gpu slot1 --pid $!; gpuslot offline slot2 --reason fan")
    assert host.states() == ["leased", "leased", "offline"]
    host.reboot()
    assert host.output("systemctl is-system-running") == "running"
    assert host.output(f"systemctl is-active {TRIGGERS}").split() == ["active"] * 3
    assert [(slot["state"], slot["reason"]) for slot in host.slots().values()] == [("free", None), ("free", None), ("offline", "fan")]
    assert host.hold("any", user="ci1").opens() == host.nodes("slot0")
    host.run("gpuslot doctor", user="ci1")


def test_a_container_that_always_restarts_finds_the_spec_at_boot(host):
    slow_setup = "/etc/systemd/system/gpuslot-setup.service.d/slow.conf"
    host.write(slow_setup, "[Service]\nExecStartPre=sleep 45\n")
    for user, systemctl in (("root", "systemctl"), ("ci1", "systemctl --user")):
        host.run(f"{systemctl} enable podman-restart; podman run -d --restart=always --stop-timeout=0 --network=none "
                 f"--device=vendor.com/gpu=any {IMAGE} sleep 9999", user=user)
    # With no network, a user's units would wait a long time for one.
    host.run("systemctl --user mask podman-user-wait-network-online", user="ci1")
    try:
        host.reboot()
        until(lambda: host.output("systemctl --user is-active podman-restart", user="ci1", code=None) != "activating", "the user's containers")
        assert sorted(each["user"] for slot in host.slots().values() for each in slot["holders"]) == ["ci1", "root"]
    finally:
        host.run(f"rm {slow_setup}; systemctl disable podman-restart")
        host.run("systemctl --user disable podman-restart", user="ci1")


def test_a_power_cut_keeps_a_mark_that_was_just_made(host):
    host.run("sync; sleep 9999 & gpuslot acquire --gpu slot0 --pid $!; gpuslot offline slot1")
    host.cut_power()
    host.boot()
    assert host.states() == ["free", "offline", "free"]


@pytest.mark.parametrize("end", ["reboot", "power cut"])
def test_retry_brings_back_the_jobs_that_a_boot_has_cut_off(host, end):
    submit = "gpuslot run --detach --gpus 2 --name n$number -- sh -c 'test -e done || sleep 9999'"
    ids = host.output(f"rm -f done; sync; for number in 1 2 3; do {submit}; done", user="ci1").split()
    if end == "reboot":
        host.reboot()
    else:
        host.cut_power()
        host.boot()
    lost = json.loads(host.output("gpuslot jobs --lost --json", user="ci1"))["jobs"]
    assert [job["id"] for job in lost if job["name"] in ("n1", "n2", "n3") and not job["retried_as"]] == ids
    again = host.output("touch done; gpuslot retry --lost", user="ci1").split()
    host.run(f"gpuslot wait {' '.join(again)}", user="ci1")
    assert [event["name"] for event in host.events("leased")[-3:]] == ["n1", "n2", "n3"]


def test_cgroup_v1(new_host):
    """With runc: crun wants a cpuset hierarchy, which this kernel has only for cgroup v2."""
    runc = "podman --runtime=runc"
    host = new_host
    host.boot(CGROUP_V1)
    assert host.output("stat -fc %T /sys/fs/cgroup/devices") == "cgroupfs"
    host.install()
    host.give_image("root")
    holders = {"slot0": host.hold("slot0", "", runc), "slot2": host.hold("slot2", "--privileged", runc)}
    for _ in ("before", "after"):
        assert {slot: holder.opens() for slot, holder in holders.items()} == {slot: host.nodes(slot) for slot in holders}
        host.run("systemctl daemon-reload")

    # A rootless container cannot be fenced here. It needs no fence while it is handed its own nodes alone.
    host.add_worker("ci1")
    host.give_image("ci1")
    assert host.once("any", OPENS.format("/dev/dri"), "", runc, user="ci1").stdout.split() == host.nodes("slot1")
    assert host.once("any", "true", "--volume=/dev:/dev", runc, user="ci1", code=None).returncode != 0
    assert "cgroup" in host.events("refused")[-1]["message"]


def test_without_systemd(new_host):
    host = new_host
    host.boot("init=/sbin/no-systemd")
    assert "3 slots ready" in host.install().stdout
    host.give_image("root")
    holder = host.hold("slot1")
    assert holder.opens() == host.nodes("slot1")
    holder.command("rm --force")
    host.run("dpkg --purge gpuslot; test ! -e /run/gpuslot")
    host.once(None, "true")
