"""What a container gets under systemd's cgroups, with each runtime, rootful and rootless."""

import json

import pytest
from host import IMAGE, OPENS, PCI, Container

LIMITS = "awk '/Cpus_allowed_list/ {print $2}' /proc/self/status; cat /sys/fs/cgroup/memory.max"
DELEGATION = "/etc/systemd/system/user@.service.d/gpuslot.conf"


def reload_systemd(host):
    host.run("systemctl daemon-reload")
    host.run("systemctl --user daemon-reload", user="ci1")


def test_access_and_fence_outlast_a_reload_of_systemd(host, engine, user):
    host.run("gpuslot offline slot0")
    container = host.hold("any", engine=engine, user=user)
    assert [holder["isolation"] for holder in host.slots()["slot1"]["holders"]] == ["fenced"]
    assert container.opens() == host.nodes("slot1")
    reload_systemd(host)
    assert container.opens() == host.nodes("slot1")


def test_podman_update_costs_rootful_crun_the_nodes_of_any_cdi_spec(host):
    """podman sends the runtime the device rules of its command line alone, and crun makes them the only ones."""
    render = host.nodes("slot0")[1]
    host.write("/etc/cdi/plain.json", json.dumps({"cdiVersion": "0.5.0", "kind": "example.org/gpu", "devices": [
        {"name": "plain", "containerEdits": {"deviceNodes": [{"path": f"/dev/dri/{render}"}]}}]}))
    containers = [host.hold(None, "--device=example.org/gpu=plain", "podman --runtime=crun"),
                  host.hold("slot1", engine="podman --runtime=crun")]
    host.run("rm /etc/cdi/plain.json")
    assert [container.opens() for container in containers] == [[render], host.nodes("slot1")]
    for container in containers:
        container.command("update --memory=200m")
    assert [container.opens() for container in containers] == [[], []], "podman has mended this; update the manual"


def test_access_and_fence_outlast_podman_update(host, engine, user):
    way_round = "--device-cgroup-rule='c 226:* rwm'" if user == "root" and engine.endswith("crun") else ""
    container = host.hold("slot1", way_round, engine, user)
    container.command("update --memory=200m")
    assert container.output("cat /sys/fs/cgroup/memory.max") == str(200 << 20)
    assert container.opens() == host.nodes("slot1")
    reload_systemd(host)
    assert container.opens() == host.nodes("slot1")


def test_it_is_the_fence_that_shuts_out_the_other_gpus(host, user):
    every_node = host.output("ls /srv/probe").split()
    assert len(every_node) == 7
    assert host.once(None, OPENS.format("/probe"), "--privileged", user=user).stdout.split() == every_node
    assert host.hold("slot2", "--privileged", user=user).opens() == host.nodes("slot2")


def test_nodes_passed_by_hand_stay_fenced_after_podman_update(host, engine):
    container = host.hold("slot1", "--device=/dev/dri", engine)
    container.command("update --memory=200m")
    assert container.opens() == host.nodes("slot1")


@pytest.fixture
def delegated_cpuset(host):
    restart = "systemctl daemon-reload; systemctl restart user@$(id -u ci1).service"
    host.write(DELEGATION, "[Service]\nDelegate=cpu cpuset memory pids\n")
    host.run(restart)
    yield
    host.run("podman rm --all --force --time=0", user="ci1")
    host.run(f"rm {DELEGATION}; {restart}")


def test_a_slots_limits_outlast_a_reload_of_systemd(host, delegated_cpuset, engine, user):
    host.configure(f"slots: {{small: {{gpus: '{PCI['slot1']}', cpus: 1, memory: 128M}}}}")
    container = host.hold("any", engine=engine, user=user)
    assert container.output(LIMITS).split() == ["1", str(128 << 20)]
    reload_systemd(host)
    assert container.output(LIMITS).split() == ["1", str(128 << 20)]


def test_the_memory_limit_kills(host):
    grow = "dd if=/dev/zero of=/dev/null bs=200M count=1"
    host.once("any", grow, user="ci1")
    host.configure("defaults: {memory: 64M}")
    host.once("any", grow, user="ci1", code=137)


def test_doctors_fix_delegates_cpuset(host):
    host.configure("defaults: {cpus: 1}")
    assert host.once("any", "true", user="ci1", code=None).returncode != 0
    assert "cpuset controller, which is not delegated" in host.events("refused")[-1]["message"]
    report = host.run("gpuslot doctor", user="ci1", code=1).stdout
    fix = report.partition("not delegated to ci1: cpuset\n  fix: ")[2].splitlines()[0]
    try:
        host.run(fix.replace("sudo ", ""))
        assert host.once("any", LIMITS, user="ci1").stdout.split()[0] == "1"
    finally:
        host.run(f"rm -f {DELEGATION}; systemctl daemon-reload; systemctl restart user@$(id -u ci1).service")


def test_each_container_of_a_pod_has_its_own_gpu(host, user):
    host.run("podman pod create --network=none --name=pair", user=user)
    try:
        containers = [Container(host, host.output(f"podman run -d --pod=pair --volume=/srv/probe:/probe:dev --device=vendor.com/gpu=any {IMAGE} sleep 9999", user=user), user=user)
                      for _ in range(2)]
        assert [container.opens() for container in containers] == [host.nodes("slot0"), host.nodes("slot1")]
    finally:
        host.run("podman pod rm --force --time=0 pair", user=user)
    assert host.states() == ["free"] * 3


def test_kube_play(host, user):
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "job"}, "spec": {"containers": [
        {"name": "gpu", "image": IMAGE, "command": ["sleep", "9999"], "resources": {"limits": {"vendor.com/gpu=any": 1}}}]}}
    host.run("gpuslot offline slot0")
    host.run("podman kube play --network=none -", input=json.dumps(pod), user=user)
    try:
        assert [holder["isolation"] for holder in host.slots()["slot1"]["holders"]] == ["fenced"]
        assert Container(host, "job-gpu", user=user).output(OPENS.format("/dev/dri")).split() == host.nodes("slot1")
    finally:
        host.run("podman pod rm --force --time=0 job", user=user)
    assert host.states() == ["offline", "free", "free"]


def test_a_container_with_the_hosts_dev_opens_its_gpu_alone(host, engine, user):
    assert host.once("slot1", OPENS.format("/dev/dri"), "--volume=/dev:/dev:rslave --user=1000", engine, user=user).stdout.split() == host.nodes("slot1")
