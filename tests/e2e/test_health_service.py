"""What a member can ask of the health service."""

import json

import pytest
from cards import amdgpu_says, card_state
from processes import until
from world import HEALTH_SOCKET, LEASES

ASK = f"""
import socket, sys
service = socket.socket(socket.AF_UNIX)
service.connect("{HEALTH_SOCKET}")
service.sendall(sys.argv[1].encode())
service.shutdown(socket.SHUT_WR)
print(service.recv(65536).decode())
"""


@pytest.fixture
def service(world, folder):
    world.configure(json.dumps({"health": {"probe": f"touch {folder}/probed; rocminfo | grep -q gfx", "recover": f"touch {folder}/recovered"}}))
    world.start_health()
    return world


def ask(world, text, user="ci1", **options):
    return json.loads(world.run("python3", "-c", ASK, text, user=user, **options).stdout)


def test_a_member_checks_an_idle_slot_and_no_other(service, folder):
    service.running_job("slot1", user="ci2")
    assert "is held by job" in service.gpuslot("check", "slot1", user="ci1", code=75).stderr and not (folder / "probed").exists()
    assert service.gpuslot("check", "slot0", user="ci1").stdout == "slot0: ok\n"
    card_state("slot0", "dead").touch()
    assert "the probe failed" in service.gpuslot("check", "slot0", user="ci1", code=1).stdout
    assert service.states() == ["unhealthy", "leased"] and not (folder / "recovered").exists()
    assert "only root" in service.gpuslot("check", "slot0", user="outsider", code=1).stderr
    assert "only root" in service.gpuslot("check", user="ci1", code=1).stderr


@pytest.mark.parametrize("text", ["health 1 after", "health 2 look x", "health 1 run /bin/sh", "health 1 idle ../x", "health 1 idle slot0 x", "x" * 300])
def test_it_takes_no_command_or_path(service, folder, text):
    assert "refused" in ask(service, text) and not (folder / "probed").exists()
    assert ask(service, "health 1 idle slot0")["notes"] == ["ok"]


@pytest.mark.parametrize("user", ["ci2", "root"])
@pytest.mark.parametrize("nested", [False, True])
def test_a_lease_that_was_not_granted_gives_no_right_to_anothers_card(service, folder, user, nested):
    service.running_job("slot0", user=user)
    amdgpu_says("slot0", "a secret")
    lease = json.loads(next(LEASES.glob("lease-*")).read_text())
    assert "you hold no such lease" in ask(service, f"health 1 after {lease['id']}")["refused"]
    copy = lease | {"id": "c" * 32, "since_ms": 0} | ({"parent": lease["id"], "root": lease["id"]} if nested else {})
    service.run("tee", LEASES / "lease-1-copy", input=json.dumps(copy), user="ci1")
    assert "is not ci1's to examine" in ask(service, "health 1 after " + "c" * 32)["refused"] and not (folder / "probed").exists()


def test_a_client_that_says_nothing_holds_nobody_up(service):
    silent = service.spawn("python3", "-c", ASK.replace("service.sendall", "print(flush=True); input(); service.sendall"), "health 1 idle slot1", user="ci2")
    silent.stdout.readline()
    service.gpuslot("check", "slot0", user="ci1")
    # A service that took one client at a time would have had to drop this one first.
    assert json.loads(silent.communicate("\n")[0])["notes"] == ["ok"]


def test_only_root_runs_it_and_only_once(service):
    assert "must run as root" in service.gpuslot("health-service", user="ci1", code=1).stderr
    assert "listening already" in service.gpuslot("health-service", code=1).stderr


def test_it_takes_systemds_socket(world):
    world.spawn("systemd-socket-activate", "--listen", HEALTH_SOCKET, "gpuslot", "health-service")
    until(HEALTH_SOCKET.exists)
    assert ask(world, "health 1 idle slot0", user="root")["notes"] == ["ok"]
