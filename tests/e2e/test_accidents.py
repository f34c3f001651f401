"""Waiters that are stopped or frozen, terminals that close, and crowds."""

import fcntl
import os
import pty
import signal
import termios
from pathlib import Path

import pytest
from cards import AGENT, card_file
from processes import is_running, kill, state_of, until
from world import IMAGE, LEASES, devices, served

PAUSES = pytest.mark.parametrize("how", ["stop", "freeze"])


@PAUSES
def test_a_paused_waiter_gives_up_its_reservation_and_keeps_its_place(world, how):
    holder = world.running_job("slot0")
    everything = world.waiting_job("all")
    small = world.waiting_job("any", user="ci2")
    later = world.waiting_job("slot0", user="ci3")
    go_on = world.pause(everything, how)
    assert served(small) == "slot1"
    assert [waiter["stopped"] for waiter in world.status(user="outsider")["waiting"]] == [True, False]
    assert world.waiting()[0]["reason"] == "stopped" and " stopped " in world.gpuslot("status").stdout
    go_on()
    until(lambda: not world.waiting()[0]["stopped"])
    holder.communicate()
    small.communicate()
    assert served(everything) == "slot0,slot1"
    everything.communicate()
    assert served(later) == "slot0"


@PAUSES
@pytest.mark.parametrize("frees_it", ["holder", "card"])
def test_however_many_waiters_are_paused_the_next_is_served(world, how, frees_it):
    holder = world.running_job("slot0")
    if frees_it == "card":
        card_file("slot0", "power/runtime_status").write_text("error\n")
        holder.communicate()
    *paused, last = [world.waiting_job("slot0", user="ci1" if turn < 6 else "ci2") for turn in range(7)]
    for waiter in reversed(paused):
        world.pause(waiter, how)
    if frees_it == "card":
        card_file("slot0", "power/runtime_status").write_text("active\n")
    else:
        os.killpg(holder.pid, signal.SIGKILL)
    assert served(last) == "slot0"


def test_a_stopped_waiter_is_passed_over_where_proc_hides_it(world):
    world.running_job("slot0")
    everything = world.waiting_job("all")
    world.pause(everything, "stop")
    world.mount("-t", "proc", "-o", "hidepid=2", "proc", "/proc")
    assert world.running_job("any", user="ci2", flags=["--wait=0"]).slots == "slot1"


def test_waiters_sleep_while_the_service_polls_a_faulty_card(world):
    card_file("slot0", "power/runtime_status").write_text("error\n")
    rest = [world.waiting_job("slot0") for _ in range(4)]

    def switches(jobs):
        return [line for job in jobs for task in Path(f"/proc/{job.pid}/task").iterdir()
                for line in (task / "status").read_text().splitlines() if "ctxt" in line]

    until(lambda: all("poll" in Path(f"/proc/{job.pid}/wchan").read_text() for job in rest))
    before = switches(rest)
    for _ in range(2):
        polled = switches([world.service])
        until(lambda: switches([world.service]) != polled)
    assert switches(rest) == before
    card_file("slot0", "power/runtime_status").write_text("active\n")
    assert served(rest[0]) == "slot0"


def test_a_waiter_with_fewer_descriptors_than_holders_sees_the_newest_die(world):
    world.configure("slots: {shared: {gpus: 09:00.0, shares: 100}}\nhealth: {after_job: never}")
    holders = [world.spawn("sleep", "600") for _ in range(100)]
    world.run("sh", "-ec", 'for pid; do gpuslot acquire --pid $pid; done', "-", *(holder.pid for holder in holders))
    waiter = world.spawn("prlimit", "--nofile=80", "gpuslot", "run", "printenv", "GPUSLOT_SLOT", user="ci1")
    until(lambda: world.waiting() and "poll" in Path(f"/proc/{waiter.pid}/wchan").read_text())
    kill(holders[-1].pid)
    assert served(waiter) == "shared"


def test_a_crowd_that_arrives_at_once_is_all_served(world):
    crowd = world.run("sh", "-c", "for i in $(seq 300); do gpuslot run echo served & done; wait", user="ci1")
    assert (crowd.stdout, crowd.stderr) == ("served\n" * 300, "")
    assert os.listdir(LEASES) == []


def test_what_killed_waiters_leave_is_tidied_up(world):
    holder = world.running_job("all")
    kill(*(world.waiting_job("any").pid for _ in range(3)))
    holder.communicate()
    world.gpuslot("run", "true", user="ci1")
    assert os.listdir(LEASES) == []


def test_a_probe_that_waits_for_a_shared_slot_is_not_starved(world):
    world.configure("defaults: {shares: 2}\nhealth: {probe: 'true'}")
    holder = world.running_job("slot0")
    check = world.spawn("gpuslot", "check", "slot0")
    until(world.waiting)
    late = world.waiting_job("slot0")
    holder.communicate()
    assert check.communicate(timeout=60)[0] == "slot0: ok\n"
    assert served(late) == "slot0"


def podman_on_a_terminal(world, typed_before=b""):
    ours, theirs = pty.openpty()
    os.write(ours, typed_before)
    words = world.podman_run("--rm", "-it", *devices("slot0"), IMAGE, "sh", "-c", "rocm-agents; exec cat")
    podman = world.spawn(*words, user="ci1", stdin=theirs, stdout=theirs, stderr=theirs,
                         preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0))
    os.close(theirs)
    # The queue shows the hook a moment before the hook watches the terminal. Keys typed until then are for the container.
    hook = until(world.waiting)[0]["pid"]
    until(lambda: termios.tcgetattr(ours)[3] & termios.ICANON and state_of(hook) == "S", "the hook to watch the terminal")
    return podman, open(ours, "r+b", buffering=0)


@pytest.mark.parametrize("typed_before", [b"", b"early\n"])
def test_ctrl_c_ends_a_waiting_interactive_container(either, typed_before):
    holder = either.running_job("slot0", user="ci2")
    podman, terminal = podman_on_a_terminal(either, typed_before)
    terminal.write(b"\x03")
    podman.wait(timeout=60)
    until(lambda: not either.waiting())
    assert termios.tcgetattr(terminal)[3] & termios.ECHO
    holder.communicate()
    assert either.states() == ["free", "free"]


@pytest.mark.parametrize("end", ["hangup", "kill"])
def test_a_container_takes_no_gpu_once_its_terminal_or_its_podman_has_gone(either, end):
    holder = either.running_job("slot0", user="ci2")
    podman, terminal = podman_on_a_terminal(either)
    hook = either.waiting()[0]["pid"]
    terminal.close() if end == "hangup" else kill(podman.pid)
    until(lambda: not is_running(hook))
    holder.communicate()
    assert either.states() == ["free", "free"]


def test_a_terminal_is_raw_again_after_the_wait_and_keeps_what_was_typed(either):
    holder = either.running_job("slot0", user="ci2")
    _, terminal = podman_on_a_terminal(either, b"early\n")
    terminal.write(b"typed\nahead\r")
    holder.communicate()
    output = b""
    while b"early\r\ntyped\r\nahead\r\n" not in output.partition(AGENT["slot0"].encode())[2]:
        output += terminal.read(4096)
    assert not termios.tcgetattr(terminal)[3] & termios.ICANON
