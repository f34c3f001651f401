"""The verdict on a card when its holder ends, and what the job is told."""

import json
import signal
from pathlib import Path

import pytest
from cards import AGENT, PCI, amdgpu_says, card_file, card_state, simulate
from processes import kill, until
from verdicts import ROCM_PROBE, Probes, finish, start
from world import GATE, IMAGE, devices, served


@pytest.fixture
def probes(world, folder):
    return Probes(world, folder)


def test_a_hung_card_costs_one_job(world, probes):
    probes.configure(timeout="1s")
    job = start(world, "--gpu=slot0", "--name=rocfft", "--fault-code=42")
    job_id = world.slot("slot0")["holders"][0]["id"]
    waiter = world.waiting_job("slot0", user="ci2")
    card_state("slot0", "hung").touch()
    code, errors = finish(job, 1)
    assert code == 42 and "gpuslot: slot0 (0000:09:00.0) is faulty: the probe timed out after 1s" in errors
    assert world.states() == ["unhealthy", "free"] and waiter.poll() is None and len(world.events("--event=leased")) == 1
    card_state("slot0", "hung").unlink()
    assert {world.gpuslot("run", "printenv", "GPUSLOT_SLOT", user="ci1").stdout for _ in range(3)} == {"slot1\n"}
    [fault] = world.events("--event=fault")
    assert (fault["job"], fault["name"], fault["user"], fault["slots"]) == (job_id, "rocfft", "ci1", ["slot0"])
    assert [event["event"] for event in world.events(f"--job={job_id}")] == ["leased", "fault", "released"], world.gpuslot("log").stdout
    world.gpuslot("check")
    assert served(waiter) == "slot0"


def test_a_dead_card_does_not_fail_the_probes_of_the_others(world, probes):
    card_state("slot1", "dead").touch()
    assert world.gpuslot("check", code=1).stdout.startswith("slot0: ok\n") and world.states() == ["free", "unhealthy"]


def test_a_jobs_own_failure_stays_its_own(world, probes):
    assert finish(start(world, "--fault-code=42"), 3) == (3, "")
    assert probes.slots() == ["slot0"] and world.states() == ["free", "free"] and world.events("--event=fault") == []


@pytest.mark.parametrize("after_job,probed", [("failure", [0, 1]), ("always", [1, 2]), ("never", [0, 0])])
def test_after_job(world, probes, after_job, probed):
    probes.configure(after_job=after_job)
    for code in (0, 1):
        finish(start(world), code)
        assert len(probes.slots()) == probed[code]


def test_the_quick_checks_run_after_a_pass_too(world):
    job = start(world, "--fault-code=42")
    card_file("slot0", "config").write_bytes(b"\xff" * 64)
    assert finish(job, 0) == (0, "gpuslot: slot0 (0000:09:00.0) is faulty: it has fallen off the bus\n")
    assert [event["user"] for event in world.events("--event=fault")] == ["ci1"]


@pytest.mark.parametrize("user,runtime", [("ci1", "crun"), ("ci1", "runc"), ("root", "runc")])
def test_a_container_gets_its_verdict_before_anyone_else_gets_the_card(either, probes, user, runtime):
    world = either
    world.container("slot0", "true", user=user, runtime=runtime)
    assert probes.slots() == [] and world.events("--event=released")[0]["exit_code"] == 0
    container = world.spawn(*world.podman_run("--rm", "-i", *devices("slot0"), IMAGE, "sh", "-c", "echo up; read end; exit 5", runtime=runtime), user=user)
    assert container.stdout.readline() == "up\n"
    waiter = world.waiting_job("slot0", user="ci2")
    card_state("slot0", "dead").touch()
    probes.hold.touch()
    print(file=container.stdin, flush=True)
    assert until(probes.slots) == ["slot0"] and world.states()[0] == "leased"
    probes.hold.unlink()
    assert container.communicate(timeout=60)[1] == "" and container.returncode == 5
    until(lambda: not world.slot("slot0")["holders"])
    leased, fault, released = world.events()[2:]
    assert (fault["container"], released["exit_code"]) == (leased["container"], 5)
    assert world.states()[0] == "unhealthy" and waiter.poll() is None


@pytest.mark.parametrize("command", [["stop", "-t0"], ["rm", "-f", "-t0"]], ids=["stop", "rm"])
def test_podman_removes_a_container_without_a_word_while_its_card_is_slow_to_answer(world, probes, command):
    probes.configure(timeout="7s")
    container = world.hold("slot0")
    probes.hold.touch()
    assert world.run("podman", *command, container, user="ci1").stderr == ""
    assert until(probes.slots) == ["slot0"]


