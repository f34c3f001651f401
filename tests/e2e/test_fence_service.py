"""The one part that serves other users as root."""

import errno
import os
import re
import shutil
import signal
import socket
from pathlib import Path

import pytest
from cards import AGENT
from processes import is_running, kill, state_of, until
from world import IMAGE, LEASES, devices, served

SOCKET = "/run/gpuslot/fence.sock"
ASK = f"""
import socket, sys
service = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
service.connect("{SOCKET}")
service.send(sys.stdin.buffer.read())
print(service.recv(65536).decode())
"""


def ask(world, packet, user="ci1"):
    return world.run("python3", "-c", ASK, input=packet, user=user).stdout.strip()


def cgroup_of(process):
    until(lambda: Path(f"/proc/{process.pid}/comm").read_text() == "cat\n")
    return re.search("^0::(.*)", Path(f"/proc/{process.pid}/cgroup").read_text(), re.M)[1]


def request_for(cgroup):
    return f"fence 1\n{os.stat('/sys/fs/cgroup' + cgroup).st_ino}\n\n{cgroup}"


def test_it_fences_only_within_the_callers_own_tree(world):
    cgroup = cgroup_of(world.spawn("cat", user="ci2"))
    assert "not within a cgroup delegated to" in ask(world, request_for(cgroup))
    assert "not a plain path" in ask(world, request_for(f"/ci1/..{cgroup}"))
    assert "not within a cgroup delegated to" in ask(world, request_for("/ci1"))
    assert "another cgroup namespace" in ask(world, f"fence 1\n1\n\n{cgroup}", user="ci2")
    assert ask(world, request_for(cgroup), user="ci2") == "ok"


def test_it_does_not_fence_a_workers_own_cgroup(world):
    script = 'c=$(sed -n "s/^0:://p" /proc/self/cgroup); printf "fence 1\\n%s\\n\\n%s" $(stat -c %i /sys/fs/cgroup$c) $c | python3 -c "$0"'
    assert "not a new container's alone" in world.run("sh", "-c", script, ASK, user="ci1").stdout


@pytest.mark.parametrize("packet,message", [("hello", "malformed"), ("fence 1\n1\n226\n/ci1", "malformed"),
                                            ("x" * 20_000, "larger than the limit")], ids=["junk", "number", "size"])
def test_bad_requests_are_refused_and_it_serves_on(world, packet, message):
    assert message in ask(world, packet)
    assert world.agents("any") == [AGENT["slot0"]]


def test_it_makes_a_cgroup_only_below_the_callers_own_process_that_holds_a_lease(world):
    own, others = (world.spawn("setpriv", f"--reuid={user}", "cat") for user in ("ci1", "ci2"))
    parents = {process: cgroup_of(process) for process in (own, others)}

    def adopt(process, parent=None, name="gpuslot-job-1-a", owner="ci1"):
        parent = parent or parents[process]
        lease = LEASES / f"lease-{process.pid}-0"
        if owner:
            lease.touch()
            shutil.chown(lease, owner)
        return ask(world, f"adopt 1\n{os.stat('/sys/fs/cgroup' + parent).st_ino}\n{lease.name}\n{parent}/{name}")

    assert "you hold no such lease" in adopt(own, owner=None) and "you hold no such lease" in adopt(own, owner="ci2")
    assert "is not yours" in adopt(others)
    for parent, name in ((parents[others], "gpuslot-job-1-a"), ("/root", "gpuslot-job-1-a"), (parents[own], "other"), (parents[own], "../gpuslot-job-1-a")):
        assert "is no place for a job" in adopt(own, parent, name)
    assert {process: cgroup_of(process) for process in parents} == parents
    assert adopt(own) == "ok" and cgroup_of(own) == parents[own] + "/gpuslot-job-1-a"


def test_it_closes_only_the_callers_own_jobs(world):
    world.running_job("slot0", user="ci2")
    job = re.search("^0::(.*)", Path(f"/proc/{world.slot('slot0')['holders'][0]['pid']}/cgroup").read_text(), re.M)[1]
    assert "not within a cgroup delegated to" in ask(world, request_for(job).replace("fence", "close", 1))
    assert "is no job's of yours" in ask(world, request_for(os.path.dirname(job)).replace("fence", "close", 1), user="ci2")


def test_it_is_closed_to_outsiders(world):
    assert "PermissionError" in world.run("python3", "-c", ASK, user="outsider", code=1).stderr


def test_stalled_clients_do_not_stall_it(world):
    stalled = [socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) for _ in range(200)]
    for client in stalled:
        client.connect(SOCKET)
    assert world.agents("any") == [AGENT["slot0"]]
    with pytest.raises(BlockingIOError):  # it answered the container while this one was still connected
        stalled[-1].recv(1, socket.MSG_DONTWAIT)


