"""The probe that a host has with no configuration, and the choice between it and the operator's."""

import json
import shutil
from pathlib import Path

import pytest
from cards import amdgpu_says, card_file, card_state, simulate
from processes import until
from verdicts import ROCM_PROBE, fail, finish, lab_state, start
from world import HOOK, QUEUE

# On the host "every-vendor".
NODES = {"slot2": "renderD128", "slot3": "nvidia1", "slot5": "renderD129"}


@pytest.fixture
def host(world):
    return world


@pytest.fixture
def probed(world, folder):
    """Returns a function that lists the GPUs on which the built-in probe has been started since."""
    program, calls = Path(HOOK).with_name("gpuslot-probe"), world.write(folder / "builtin-calls", "")
    text = program.read_text()
    world.undo.append(lambda: program.write_text(text))
    program.write_text(text.replace("\n", f"\necho $1 >>{calls}\n", 1))
    return lambda: calls.read_text().split()


def doctor(world, code=None):
    return world.gpuslot("doctor", user="ci1", code=code).stdout


def test_a_dead_card_costs_one_job_of_eight(host):
    card_state("slot0", "dead").touch()
    host.open_nodes_to_all()
    codes = [host.gpuslot("run", "--fault-code=42", "sh", "-c", ROCM_PROBE, user="ci1", code=None).returncode for _ in range(8)]
    assert codes == [42] + [0] * 7 and host.states() == ["unhealthy", "free"]
    card_state("slot0", "dead").unlink()
    assert host.gpuslot("check").stdout == "slot0: ok\nslot1: ok\n" and host.states() == ["free", "free"]


@pytest.mark.parametrize("state", ["dead", "hung", "stalled", "corrupt"])
@pytest.mark.parametrize("slot", NODES)
def test_each_vendors_fault_takes_its_card_out_and_no_other(mixed, slot, state):
    mixed.configure("health: {timeout: 2s}")
    lab_state(mixed, f"{state}-{NODES[slot]}")
    code, errors = fail(mixed, f"--gpu={slot}")
    assert code == 42 and "is faulty: the built-in probe" in errors
    assert [each["name"] for each in mixed.status()["slots"] if each["state"] != "free"] == [slot]


@pytest.mark.parametrize("vendor", ["amd", "nvidia"])
def test_a_hundred_failing_jobs_take_no_sound_card_out_and_cost_a_probe_each(mixed, probed, vendor):
    said = mixed.run("sh", "-c", f"seq 100 | xargs -P4 -I. gpuslot run --gpu {vendor} --fault-code 255 -- false", user="ci1", code=123)
    assert said.stderr == "" and set(mixed.states()) == {"free"} and mixed.events("--event=fault") == [] and len(probed()) == 100


def test_a_passing_job_costs_no_probe_and_setup_probes_a_card_only_once(host, probed):
    host.gpuslot("run", "true", user="ci1")
    host.gpuslot("setup")
    host.reboot()
    assert probed() == []


def test_probe_first_needs_no_configuration(host):
    card_state("slot0", "dead").touch()
    result = host.gpuslot("run", "--probe", "printenv", "GPUSLOT_SLOT", user="ci1")
    assert result.stdout == "slot1\n" and "slot0 (0000:09:00.0) is faulty" in result.stderr


@pytest.mark.parametrize("establish", ["setup", "check", "verify"])
def test_a_failure_counts_only_where_the_probe_has_passed_with_this_driver(host, establish):
    host.prepare_verify()
    host.write("/sys/module/amdgpu/version", "6.16.6")
    assert "slot0, slot1: the built-in probe has not passed with this driver yet" in doctor(host)
    dead = lab_state(host, "dead-renderD129")
    code, errors = fail(host, "--gpu=slot0")
    assert code == 1 and "the built-in probe is unusable there" in errors and host.states() == ["free", "free"]
    assert "slot0: the built-in probe is unusable, so" in doctor(host, 1) and "No such device" in doctor(host, 1)
    assert "is unusable here" in host.gpuslot("check", "slot0").stdout and host.states() == ["free", "free"]

    host.write("/sys/module/amdgpu/version", "6.16.7")
    dead.unlink()
    host.gpuslot(establish, code=None)
    host.reboot()
    dead.touch()
    assert fail(host, "--gpu=slot0")[0] == 42


def test_a_probe_that_fails_everywhere_from_the_start_condemns_nothing(world):
    world.forget()
    for slot in ("slot0", "slot1"):
        card_state(slot, "corrupt").touch()
    world.gpuslot("setup")
    assert world.gpuslot("check").stdout.count("is unusable here") == 2 and world.states() == ["free", "free"]


def test_nvidias_libraries_after_an_upgrade_condemn_nothing(mixed):
    lab_state(mixed, "nvidia-mismatch")
    assert fail(mixed, "--gpu=nvidia")[0] == 42 and "the host has an outage" in doctor(mixed, 1)
    Path("/run/lab/host/lab/nvidia-mismatch").unlink()
    mixed.gpuslot("check")
    assert set(mixed.states()) == {"free"}


def test_nvmls_recovery_action_counts_even_where_the_probe_has_never_passed(world):
    world.forget()
    world.change_hardware("every-vendor", setup=False)
    lab_state(world, "recovery-nvidia1", "1")
    world.gpuslot("setup")
    assert "slot3: unhealthy" in world.gpuslot("check", code=1).stdout and world.states().count("unhealthy") == 1


