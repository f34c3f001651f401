"""The service itself: who starts it, who may use it, and what each user may ask of it."""

import errno
import json
import os
import re
import signal
import socket
from pathlib import Path

import pytest
from cards import AGENT, card_state
from processes import is_running, parent_of, services, state_of, until
from world import IMAGE, SERVICE_LOG, SOCKET, devices, served

ASK = f"""
import socket, sys
service = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
service.connect("{SOCKET}")
service.send(sys.stdin.buffer.read())
print(service.recv(65536).decode())
"""


def ask(world, packet, user="ci1"):
    return json.loads(world.run("python3", "-c", ASK, input=packet, user=user).stdout)


def test_roots_request_starts_it_and_a_members_is_refused_with_the_fix(world):
    world.stop_service()
    refused = world.gpuslot("run", "true", user="ci1", code=1).stderr
    assert refused == "gpuslot: the gpuslot service cannot be reached (Connection refused). Fix: sudo -b gpuslot service\n"
    assert "cannot be reached" in world.refusal(user="ci1")["message"] and services() == []
    assert world.agents("any", user="root") == [AGENT["slot0"]]
    [started] = services()
    assert "leaves after a minute" in world.gpuslot("doctor", user="ci1").stdout
    world.start_service()
    assert not is_running(started)


def test_one_that_roots_job_has_started_is_no_part_of_that_job(world):
    world.stop_service()
    job = world.running_job("slot0", user="root")
    first = world.service_pid()
    world.stop_service()
    [second] = until(services)
    assert second != first
    world.gpuslot("cancel", "slot0")
    assert job.wait() == -signal.SIGTERM and is_running(second) and "has left" not in job.stderr.read()


def test_one_that_a_hook_has_started_does_not_keep_conmon_after_the_containers_end(world):
    world.precreate = False
    job = world.running_job("slot0")
    world.stop_service()
    container = world.hold("any", user="root", runtime="runc")
    adopted = world.service_pid()
    conmon = parent_of(adopted)
    assert Path(f"/proc/{conmon}/comm").read_text() == "conmon\n"
    world.remove(container, user="root")
    until(lambda: not is_running(conmon), "conmon to exit", seconds=20)
    world.gpuslot("run", "--gpu=slot1", "true", user="ci2")
    assert world.states()[0] == "leased" and job.communicate("")[1] == "" and job.returncode == 0


def test_it_takes_systemds_socket(world):
    world.stop_service()
    SOCKET.unlink()
    world.spawn("systemd-socket-activate", "--seqpacket", "--listen", SOCKET, "/usr/local/bin/gpuslot", "service")
    until(SOCKET.exists)
    SOCKET.chmod(0o666)
    assert world.agents("any") == [AGENT["slot0"]]


def test_only_root_runs_it_and_only_once(world):
    assert "running already" in world.gpuslot("service", code=1).stderr
    assert "must run as root" in world.gpuslot("service", user="ci1", code=1).stderr
    assert world.agents("any") == [AGENT["slot0"]]


def test_it_is_closed_to_outsiders(world):
    assert "PermissionError" in world.run("python3", "-c", ASK, user="outsider", code=1).stderr


@pytest.mark.parametrize("command", ["status", "list", "log", "report", "metrics", "doctor"])
@pytest.mark.parametrize("user", ["ci1", "outsider"])
def test_reports_work_without_it_and_say_so(world, command, user):
    world.running_job("slot0", user="ci2")
    world.events()
    world.stop_service()
    result = world.gpuslot(command, user=user, code=1 if command == "doctor" else 0)
    if command == "doctor":
        assert "sudo -b gpuslot service" in result.stdout
    else:
        assert ("(total)" if command == "report" else "slot0") in result.stdout
        assert command == "list" or "only what it last stored. Fix: sudo -b gpuslot service" in result.stderr


def test_debugging_says_why_a_gpu_was_chosen(world):
    world.stop_service()
    world.start_service("env", "GPUSLOT_DEBUG=1")
    assert "from the service: " in world.run("env", "GPUSLOT_DEBUG=1", "gpuslot", "run", "true", user="ci1").stderr
    assert "is offered slot0" in SERVICE_LOG.read_text()


@pytest.mark.parametrize("packet,message", [
    ("hello", "not valid JSON"), ('{"type": "run", "command": "/bin/sh"}', "is no message"), ('{"type": "ask", "id": "../x"}', "malformed"),
    ('{"type": "check-slot", "slot": "../x"}', "is no slot"), ('{"type": "hold"}', "only root"), ("x" * 70_000, "larger than the limit"),
], ids=["junk", "command", "id", "slot", "hold", "size"])
def test_bad_requests_are_refused_and_it_serves_on(world, packet, message):
    assert message in ask(world, packet)["cause"]
    world.gpuslot("run", "true", user="ci1")


