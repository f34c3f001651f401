"""Docker, which reads the CDI spec and has no precreate stage."""

import pytest
from host import IMAGE, OPENS, PCI, variables


@pytest.fixture
def docker(host):
    host.write("/etc/docker/daemon.json", '{"features": {"cdi": true}, "bridge": "none", "iptables": false}')
    host.run(f"systemctl start docker; docker import /srv/probe.tar {IMAGE}")
    yield host
    host.run("docker ps --all --quiet | xargs -r docker rm --force; systemctl stop docker.socket docker containerd")


def test_docker_containers_get_a_gpu_each_and_share_the_queue_with_podman(docker):
    docker.configure("wait: 0")
    docker.hold("any", user="ci1")
    holders = {slot: docker.hold("any", engine="docker") for slot in ("slot1", "slot2")}
    for slot, holder in holders.items():
        assert holder.opens() == docker.nodes(slot)
        assert variables(holder.output(". /etc/profile.d/gpuslot.sh; env"))["GPUSLOT_PCI"] == PCI[slot]
    refused = docker.once("any", "true", engine="docker", code=None)
    assert refused.returncode != 0 and "held by" in refused.stderr
    holders["slot2"].command("rm --force")
    assert docker.once("any", OPENS.format("/probe"), engine="docker").stdout.split() == docker.nodes("slot2")


def test_access_and_fence_outlast_a_reload_and_docker_update(docker):
    holder = docker.hold("any", engine="docker")
    docker.run("systemctl daemon-reload")
    assert holder.opens() == docker.nodes("slot0")
    holder.command("update --memory=200m --memory-swap=200m")
    assert holder.opens() == docker.nodes("slot0")
