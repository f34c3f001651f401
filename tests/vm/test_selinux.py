"""SELinux with Debian's policy. That confines podman itself too tightly to start a rootless container, so it is enforced
only once the container runs."""

from itertools import count
from shlex import quote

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
    # The policy lets it write nowhere and start nothing. So at each signal it opens one more descriptor: the node, or else its output.
    script = f"n=2; trap 'n=$((n+1)); eval \"command exec $n<>/dev/dri/{render} || exec $n>&1\"' USR1; while :; do read line; done"
    host.run(f"{run_command('podman', 'slot0', '-di')} {IMAGE} sh -c {quote(script)}", user="ci1")
    pid = host.slots()["slot0"]["holders"][0]["pid"]
    assert ":container_t:" in host.output(f"cat /proc/{pid}/attr/current")

    descriptors = count(3)

    def next_answer():
        link = f"/proc/{pid}/fd/{next(descriptors)}"
        host.run(f"kill -USR1 {pid}")
        return "opens" if render in until(lambda: host.output(f"readlink {link}", code=None), "the container's answer") else "denied"

    host.run("setsebool container_use_dri on; setenforce 1")
    assert next_answer() == "opens"
    host.run(f"chcon -t tmpfs_t {twin}")
    assert next_answer() == "denied"
    host.run("gpuslot setup")
    assert next_answer() == "opens"
