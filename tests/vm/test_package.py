"""The Debian package, from its installation to its purge."""

import json
import subprocess

import pytest
from host import CONFIG, OPENS, PACKAGE, TRIGGERS
from machine import CACHE, until

PODMAN_FILES = "/etc/containers/containers.conf.d/zz-gpuslot.conf /run/cdi/gpuslot.json /run/gpuslot/hooks.d"


def existing(host, paths):
    return host.output(f"ls -d {paths}", code=None).split()


@pytest.fixture
def removable(host):
    yield host
    host.install()
    until(lambda: "leased" not in host.states(), "the leases that have ended meanwhile to be found so")


def test_lintian_passes_it():
    subprocess.run(["unshare", "--pid", "--fork", "--mount-proc", f"--root={CACHE}/builder/root", "env", "-i", "PATH=/usr/bin",
                    "sh", "-c", "lintian --allow-root --fail-on=error,warning /out/*.changes"], check=True)


def test_a_first_installation_with_a_broken_configuration_then_a_purge(new_host):
    host = new_host
    host.boot()
    host.write(CONFIG, "slots: [")
    assert CONFIG in host.install().stderr
    assert host.output("dpkg-query -Wf '${Status}' gpuslot") == "install ok installed"
    assert host.output(f"systemctl is-active {TRIGGERS}").split() == ["active"] * 3
    assert existing(host, PODMAN_FILES) == []
    host.configure("wait: 1m")
    assert host.states() == ["free"] * 3

    host.run("dpkg --purge gpuslot")
    left = host.output("find /etc /run /usr /var/lib -name '*gpuslot*' -not -path '/run/systemd/*'")
    assert left.split() == ["/etc/gpuslot"] and host.output(f"cat {CONFIG}") == "wait: 1m"
    assert host.output("systemctl list-units --no-legend --state=active,failed 'gpuslot*'") == ""

    assert "3 slots ready" in host.install().stdout
    assert len(existing(host, PODMAN_FILES)) == 3


def test_an_upgrade_keeps_leases_containers_and_the_socket(host):
    holder = host.hold("slot0", user="ci1")
    host.run("gpuslot offline slot2")
    host.run(f"rm -rf /tmp/next; dpkg-deb -R {PACKAGE} /tmp/next; sed -i '/^Version:/s/$/+next/' /tmp/next/DEBIAN/control; "
             "dpkg-deb -Znone -b /tmp/next")
    invocations = "systemctl show -P InvocationID gpuslot.socket gpuslot.service"
    socket, service = host.output(invocations).split()
    host.install("/tmp/next.deb")
    assert host.output("dpkg-query -Wf '${Version}' gpuslot").endswith("+next")
    new_socket, new_service = host.output(invocations).split()
    assert new_socket == socket and new_service != service
    assert host.states() == ["leased", "free", "offline"] and holder.opens() == host.nodes("slot0")
    assert host.hold("any", user="ci1").opens() == host.nodes("slot1")
    assert holder.command("rm --force").stderr == ""
    assert host.states() == ["free", "leased", "offline"]


def test_an_upgrade_from_the_last_release_with_leases_held_and_jobs_waiting(new_host):
    host = new_host
    host.boot()
    host.install("/srv/share/last-release.deb")
    assert host.succeeds("systemctl is-active gpuslot-fence.socket")
    host.add_worker("ci1")
    host.give_image("ci1")
    host.run("gpuslot offline slot2 --reason fan")
    holder = host.hold("slot0", user="ci1")

    def start_job(name, slot):
        host.run(f"setsid -f gpuslot run --gpu {slot} -- sh -c 'echo {name} >>order; until test -e end; do sleep 1; done' >/dev/null 2>&1", user="ci1")

    for name, slot, count in (("holds", "slot1", 1), ("waits", "slot0", 2)):
        start_job(name, slot)
        until(lambda: host.output("gpuslot status").count("(sh)") == count, name)
    host.install()
    assert host.states() == ["leased", "leased", "offline"] and host.slots()["slot2"]["reason"] == "fan"
    assert host.output(f"systemctl is-active {TRIGGERS}").split() == ["active"] * 3 and holder.opens() == host.nodes("slot0")
    start_job("later", "slot0")
    until(lambda: host.output("gpuslot status").count("(sh)") == 2, "the new waiter, in the place of the old one")
    assert holder.command("rm --force").stderr == ""
    host.run("touch end", user="ci1")
    until(lambda: host.states() == ["free", "free", "offline"] and host.output("cat order", user="ci1").split() == ["holds", "later"], "the jobs")
    assert json.loads(host.output("gpuslot report --json"))["total"]["jobs"] >= 1


def test_removal_leaves_podman_and_its_containers_working(removable):
    host = removable
    host.configure("defaults: {shares: 4}")
    holders = [host.hold("slot1", engine=f"podman --runtime={runtime}", user=user)
               for runtime in ("crun", "runc") for user in ("root", "ci1")]
    host.run("dpkg --remove gpuslot")
    host.settle()
    assert existing(host, f"{PODMAN_FILES} /run/gpuslot/twins/* /var/lib/gpuslot") == ["/var/lib/gpuslot"]
    assert not host.succeeds("test -L /etc/cdi/gpuslot.json")
    assert host.output("systemctl list-units --no-legend --state=active,failed 'gpuslot*'") == ""
    assert not host.succeeds("/usr/libexec/gpuslot/gpuslot-hook prestart any")
    for holder in holders:
        assert holder.opens() == host.nodes("slot1")
        assert holder.command("rm --force").stderr == ""
    for user in ("root", "ci1"):
        assert host.output("podman ps --all --quiet", user=user) == ""
        assert host.once(None, "true", user=user).stderr == ""
        assert "unresolvable CDI devices" in host.once("any", "true", user=user, code=None).stderr


@pytest.mark.parametrize("action,last_slot", [("remove", "offline"), ("purge", "free")])
def test_a_held_gpu_stays_held_until_the_next_installation(removable, action, last_slot):
    host = removable
    holder = host.hold("slot0", user="ci1")
    host.run(f"gpuslot offline slot2; dpkg --{action} gpuslot")
    host.install()
    assert host.states() == ["leased", "free", last_slot]
    assert host.once("any", OPENS.format("/probe"), user="ci1").stdout.split() == host.nodes("slot1")
    assert holder.opens() == host.nodes("slot0")
    holder.command("rm --force")
    assert host.states() == ["free", "free", last_slot]
