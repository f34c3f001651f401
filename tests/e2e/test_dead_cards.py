"""From a card's fault to its cure with nobody watching, an outage of the host, and `run --requeue`."""

import json
import os
import signal
from pathlib import Path

import pytest
from cards import PCI, amdgpu_says, card_file, card_state, overwrite, simulate
from processes import is_running, until
from verdicts import fail, finish, lab_state, start
from world import IMAGE, devices, served

QUICK = "health: {end_holders: 2s}"


def kill_card(slot="slot0"):
    card_state(slot, "dead").touch()
    amdgpu_says(slot, "GPU reset(1) failed")


def test_a_hung_holder_is_told_and_ended_and_its_card_is_mended_for_the_next(world):
    world.configure(json.dumps({"health": {"end_holders": "2s", "recover": f"rm {card_state('slot0', 'dead')}"}}))
    hung, sound = world.running_job("slot0", flags=["--fault-code=42"]), world.running_job("slot1")
    waiter = world.waiting_job("any", user="ci2")
    kill_card()
    assert hung.stderr.readline() == (f"gpuslot: warning: slot0 ({PCI['slot0']}) is faulty: the kernel says: amdgpu {PCI['slot0']}: amdgpu: "
                                      "GPU reset(1) failed. The job will be ended once it has done no work for 2s\n")
    assert hung.wait() == 42 and hung.stderr.readline().startswith("gpuslot: the job was ended, as it has done no work for 2s, and slot0")
    assert served(waiter) == "slot0" and sound.poll() is None
    until(lambda: [event["event"] for event in world.events("--event=fault,recovery,recovered")] == ["fault", "recovery", "recovered"])


def test_a_holder_that_works_on_is_left_and_one_that_spins_on_a_lost_card_is_not(world, folder):
    world.fresh("eight-instinct")
    world.configure(QUICK)
    cards = [Path("/sys/bus/pci/devices", world.slots()[f"slot{number}"]["gpus"][0]["pci"]) for number in range(4)]
    overwrite(cards[0] / "gpu_busy_percent", 90)
    computing = world.running_job("slot0")
    saving = world.spawn("gpuslot", "run", "--gpu=slot1", "sh", "-c", "echo; while sleep 0.1; do head -c 4M /dev/zero >/dev/null; done", user="ci1")
    spinning = world.spawn("gpuslot", "run", "--gpu=slot2", "nice", "sh", "-c", "echo; while :; do :; done", user="ci1")
    container = world.spawn(*world.podman_run("--rm", "--init", *devices("slot3"), IMAGE, "sh", "-c", "echo; exec sleep 600"), user="ci1")
    for holder in (saving, spinning, container):
        served(holder)
    (cards[2] / "gpu_busy_percent").unlink()
    (cards[2] / "config").write_bytes(b"\xff" * 64)
    for card in (cards[0], cards[1], cards[3]):
        simulate.kernel_says(f"amdgpu {card.name}: amdgpu: GPU reset(1) failed", card.name)
    assert spinning.wait() == 124 and "it has fallen off the bus" in spinning.stderr.readline()
    assert "the job was ended, as it has done no work" in container.communicate()[1] and container.returncode != 0
    assert all("is faulty" in holder.stderr.readline() for holder in (computing, saving))
    world.gpuslot("wait", "--gpu=slot0", "--wait=2", code=75)
    assert computing.poll() is None and saving.poll() is None
    assert finish(computing, 0)[0] == 0


def test_a_worker_with_no_job_does_not_keep_its_dead_card(world):
    worker = world.shell()
    assert worker.type("gpuslot acquire --standby --gpu slot0 --pid $$")[0] == 0
    kill_card()
    until(lambda: world.states()[0] == "unhealthy" and not world.slot("slot0")["holders"])
    assert worker.type("gpuslot run printenv GPUSLOT_SLOT") == (0, ["slot1"])