def sleeps_with_a_socket(pid):
    has_socket = any(file.is_socket() for file in Path(f"/proc/{pid}/fd").iterdir())
    return has_socket and Path(f"/proc/{pid}/comm").read_text() == "gpuslot\n" and state_of(pid) == "S"


def fill_the_backlog():
    while True:
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET | socket.SOCK_NONBLOCK) as client:
            if client.connect_ex(SOCKET) == errno.EAGAIN:
                return


@pytest.mark.parametrize("how", ["stop", "freeze"])
@pytest.mark.parametrize("waits_for", ["the answer", "a connection"])
def test_a_job_that_is_paused_while_it_waits_for_the_service_goes_on(world, how, waits_for):
    world.open_nodes_to_all()
    resume_service = world.pause(world.fence, "stop")
    if waits_for == "a connection":
        fill_the_backlog()
    job = world.job("slot0", flags=["--fence"])
    until(lambda: sleeps_with_a_socket(job.pid), "the job to wait for the service")
    world.pause(job, how)()
    resume_service()
    assert served(job) == "slot0", job.stderr.read()


@pytest.mark.parametrize("waits_for", ["the fence", "its probe"])
def test_a_job_that_is_cancelled_before_its_fence_stands_ends_as_any_cancelled_job(world, waits_for):
    world.open_nodes_to_all()
    world.configure("health: {probe: 'true'}")
    world.start_health()
    resume_service = world.pause(world.health if waits_for == "its probe" else world.fence, "stop")
    job = world.job("slot0", flags=["--fence", "--probe"] if waits_for == "its probe" else ["--fence"])
    command = until(lambda: world.slot("slot0")["holders"])[0]["pid"]
    until(lambda: sleeps_with_a_socket(job.pid), "the job to wait for the service")
    cancel = world.spawn("gpuslot", "cancel", "slot0")
    until(lambda: not is_running(command), "its command to end")
    resume_service()
    assert (job.communicate(), job.returncode, cancel.wait()) == (("", "gpuslot: the job was cancelled by root\n"), -signal.SIGTERM, 0)
    assert world.events("--event=refused") == []
    until(lambda: world.states() == ["free", "free"])


def test_a_container_that_is_killed_before_its_fence_stands_does_not_blame_the_fence(world):
    resume_service = world.pause(world.fence, "stop")
    podman = world.spawn(*world.podman_run("--rm", *devices("slot0"), IMAGE, "true"), user="ci1")
    kill(*until(lambda: [holder["pid"] for holder in world.slot("slot0")["holders"] if holder["kind"] == "container"]))
    resume_service()
    assert podman.wait() != 0 and world.states() == ["free", "free"]
    assert world.refusal()["message"].startswith("the container was cancelled or killed")


def test_it_keeps_four_capabilities_and_runs_under_seccomp(world):
    world.agents("any")
    status = dict(line.split(":\t") for line in Path(f"/proc/{world.fence.pid}/status").read_text().splitlines() if ":\t" in line)
    needed = 1 << 39 | 1 << 12 | 1 << 1 | 1 << 0  # BPF, NET_ADMIN, DAC_OVERRIDE and CHOWN
    assert [int(status[name], 16) for name in ("CapEff", "CapPrm", "CapBnd")] == [needed, needed, 0]
    assert (status["Seccomp"], status["NoNewPrivs"]) == ("2", "1")


def test_the_hook_is_under_seccomp_before_it_enters_the_container(world, folder):
    words = world.podman_run("--rm", *devices("any"), IMAGE, "true", runtime="runc")
    world.run("strace", "-ff", "-o", folder / "trace", "-e", "trace=seccomp,setns,mknodat", *words)
    [trace] = [text for text in map(Path.read_text, folder.iterdir()) if '"renderD129"' in text and "setns" in text]
    assert re.search(r"SECCOMP_SET_MODE_FILTER, 0, \{len=\d+.* = 0\nsetns\(", trace)


def test_a_second_one_does_not_take_the_socket(world):
    assert "listening already" in world.gpuslot("fence-service", code=1).stderr
    assert "must run as root" in world.gpuslot("fence-service", user="ci1", code=1).stderr
    assert world.agents("any") == [AGENT["slot0"]]


def test_socket_activation(world):
    world.stop_fence()
    os.unlink(SOCKET)
    world.spawn("systemd-socket-activate", "--seqpacket", "--listen", SOCKET, "/usr/local/bin/gpuslot", "fence-service")
    until(Path(SOCKET).exists)
    os.chmod(SOCKET, 0o666)
    assert world.agents("any") == [AGENT["slot0"]]


def test_a_fence_past_its_limit_is_refused(world):
    cgroup = cgroup_of(world.spawn("cat", user="ci1"))
    for numbers in ([f"226:{minor}" for minor in range(1025)], [f"!{major}" for major in range(300, 309)]):
        assert "past the limit" in ask(world, request_for(cgroup).replace("\n\n", f"\n{' '.join(numbers)}\n"))