def test_a_members_idle_connections_are_limited_and_hold_nobody_up(world):
    script = ASK.partition("service = ")[0] + f"""
clients = [socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) for _ in range(900)]
for client in clients: client.connect("{SOCKET}")
print(flush=True); input()"""
    world.spawn("python3", "-c", script, user="ci2").stdout.readline()
    for user in ("ci1", "ci2"):
        world.gpuslot("run", "true", user=user)
    assert len(os.listdir(f"/proc/{world.service.pid}/fd")) < 256 + 30


def test_a_member_checks_an_idle_slot_and_no_other(world, folder):
    world.configure(json.dumps({"health": {"probe": f"touch {folder}/probed; rocminfo | grep -q gfx", "recover": f"touch {folder}/recovered"}}))
    world.running_job("slot1", user="ci2")
    assert "is held by job" in world.gpuslot("check", "slot1", user="ci1", code=75).stderr and not (folder / "probed").exists()
    assert world.gpuslot("check", "slot0", user="ci1").stdout == "slot0: ok\n"
    card_state("slot0", "dead").touch()
    assert "the probe failed" in world.gpuslot("check", "slot0", user="ci1", code=1).stdout
    assert world.states() == ["unhealthy", "leased"] and not (folder / "recovered").exists()
    assert "not in the group" in world.gpuslot("check", "slot0", user="outsider", code=1).stderr
    assert "only root" in world.gpuslot("check", user="ci1", code=1).stderr


def sleeps_with_a_socket(pid):
    has_socket = any(file.is_socket() for file in Path(f"/proc/{pid}/fd").iterdir())
    return has_socket and Path(f"/proc/{pid}/comm").read_text() == "gpuslot\n" and state_of(pid) == "S"


def fill_the_backlog():
    while True:
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET | socket.SOCK_NONBLOCK) as client:
            if client.connect_ex(str(SOCKET)) == errno.EAGAIN:
                return


@pytest.mark.parametrize("how", ["stop", "freeze"])
@pytest.mark.parametrize("waits_for", ["the answer", "a connection"])
def test_a_job_that_is_paused_while_it_waits_for_the_service_goes_on(world, how, waits_for):
    world.open_nodes_to_all()
    resume_service = world.pause(world.service, "stop")
    if waits_for == "a connection":
        fill_the_backlog()
    job = world.job("slot0", flags=["--fence"])
    until(lambda: sleeps_with_a_socket(job.pid), "the job to wait for the service")
    world.pause(job, how)()
    resume_service()
    assert served(job) == "slot0", job.stderr.read()


def test_a_job_that_is_cancelled_before_its_command_starts_ends_as_any_cancelled_job(world, folder):
    world.configure(f"health: {{probe: 'while test -e {folder}/hold; do sleep 0.02; done'}}")
    (folder / "hold").touch()
    job = world.job("slot0", flags=["--probe"])
    command = until(lambda: world.slot("slot0")["holders"])[0]["pid"]
    cancel = world.spawn("gpuslot", "cancel", "slot0")
    until(lambda: not is_running(command), "its command to end")
    (folder / "hold").unlink()
    assert (job.communicate(), job.returncode, cancel.wait()) == (("", "gpuslot: the job was cancelled by root\n"), -signal.SIGTERM, 0)
    assert world.events("--event=refused") == []
    until(lambda: world.states() == ["free", "free"])


@pytest.mark.parametrize("error", ["EPERM", "EINVAL", "ENOMEM"])
def test_a_job_is_refused_and_not_left_unfenced_when_its_fence_fails(world, error):
    world.trace_service("/dev/null", "-e", f"inject=bpf:error={error}:when=1")
    assert world.gpuslot("run", "echo", "started", user="ci1", code=1).stdout == ""
    assert world.states() == ["free", "free"] and world.events("--event=leased") == []


def test_the_hook_is_under_seccomp_before_it_enters_the_container(world, folder):
    words = world.podman_run("--rm", *devices("any"), IMAGE, "true", runtime="runc")
    world.run("strace", "-ff", "-o", folder / "trace", "-e", "trace=seccomp,setns,mknodat", *words)
    [trace] = [text for text in map(Path.read_text, folder.iterdir()) if '"renderD129"' in text and "setns" in text]
    assert re.search(r"SECCOMP_SET_MODE_FILTER, 0, \{len=\d+.* = 0\nsetns\(", trace)