def test_one_fault_is_counted_once_and_a_cancelled_job_has_not_failed(world):
    world.configure("defaults: {shares: 2}")
    jobs = [world.running_job("slot0", user=user) for user in ("ci1", "ci2")]
    kill_card()
    world.gpuslot("check", code=1)
    world.gpuslot("cancel", "--all")
    world.gpuslot("check", code=1)
    report = json.loads(world.gpuslot("report", "--json").stdout)
    assert {row["user"]: row["faults"] for row in report["rows"]} == {"ci1": 1, "ci2": 0}
    assert [report["total"][key] for key in ("jobs", "cancelled", "failures", "faults")] == [2, 2, 0, 1]
    assert [(event["user"], event.get("repeated")) for event in world.events("--event=fault")] == [("ci1", None), ("ci2", True)]
    assert all("is faulty" in job.communicate()[1] for job in jobs)


def test_a_fatal_nvlink_error_keeps_the_card_out_though_its_probe_would_pass(mixed):
    mixed.gpuslot("check")
    job = start(mixed, "--gpu=slot3", "--fault-code=42")
    simulate.kernel_says("NVRM: Xid (PCI:0000:17:00): 149, NETIR_LINK_EVT Fatal XC0 i0 Link 04 (0x00000011 0x00000000)")
    assert finish(job, 1)[0] == 42
    assert "the kernel has given it up" in mixed.gpuslot("check", "slot3", code=1).stdout and mixed.states()[3] == "unhealthy"


@pytest.mark.parametrize("state,text", [("nvidia-errors", "cuInit 802"), ("nvidia-mismatch", "")], ids=["fabric-manager", "libraries"])
def test_an_outage_closes_its_vendors_slots_until_it_is_over(mixed, folder, state, text):
    mixed.configure(f"health: {{recover: touch {folder}/recovered}}")
    mixed.gpuslot("check")
    outage = lab_state(mixed, state, text)
    code, said = fail(mixed, "--gpu=nvidia")
    assert code == 42 and "the host has an outage: cuInit gives error" in said.splitlines()[0]
    waiters = [mixed.job("nvidia") for _ in range(3)]
    until(lambda: mixed.states()[2:5] == ["free", "unhealthy", "unhealthy"] and sum(each["kind"] == "job" for each in mixed.waiting()) == 3)
    assert "slot4: unhealthy: the host has an outage" in mixed.gpuslot("check", code=1).stdout
    assert mixed.metric('slot_state{slot="slot3",state="unhealthy"}') == 1 and len(mixed.events("--event=leased")) == 1
    outage.unlink()
    for waiter in waiters:
        waiter.stdin.close()
    assert [waiter.wait() for waiter in waiters] == [0] * 3 and not (folder / "recovered").exists()


def test_a_host_on_which_the_probe_never_worked_stays_open_and_online_makes_it_one(world):
    world.forget()
    world.change_hardware("every-vendor", setup=False)
    outage = lab_state(world, "nvidia-errors", "cuInit 802")
    world.gpuslot("setup")
    world.start_service()
    assert fail(world, "--gpu=slot3")[0] == 1 and world.states()[3] == "free"
    outage.unlink()
    world.gpuslot("check", "slot3")
    outage.write_text("cuInit 802")
    assert fail(world, "--gpu=slot3")[0] == 42
    world.gpuslot("online", "slot3")
    assert fail(world, "--gpu=slot3")[0] == 1 and world.states()[3] == "free"


WORK = "echo $GPUSLOT_SLOT; test $GPUSLOT_SLOT = slot1"


def test_with_requeue_a_dead_card_costs_no_job(world, folder):
    card_state("slot0", "dead").touch()
    holder = world.running_job("slot1", user="ci2")
    earlier = world.waiting_job("slot1", user="ci2")
    job = world.gpuslot("run", "--detach", "--requeue", f"--output={folder}/out", "sh", "-c", WORK, user="ci1").stdout.strip()
    wait = world.spawn("gpuslot", "wait", job, user="ci1")
    until(lambda: [each["id"][:8] for each in world.waiting()][0] == job)
    world.restart_service()
    finish(holder, 0)
    assert wait.wait() == 0 and served(earlier) == "slot1"
    lines = (folder / "out").read_text().splitlines()
    assert (lines[0], lines[-1]) == ("slot0", "slot1") and lines[-2].endswith("queued again, for attempt 2 of 4")
    [row] = [row for row in json.loads(world.gpuslot("report", "--json").stdout)["rows"] if row["user"] == "ci1"]
    assert (row["jobs"], row["failures"], row["faults"]) == (1, 0, 1)
    world.reboot()
    assert job not in [event["id"][:8] for event in world.events("--event=lost")]


