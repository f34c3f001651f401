"""SELinux, with Debian's policy."""


def test_a_rootless_container_opens_its_twin_under_selinux(new_host):
    host = new_host
    host.boot("security=selinux enforcing=0")
    host.install()
    host.add_worker("ci1")
    host.give_image("ci1")
    render = host.nodes("slot0")[1]
    twin = f"/run/gpuslot/twins/{render}"
    assert host.output(f"stat -c %C {twin}") == host.output(f"stat -c %C /dev/dri/{render}") == "system_u:object_r:dri_device_t:s0"
    container = host.hold("slot0", user="ci1")
    host.run("getsebool -a | grep -i 'container'; id -Z; semodule -l | grep -i 'contain\|podman'; ps -eZ | tail; cat /etc/selinux/default/contexts/lxc_contexts; dmesg | grep avc | tail -40", code=None)
    print(container.output("cat /proc/1/attr/current"))
    host.run("setenforce 1")
    container.command("exec", f"sh -c ': <>/dev/dri/{render}'", code=None)
    host.run("dmesg | grep avc | tail -10", code=None)
    assert 0
