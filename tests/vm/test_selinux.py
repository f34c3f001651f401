"""SELinux with Debian's policy. That confines podman itself too tightly to start a rootless container, so it is enforced
only once the container runs."""

from host import IMAGE, run_command
from machine import until


def test_a_rootless_container_opens_its_twin_by_the_real_nodes_label(new_host):
    host = new_host
    host.boot("security=selinux enforcing=0")
    host.install()
    host.add_worker("ci1")
    host.give_image("ci1")
    render = host.nodes("slot0")[1]
    twin = f"/run/gpuslot/twins/{render}"
    assert host.output(f"stat -c %C {twin}") == host.output(f"stat -c %C /dev/dri/{render}") == "system_u:object_r:dri_device_t:s0"
    loop = f"while :; do if (: <>/dev/dri/{render}); then sleep 1.1; else sleep 1.2; fi; done"
    host.run(f"{run_command('podman', 'slot0', '-d')} {IMAGE} sh -c '{loop}'", user="ci1")
    pid = host.slots()["slot0"]["holders"][0]["pid"]
    assert ":container_t:" in host.output(f"cat /proc/{pid}/attr/current")

    def next_answer():
        """The policy lets it write nowhere, so it answers by how long it sleeps."""
        child = f"/proc/$(cut -d' ' -f1 /proc/{pid}/task/{pid}/children)/cmdline"
        host.run(f"sleep 3; test -d /proc/{pid}")
        return {"1.1": "opens", "1.2": "denied"}[until(lambda: host.output(f"grep -zx '1[.][12]' {child} | tr -d '\\0'", code=None), "the container's answer")]

    host.run("setsebool container_use_dri on; setenforce 1")
    assert next_answer() == "opens"
    host.run(f"chcon -t tmpfs_t {twin}")
    assert next_answer() == "denied"
    host.run("gpuslot setup")
    assert next_answer() == "opens"