def test_each_attempt_has_the_same_input_descriptors_and_signals(world, folder):
    card_state("slot0", "dead").touch()
    # The shell reads its own mask, since it blocks every signal for a moment when it starts a program.
    mask = 'while read -r line; do case $line in SigBlk*) echo "$line"; esac; done </proc/$$/status'
    script = world.write(folder / "script", f"{mask}; echo three >&3; sleep 0.2; {WORK}\n")
    result = world.run("sh", "-c", f"gpuslot run --requeue sh <{script} 3>&1", user="ci1")
    lines = result.stdout.splitlines()
    assert lines[:2] == lines[3:5] == ["SigBlk:\t0000000000000000", "three"] and lines[2::3] == ["slot0", "slot1"]


def test_no_job_is_run_again_for_its_own_failure_or_without_the_input_that_it_had(world):
    assert world.gpuslot("run", "--requeue", "sh", "-c", "echo ran; exit 3", user="ci1", code=3).stdout == "ran\n"
    card_state("slot1", "dead").touch()
    reader, writer = os.pipe()
    os.write(writer, b"echo ran; exit 3\n")
    os.close(writer)
    result = world.gpuslot("run", "--requeue", "--gpu=slot1", "--fault-code=42", "sh", user="ci1", code=42, input=None, stdin=reader)
    os.close(reader)
    assert result.stdout == "ran\n" and "its input came through a pipe" in result.stderr


def test_a_job_that_waits_again_can_be_interrupted_and_cancelled(world):
    world.configure(QUICK)
    for slot in PCI:
        card_state(slot, "dead").touch()
    jobs = [world.spawn("gpuslot", "run", "--requeue", f"--gpu={slot}", "false", user="ci1") for slot in PCI]
    until(lambda: world.states() == ["unhealthy"] * 2 and len(world.waiting()) == 2)
    jobs[0].send_signal(signal.SIGINT)
    world.gpuslot("cancel", next(each["id"][:8] for each in world.waiting() if each["pid"] == jobs[1].pid), user="ci1")
    assert [job.wait() for job in jobs] == [-signal.SIGINT, -signal.SIGTERM]


def test_a_command_that_is_stuck_on_its_dead_card_runs_again_and_frees_the_second(world, hung):
    world.configure(QUICK)
    code = f"import os; print(os.getpid(), flush=True); os.environ['GPUSLOT_SLOT'] == 'slot1' or os.stat('{hung.path}/x')"
    job = world.spawn("gpuslot", "run", "--requeue", "python3", "-c", code, user="ci1")
    stuck = int(served(job))
    kill_card()
    assert job.wait() == 0 and is_running(stuck)
    assert [len(slot["holders"]) for slot in world.status()["slots"]] == [1, 0]
    world.gpuslot("wait", "--wait=10", world.slot("slot0")["holders"][0]["id"], user="ci1")
    hung.release()
    until(lambda: not world.slot("slot0")["holders"])


def test_a_card_that_leaves_the_bus_has_a_time_though_it_has_no_mark(world):
    card_file("slot0", "config").write_bytes(b"\xff" * 64)
    world.gpuslot("run", "true")
    [fault] = until(lambda: world.events("--event=fault"))
    assert world.slot("slot0", user="outsider")["since"] == fault["time"]
    card_file("slot0", "config").write_bytes(bytes(64))
    world.gpuslot("run", "true")
    until(lambda: world.events("--event=recovered"))
