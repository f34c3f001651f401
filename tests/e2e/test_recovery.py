"""health.recover."""

import json
import re
import shutil
from pathlib import Path

import pytest
from cards import PCI, amdgpu_says, card_file, card_state, use_kfd
from manual import PAGES
from processes import is_running, kill, until
from world import served, stranger

ATTEMPTS = Path("/var/lib/gpuslot/recoveries.json")


@pytest.fixture
def attempts(world, folder):
    """The command notes its card and what status says, and mends the card if the file `works` exists."""
    calls = world.write(folder / "calls", "")
    recover = f"echo $GPUSLOT_PCI >>{calls}; gpuslot status --json >{folder}/status; test -e {folder}/works && rm -f {card_state('slot0', 'dead')}"
    world.configure(json.dumps({"health": {"probe": "rocminfo | grep -q gfx", "recover": recover}}))
    return lambda: calls.read_text().split()


def let_pass(minutes):
    stored = json.loads(ATTEMPTS.read_text())
    stored["cards"][PCI["slot0"]]["last_ms"] -= minutes * 60000
    ATTEMPTS.write_text(json.dumps(stored))


def test_a_probe_that_passes_after_it_puts_the_card_back(world, attempts, folder):
    world.gpuslot("check")
    assert attempts() == []
    card_state("slot0", "dead").touch()
    assert "the recovery command failed with exit status 1" in world.gpuslot("check", code=1).stdout
    waiter = world.waiting_job("slot0")
    (folder / "works").touch()
    assert world.gpuslot("check", "slot0").stdout.endswith("slot0: the recovery command succeeded\nslot0: ok\n")
    assert served(waiter) == "slot0" and attempts() == [PCI["slot0"]] * 2
    assert [holder["kind"] for holder in json.loads((folder / "status").read_text())["slots"][0]["holders"]] == ["probe"]
    assert [event["event"] for event in world.events()] == ["fault", "recovery", "recovery", "recovered", "leased"]


def test_its_success_alone_does_not(world, folder):
    world.configure(json.dumps({"health": {"probe": "rocminfo | grep -q gfx", "recover": f"echo active >{card_file('slot0', 'power/runtime_status')}"}}))
    card_state("slot0", "dead").touch()
    card_file("slot0", "power/runtime_status").write_text("error")
    assert "succeeded" in world.gpuslot("check", code=1).stdout and world.states() == ["unhealthy", "free"]


def test_with_no_probe_it_does(world):
    world.configure("health: {probe: none, recover: 'true'}")
    world.gpuslot("check")
    amdgpu_says("slot0", "GPU reset(1) failed")
    assert "the kernel says" in world.gpuslot("check").stdout and world.states() == ["free", "free"]


def test_the_pause_doubles_and_outlasts_a_reboot(world, attempts):
    card_state("slot0", "dead").touch()
    world.gpuslot("check", code=1)
    for minutes, count in ((4, 1), (2, 2), (9, 2), (2, 3), (19, 3), (2, 4)):
        let_pass(minutes)
        world.reboot()
        world.gpuslot("check", code=1)
        assert len(attempts()) == count
    assert "the next attempt is in" in world.gpuslot("check", code=1).stdout
    world.gpuslot("online", "slot0")
    world.gpuslot("check", code=1)
    assert len(attempts()) == 5


def test_it_waits_until_nothing_holds_or_uses_the_card(world, attempts):
    job = world.running_job("slot0")
    card_file("slot0", "power/runtime_status").write_text("error")
    assert "holds its card" in world.gpuslot("check", code=1).stdout
    use = use_kfd(stranger(world).pid, queue_on="slot0")
    job.communicate()
    until(lambda: "uses its card" in world.gpuslot("check", code=1).stdout)
    world.gpuslot("offline", "slot0")
    shutil.rmtree(use)
    assert "is offline" in world.gpuslot("check", code=1).stdout and attempts() == []
    world.gpuslot("online", "slot0")
    until(lambda: world.gpuslot("check", code=1) and attempts() == [PCI["slot0"]])


def test_a_holder_of_another_partition_counts(world, folder):
    world.fresh("partitioned")
    world.configure(json.dumps({"health": {"probe": "test $GPUSLOT_SLOT != slot1", "recover": f"touch {folder}/ran"}}))
    world.running_job("slot0")
    assert "holds its card" in world.gpuslot("check", "slot1", code=1).stdout and not (folder / "ran").exists()


def test_a_card_that_was_unbound_is_left_alone(world, attempts):
    card_file("slot0", "driver").unlink()
    world.gpuslot("check", code=1)
    assert attempts() == []


@pytest.mark.parametrize("result", [0, -110])
def test_the_manuals_command_works_with_the_folders_of_linux_6_1_and_fails_with_the_reset(world, result):
    world.mount("-t", "tmpfs", "debug", "/sys/kernel")
    world.write("/sys/kernel/debug/dri/2/amdgpu_gpu_recover", f"{result}\n")
    world.configure(next(text for text in re.findall(r"```yaml\n(.*?)```", PAGES["faults"], re.S) if "recover:" in text))
    amdgpu_says("slot0", "GPU reset(1) failed")
    assert ("the recovery command succeeded" in world.gpuslot("check", code=int(result != 0)).stdout) == (result == 0)


def test_a_fault_that_the_command_causes_counts(world):
    says = f"cd {Path(__file__).parent}; python3 -B -c 'import cards; cards.amdgpu_says(\"slot0\", \"GPU reset(2) failed\")'"
    world.configure(json.dumps({"health": {"recover": f"PATH=/usr/bin; {says}"}}))
    amdgpu_says("slot0", "GPU reset(1) failed")
    assert "the recovery command ended, but the kernel says" in world.gpuslot("check", code=1).stdout
    assert "GPU reset(2) failed" in world.slot("slot0")["reason"]


def test_a_daemon_that_it_starts_lives_on(world, folder):
    world.configure(json.dumps({"health": {"recover": f"setsid -f sh -c 'echo $$ >{folder}/pid; exec sleep 600' >/dev/null 2>&1; sleep 0.2"}}))
    amdgpu_says("slot0", "GPU reset(1) failed")
    world.gpuslot("check")
    daemon = int((folder / "pid").read_text())
    assert is_running(daemon) and world.states() == ["free", "free"]
    kill(daemon)