@pytest.mark.parametrize("how", ["release", "death"])
def test_acquire_gets_a_verdict(world, probes, how):
    holder = world.spawn("cat", user="ci1")
    world.gpuslot("acquire", f"--pid={holder.pid}", user="ci1")
    assert world.gpuslot("verdict", f"--pid={holder.pid}", user="ci1").stdout == ""
    world.gpuslot("verdict", f"--pid={holder.pid}", user="ci2", code=69)
    card_state("slot0", "dead").touch()
    if how == "release":
        assert json.loads(world.gpuslot("verdict", f"--pid={holder.pid}", "--json", user="ci1", code=1).stdout)["faulty"]
        assert "is faulty" in world.gpuslot("release", f"--pid={holder.pid}", "--exit-code=2", user="ci1").stderr
    else:
        kill(holder.pid)
    until(lambda: world.events("--event=released"))
    assert [event["event"] for event in world.events()] == ["leased", "fault", "released"], world.gpuslot("log").stdout


def test_the_slot_stays_taken_if_the_job_is_killed_during_its_probe(world, probes):
    job = start(world, "--gpu=slot0")
    waiter = world.waiting_job("slot0", user="ci2")
    probes.hold.touch()
    job.stdin.close()
    until(probes.slots)
    kill(*map(int, Path(f"/proc/{job.pid}/task/{job.pid}/children").read_text().split()), job.pid)
    assert [holder["kind"] for holder in world.slot("slot0")["holders"]] == ["job", "probe"]
    probes.hold.unlink()
    assert served(waiter) == "slot0"


def test_a_signal_does_not_wait_for_the_probe_and_cancel_does(world, probes):
    probes.hold.touch()
    first, second = start(world), start(world)
    first.send_signal(signal.SIGTERM)
    assert first.wait(20) == -signal.SIGTERM
    cancel = world.spawn("gpuslot", "cancel", second.slots, user="ci1")
    until(lambda: len(world.slot(second.slots)["holders"]) == 2, "its probe to wait for its turn")
    assert cancel.poll() is None and world.states() == ["leased", "leased"]
    probes.hold.unlink()
    assert cancel.wait(60) == 0
    until(lambda: world.states() == ["free", "free"])


def test_a_shared_slot_is_probed_by_the_last_to_leave(world, probes):
    probes.configure({"defaults": {"shares": 2}})
    first, second = start(world, "--gpu=slot0"), start(world, "--gpu=slot0", user="ci2")
    assert finish(first, 1) == (1, "") and probes.slots() == []
    assert finish(second, 1) == (1, "") and probes.slots() == ["slot0"]


def test_probe_first_passes_over_a_dead_card_and_keeps_its_place(world, probes):
    holders = [start(world, f"--gpu={slot}") for slot in AGENT]
    first = world.waiting_job("any", flags=["--probe"], user="ci2")
    second = world.waiting_job("any", user="ci3")
    card_state("slot0", "dead").touch()
    finish(holders[0], 0)
    assert "slot0 (0000:09:00.0) is faulty" in first.stderr.readline()
    until(lambda: [waiter["user"] for waiter in world.waiting()] == ["ci2", "ci3"])
    finish(holders[1], 0)
    assert served(first) == "slot1" and probes.slots() == ["slot0", "slot1"] and second.poll() is None
    assert "job" not in world.events("--event=fault")[0]


def test_the_gate_always_probes(world, probes):
    worker = world.spawn("sh", "-c", f"while read line; do {GATE} 2>&1 | tail -1; done", user="ci1")
    for slot in ("slot0", "slot1"):
        print(file=worker.stdin, flush=True)
        assert f"has {slot}" in worker.stdout.readline()
        card_state("slot0", "dead").touch()
    assert probes.slots() == ["slot0", "slot0", "slot1"] and world.states() == ["unhealthy", "leased"]