def test_doctor_says_which_kind_each_slot_has(mixed):
    assert "slot0, slot1: the built-in probe only opens and queries the card" in doctor(mixed)
    assert "slot2, slot3, slot4, slot5: the built-in probe gives the card work" in doctor(mixed)


@pytest.mark.parametrize("value", ["none", "None", "[]", "{amd: none}"])
def test_none_turns_it_off(host, probed, value):
    host.configure(f"health: {{probe: {value}}}")
    card_state("slot0", "dead").touch()
    assert fail(host) == (1, "") and "no probe is configured" in host.gpuslot("check").stdout and probed() == []
    assert "slot0, slot1: health.probe is none" in doctor(host)


def test_the_timer_does_not_wake_a_card_for_it(host, probed):
    card_file("slot0", "power/runtime_status").write_text("suspended\n")
    assert "slot0: ok; it sleeps" in host.gpuslot("check").stdout and probed() == ["0000:0c:00.0"]
    host.gpuslot("check", "slot0")
    assert probed()[1:] == ["0000:09:00.0"]


def test_a_job_that_will_not_wait_is_not_refused_for_the_timers_probe(host):
    hung = lab_state(host, "hung-renderD129")
    check = host.spawn("gpuslot", "check")
    until(lambda: host.states()[0] == "leased")
    job = host.job("slot0", flags=["--wait=0"])
    until(lambda: list(QUEUE.glob("*.json")))
    hung.unlink()
    assert job.communicate(timeout=60)[0] == "slot0\n" and check.wait(60) == 0


def test_any_prefers_the_slot_whose_last_holder_passed(world):
    def slot_for(code):
        job = start(world)
        finish(job, code)
        return job.slots

    assert [slot_for(code) for code in (0, 1, 0, 0, 1, 1, 1, 0, 0)] == [f"slot{number}" for number in (0, 0, 1, 1, 1, 0, 1, 0, 0)]
    world.container("slot0", "false", code=1)
    until(lambda: world.states() == ["free", "free"])
    assert world.container("any", "echo $GPUSLOT_SLOT").stdout == "slot1\n"


def test_a_probe_for_one_vendor_leaves_the_others_the_built_in_one(mixed, probed, folder):
    mixed.configure(json.dumps({"health": {"probe": {"amd": f"test ! -e {folder}/dead"}}}))
    mixed.gpuslot("check")
    assert len(probed()) == 5 and "0000:03:00.0" not in probed()
    (folder / "dead").touch()
    assert fail(mixed, "--gpu=amd")[0] == 42


@pytest.mark.parametrize("first", ["setup", "check"])
def test_a_probe_that_fits_one_vendor_takes_out_no_others_card(mixed, first):
    mixed.configure(json.dumps({"health": {"probe": ROCM_PROBE}}))
    if first == "check":
        for place in ("/run/gpuslot", "/var/lib/gpuslot"):
            Path(place, "probes.json").unlink()
        mixed.gpuslot("check")
    assert fail(mixed, "--gpu=nvidia") == (1, "")
    mixed.gpuslot("check")
    assert set(mixed.states()) == {"free"} and mixed.events("--event=fault") == []
    assert "slot3, slot4: health.probe passes on amd cards and has never passed on nvidia cards" in doctor(mixed)
    for node in ("nvidia1", "renderD128"):
        lab_state(mixed, f"dead-{node}")
    assert "the built-in probe" in fail(mixed, "--gpu=slot3")[1] and "the probe failed with exit status 1" in fail(mixed, "--gpu=slot2")[1]


def test_a_probe_that_has_passed_on_a_vendors_cards_is_believed_there(mixed, folder):
    mixed.configure(json.dumps({"health": {"probe": f"test ! -e {folder}/$GPUSLOT_SLOT"}}))
    (folder / "slot4").touch()
    assert fail(mixed, "--gpu=slot4")[0] == 42


@pytest.mark.parametrize("probe", ["builtin", ROCM_PROBE])
def test_only_work_lifts_a_mark_of_the_kernels(host, probe):
    host.configure(json.dumps({"health": {"probe": probe}}))
    amdgpu_says("slot0", "GPU reset(1) failed")
    wrong = lab_state(host, "corrupt-renderD129")
    for _ in range(2):
        assert "the kernel says" in host.gpuslot("check", code=1).stdout
    wrong.unlink()
    assert "the card works, though the kernel says" in host.gpuslot("check").stdout


def test_a_query_does_not(mixed):
    simulate.kernel_says("i915 0000:00:02.0: [drm] *ERROR* GT0: Failed to reset chip", "0000:00:02.0")
    mixed.gpuslot("check", code=1)
    assert "has done no work on the card" in mixed.gpuslot("check", code=1).stdout and mixed.states()[0] == "unhealthy"


def test_without_its_program_nothing_is_marked_and_check_goes_on(host):
    program = Path(HOOK).with_name("gpuslot-probe")
    shutil.move(program, f"{program}.away")
    host.undo.append(lambda: shutil.move(f"{program}.away", program))
    assert host.gpuslot("check", code=1).stdout.count("is missing") == 2 and fail(host)[0] == 1 and host.states() == ["free", "free"]
