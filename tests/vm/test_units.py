"""The package's systemd units, and services that use GPUs."""

from shlex import quote

import pytest
from host import FLAGS, IMAGE, OPENS, PCI, Container
from machine import until
from manual import example


def test_the_service_starts_on_demand_and_the_fence_outlasts_it(host):
    host.run("systemctl stop gpuslot.service")
    assert host.output("systemctl is-active gpuslot.socket gpuslot.service").split() == ["active", "inactive"]
    container = host.hold("any", user="ci1")
    assert host.output("systemctl is-active gpuslot.service") == "active"
    host.run("systemctl stop gpuslot.service")
    assert container.opens() == host.nodes("slot0")


def test_the_timers_service_probes_the_idle_slots(host):
    assert host.output("systemctl show -P Triggers gpuslot-check.timer") == "gpuslot-check.service"
    host.configure(f"health: {{probe: 'test $GPUSLOT_PCI != {PCI['slot1']}'}}")
    host.run("systemctl start gpuslot-check.service || systemctl reset-failed gpuslot-check.service")
    until(lambda: host.states() == ["free", "unhealthy", "free"], "the mark")


def test_setup_follows_the_operators_hook_folders(host):
    def listed():
        return "/srv/hooks" in host.output("cat /etc/containers/containers.conf.d/zz-gpuslot.conf")
    host.write("/etc/containers/containers.conf", '[engine]\nhooks_dir = ["/srv/hooks"]\n')
    until(listed, "the folder to be listed")
    host.settle()
    host.run("rm /etc/containers/containers.conf")
    until(lambda: not listed(), "the folder to be dropped")


@pytest.mark.parametrize("folder", ["/etc/cdi", "/run/cdi"])
def test_another_cdi_spec_runs_setup_which_does_not_set_itself_off(host, folder):
    def last_run():
        return host.output("systemctl show -P ExecMainStartTimestampMonotonic gpuslot-setup.service")
    host.run(f"mkdir -p {folder}")
    host.settle()
    before = last_run()
    host.run(f"touch {folder}/other.json; rm {folder}/other.json")
    until(lambda: last_run() != before, "setup to run")
    host.settle()
    after = last_run()
    host.run("gpuslot setup; sleep 3")
    assert last_run() == after
    assert host.output("systemctl is-active gpuslot-setup.path") == "active"


def test_udev_accepts_the_rules(host):
    host.run("udevadm verify /usr/lib/udev/rules.d/*-gpuslot.rules")


@pytest.mark.parametrize("unit,cgroups", [("debci-worker@", "enabled"), ("own-worker@", "split")])
def test_a_worker_that_is_a_system_service(host, unit, cgroups):
    """Its user is in no group and does not linger. debci's unit has the drop-in from the package."""
    host.write("/srv/job", f"echo opens $({OPENS.format('/probe')}); exec sleep 9999")
    host.write(f"/etc/systemd/system/{unit}.service", f"""
        [Service]
        User=debci
        ExecStartPre=podman import --quiet /srv/probe.tar {IMAGE}
        ExecStart=podman run --rm --init --cgroups={cgroups} {FLAGS} -v /srv/job:/job --device=vendor.com/gpu=%i {IMAGE} sh /job
        StandardOutput=truncate:/srv/job.out
        StandardError=journal
        TimeoutStartSec=infinity
    """)
    if unit != "debci-worker@":
        host.run(example("installing", "sudo install -D", UNIT=f"{unit}.service"))
    try:
        host.run(f"systemctl daemon-reload; systemctl start {unit}slot1")
        until(lambda: host.output(f"systemctl is-active {unit}slot1") and "opens" in host.output("cat /srv/job.out"), "the job")
        assert [(each["user"], each["isolation"]) for each in host.slots()["slot1"]["holders"]] == [("debci", "fenced")]
        assert host.output("cat /srv/job.out").partition("opens")[2].split() == host.nodes("slot1")
    finally:
        host.run(f"journalctl -u {unit}slot1; systemctl stop {unit}slot1; systemctl reset-failed; "
                 "loginctl disable-linger debci; systemctl stop user@$(id -u debci).service")


def test_the_drop_in_for_workers_suits_a_service_with_no_user(host):
    host.write("/run/systemd/system/runner.service", "[Service]\nType=oneshot\nExecStart=su ci1 -c 'gpuslot run true'\n")
    host.run(example("installing", "sudo install -D", UNIT="runner.service"))
    for variables in ("", "UnsetEnvironment=USER"):  # as before systemd 255
        host.run(f"echo {variables} >>/run/systemd/system/runner.service; systemctl daemon-reload; systemctl start runner")
    assert not host.succeeds("test -e /var/lib/systemd/linger/root")


def test_the_quadlet_example(host, user):
    folder, systemctl = (("/etc/containers/systemd", "systemctl") if user == "root" else
                         ("~/.config/containers/systemd", "systemctl --user"))
    unit = host.output("cat /usr/share/doc/gpuslot/examples/quadlet/gpu-job.container")
    # The guest has no network.
    offline = f"[Container]\nImage={IMAGE}\nPodmanArgs={FLAGS}\n[Quadlet]\nDefaultDependencies=false\n"
    host.write(f"{folder}/gpu-job.container", f"{unit}\n{offline}", user=user)
    host.run("gpuslot offline slot0")
    try:
        host.run(f"{systemctl} daemon-reload; {systemctl} start gpu-job", user=user)
        assert [(each["user"], each["isolation"]) for each in host.slots()["slot1"]["holders"]] == [(user, "fenced")]
        assert Container(host, "systemd-gpu-job", user=user).opens() == host.nodes("slot1")
        until(lambda: PCI["slot1"] in host.output(f"journalctl -b -t systemd-gpu-job _UID=$(id -u {user})"), "its output")
        host.run(f"{systemctl} stop gpu-job", user=user)
        assert host.states() == ["offline", "free", "free"]
    finally:
        host.run(f"rm {folder}/gpu-job.container; {systemctl} daemon-reload; {systemctl} reset-failed", user=user)


def test_a_member_can_have_the_host_set_up_again_and_cannot_fail_the_unit(host):
    host.run("systemctl stop gpuslot-setup.path; rm /run/cdi/gpuslot.json; systemctl start gpuslot-setup.path")
    ask = """import socket; service = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET); service.connect("/run/gpuslot/service.sock")
for _ in range(1000): service.send(b'{"type": "sync", "wants_setup": true}'); service.recv(1000)"""
    host.run(f"python3 -c {quote(ask)}", user="ci1")
    until(lambda: host.succeeds("test -e /run/cdi/gpuslot.json"), "setup")
    host.settle()
    assert host.output("systemctl is-active gpuslot-setup.path") == "active"


def test_the_service_is_sandboxed_and_the_operators_probe_is_not(host):
    host.configure("health: {probe: 'touch /srv/probed /root/probed'}")
    host.run("rm -f /srv/probed /root/probed; gpuslot run false", user="root", code=1)
    assert host.succeeds("rm /srv/probed /root/probed")
    assert not host.succeeds("nsenter --mount --target $(systemctl show -P MainPID gpuslot.service) touch /srv/probed")