def test_a_job_gets_the_kernels_messages_about_its_card_during_its_lease(world, probes):
    amdgpu_says("slot0", "before the lease")
    job = start(world, "--gpu=slot0", "--fault-code=42")
    amdgpu_says("slot0", "[gfxhub] page fault (src_id:0 ring:24 vmid:8 pasid:32771)")
    amdgpu_says("slot0", " in process \x1b[2J\u202e pid 7")
    amdgpu_says("slot1", "GPU reset(1) failed")
    simulate.kernel_says(f"snd_hda_intel 0000:09:00.1: bound {PCI['slot0']}", "0000:09:00.1")
    simulate.kernel_says(f"audit: {PCI['slot0']} GPU reset(1) failed")
    amdgpu_says("slot0", "GPU reset(1) failed", facility=1)
    amdgpu_says("slot0", "GPU reset(2) succeeded!")
    code, errors = finish(job, 1)
    assert [line.partition("amdgpu: ")[2] for line in errors.splitlines()] == [
        "[gfxhub] page fault (src_id:0 ring:24 vmid:8 pasid:32771)", r" in process \x1b[2J\xe2\x80\xae pid 7", "GPU reset(2) succeeded!"]
    assert code == 1 and errors.startswith("gpuslot: kernel: [") and world.states() == ["free", "unhealthy"]


def test_a_flood_of_messages_is_bounded(world, probes):
    job = start(world)
    for number in range(200):
        amdgpu_says("slot0", f"fault {number} " + "x" * 900)
    lines = finish(job, 1)[1].splitlines()
    assert len(lines) == 61 and "fault 0 " in lines[0] and "140 more" in lines[30] and "fault 199 " in lines[-1] and max(map(len, lines)) < 450


def test_a_failed_reset_takes_the_whole_card_out_though_the_probe_would_pass(world, folder):
    world.fresh("partitioned")
    probes = Probes(world, folder)
    job = start(world, "--fault-code=42")
    card = world.slots()[job.slots]["gpus"][0]["pci"]
    simulate.kernel_says(f"amdgpu {card}: amdgpu: GPU reset(1) failed", card)
    code, errors = finish(job, 1)
    assert code == 42 and f"the kernel says: amdgpu {card}: amdgpu: GPU reset(1) failed" in errors and probes.slots() == []
    assert all((slot["state"] == "unhealthy") == slot["gpus"][0].startswith(card) for slot in world.status()["slots"])


def test_check_reads_the_kernels_log_and_counts_each_record_once(world):
    world.fresh("nvidia")
    world.configure('slots: {slot0: "17:00.0", slot1: "65:00.0"}\nhealth: {probe: none}')
    simulate.kernel_says("NVRM: Xid (PCI:0000:65:00): 13, pid=7, name=): 79,, Graphics Exception")
    simulate.kernel_says("NVRM: Xid (PCI:0000:17:00): 119, pid=7, name=python, Timeout after 6s of waiting for RPC response")
    assert "the kernel says: NVRM: Xid" in world.gpuslot("check", code=1).stdout
    assert "stays out until: sudo gpuslot online slot0" in world.gpuslot("check", code=1).stdout
    assert world.states() == ["unhealthy", "free"]
    simulate.kernel_says("NVRM: Xid (PCI:0000:17:00): 119, pid=7, name=python, Timeout after 6s of waiting for RPC response")
    world.gpuslot("online", "slot0")
    world.gpuslot("check")
    assert len(world.events("--event=fault", "--slot=slot0")) == 1


@pytest.mark.parametrize("probe,cause", [
    ("/opt/none", "'/opt/none' does not exist"), ("rocminfoo | grep -q gfx", "'rocminfoo' is not in /usr/local/sbin"),
    ("rocminfo | grep 'gfx", "Syntax error"), ("/etc/passwd", "is not executable"), ("/usr/local/bin/dos", r"needs '/bin/sh\x0d'")])
def test_a_probe_that_cannot_be_started_condemns_no_card(world, probe, cause):
    world.write("/usr/local/bin/dos", "#!/bin/sh\r\ntrue\r\n", 0o755)
    assert cause in world.configure(json.dumps({"health": {"probe": probe}})).stderr
    assert cause in world.gpuslot("setup", "--check", user="ci1").stderr and cause in world.gpuslot("doctor", user="ci1", code=1).stdout
    assert "the probe cannot be started" in world.gpuslot("check", code=1).stdout
    code, errors = finish(start(world, "--fault-code=42"), 1)
    assert code == 1 and "the probe cannot be started" in errors
    assert world.states() == ["free", "free"] and world.events("--event=fault") == []


@pytest.mark.parametrize("probe", [ROCM_PROBE, "cd /; true", "exec rocminfo", "A=1 true", "if true; then :; fi", "true 2>&1 | cat"])
def test_a_good_probe_gets_no_warning(world, probe):
    assert world.configure(json.dumps({"health": {"probe": probe}})).stderr == ""
