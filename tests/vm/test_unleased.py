"""unleased: deny on the real root cgroup, under systemd."""

from shlex import quote

from host import IMAGE, OPENS, PCI, run_command

PROBE = OPENS.format("/srv/probe")


def test_the_guard_outlasts_a_reload_a_killed_service_and_a_reboot_and_goes_with_the_package(new_host):
    host = new_host
    host.boot()
    host.install()
    host.add_worker("ci1")
    for user in ("root", "ci1"):
        host.give_image(user)
    everything = host.output(PROBE).split()
    # QEMU reports a display on each of its GPUs.
    unplug = "".join(f"for status in /sys/bus/pci/devices/{address}/drm/card*/card*/status; do echo off >$status; done; " for address in PCI.values())
    host.write("/etc/systemd/system/gpuslot-setup.service.d/unplug.conf", "[Service]\nExecStartPre=-/bin/sh /etc/unplug\n")
    host.write("/etc/unplug", unplug)
    host.write("/etc/systemd/system/render.service", "[Service]\nType=oneshot\nExecStart=/bin/sh /etc/render\n")
    host.write("/etc/render", f"({PROBE}) >/run/rendered")
    host.run(unplug + "systemctl daemon-reload")
    host.configure(f"unleased: deny\nexclude: ['{PCI['slot2']}']\nunleased_except: [system.slice/render.service]")
    host.settle()

    def check():
        guarded = host.nodes("slot0") + host.nodes("slot1")
        unguarded = [node for node in host.output("ls /srv/probe").split() if node not in guarded]
        assert set(host.nodes("slot2")) < set(unguarded)
        past_the_hooks = f"{run_command('podman --hooks-dir=/nonexistent', None, '--rm --privileged')} {IMAGE} sh -ec {quote(OPENS.format('/probe'))}"
        for user, command in (("ci1", PROBE), ("root", PROBE), ("root", past_the_hooks)):
            assert host.output(command, user=user).split() == unguarded
        for user in ("ci1", "root"):
            assert host.output(f"gpuslot run --gpu slot1 -- sh -ec {quote(PROBE)}", user=user).split() == host.nodes("slot1")
            assert host.once("slot0", OPENS.format("/probe"), user=user).stdout.split() == host.nodes("slot0")
        for _ in range(2):
            assert len(host.output("systemctl start render; cat /run/rendered").split()) == len(everything)

    check()
    holder = host.hold("slot0", user="ci1")
    host.run("systemctl daemon-reload; systemctl kill --signal=KILL gpuslot.service || true; systemctl daemon-reexec")
    assert holder.opens() == host.nodes("slot0")
    holder.command("rm --force")
    check()
    host.reboot()
    check()
    assert host.run("gpuslot run --gpu slot1 false", user="ci1", code=1).stderr == ""
    host.run("dpkg --remove gpuslot")
    host.settle()
    assert len(host.output(PROBE).split()) == len(everything) and not host.output("find /run/systemd/system -name 'gpuslot-guard*'")
