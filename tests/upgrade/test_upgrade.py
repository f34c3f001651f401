"""Work that the last release has started runs through the upgrade. `tests/run upgrade` builds that release."""

import os
import subprocess
from pathlib import Path

import pytest
from cards import AGENT, RENDER
from processes import processes_with, until
from verdicts import finish, start
from world import IMAGE, devices, reachable, served


@pytest.fixture
def last_release(world, folder):
    """Puts it in the place of this one, with its two services. Returns a function that upgrades as the changelog says."""
    world.forget()
    saved = folder / "installed.tar"
    subprocess.run(f"find /usr/local -name '*gpuslot*' -prune | tar -cPf {saved} -T -", shell=True, check=True)
    world.undo.append(lambda: subprocess.run(["tar", "-xPf", saved], check=True))
    subprocess.run(["cp", "-r", "--remove-destination", f"{os.environ['LAST_RELEASE_PREFIX']}/.", "/usr/local"], check=True)
    world.gpuslot("setup")
    services = [world.spawn("gpuslot", f"{name}-service") for name in ("fence", "health")]
    until(lambda: all(Path(f"/run/gpuslot/{name}.sock").exists() for name in ("fence", "health")))

    def upgrade():
        subprocess.run(["tar", "-xPf", saved], check=True)
        for service in services:
            service.terminate()
        world.gpuslot("setup")
        world.start_service()

    return upgrade


@pytest.mark.parametrize("config", ["{}", "unleased: deny"])
def test_a_job_and_a_container_keep_their_gpus_end_with_their_own_status_and_free_them(world, last_release, config):
    world.configure(config)
    job = world.shell("gpuslot", "run", "--gpu=slot0", "--", user="ci2")
    job.type("true")
    podman = world.spawn(*world.podman_run("--rm", "-i", *devices("slot1"), IMAGE, "sh", "-c", "rocm-agents; read next; rocm-agents; exit 4"), user="ci1")
    assert served(podman) == AGENT["slot1"]
    last_release()

    assert [[holder["isolation"] for holder in slot["holders"]] for slot in world.status()["slots"]] == [["fenced"], ["fenced"]]
    waiter = world.waiting_job("all", user="ci3")
    assert job.type(reachable()) == (0, [RENDER["slot0"]]) and job.type("gpuslot run printenv GPUSLOT_SLOT") == (0, ["slot0"])
    assert (podman.communicate("\n")[0].strip(), podman.returncode) == (AGENT["slot1"], 4)
    job.communicate("exit 3\n", timeout=60)
    assert job.returncode == 3 and served(waiter) == "slot0,slot1"
    assert [(event["user"], event["exit_code"]) for event in world.events("--event=released")] == [("ci2", 0), ("ci1", 4), ("ci2", 3)]
    until(lambda: not processes_with("comm", b"gpuslot-monitor\n"))


def test_limits_and_cancel_reach_them_and_a_waiter_is_told(world, last_release):
    limited, cancelled = start(world, "--time-limit=5s"), start(world, user="root")
    waiter = world.waiting_job("any", user="ci2")
    last_release()
    world.gpuslot("cancel", "slot1")
    assert finish(cancelled, 0)[0] != 0 and limited.wait(60) == 124
    assert waiter.wait(60) != 0 and waiter.stdout.read() == ""
    until(lambda: world.states() == ["free", "free"])
