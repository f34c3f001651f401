"""Real autopkgtest, with its stock podman backend and with ours."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pytest
from cards import AGENT, PCI, amdgpu_says, card_state, described
from processes import parent_of, until
from world import DEBIAN, QUEUE, devices, variables


@pytest.fixture(scope="module", autouse=True)
def debian_image():
    subprocess.run(["give-image", "debian", "ci1", "ci2"], check=True)


@pytest.fixture
def package(world, folder):
    """A source tree whose tests report their GPU, then stay until the file `go` appears."""
    def make(tests=1, ending="true", restrictions=""):
        # A test that breaks the testbed makes autopkgtest revert, which is a new container.
        restrictions = f"Restrictions: {restrictions or 'breaks-testbed'}\n" if tests > 1 or restrictions else ""
        command = f"id -un; rocm-agents; env; touch /sync/$GPUSLOT_SLOT; until test -e /sync/go; do sleep 0.1; done; {ending}"
        return world.source_package(folder / "source", f"Test-Command: {command}\nDepends: coreutils\n{restrictions}\n" * tests)
    return make


def start(world, user, source, *backend, flags=()):
    folder = source.parent
    no_precreate = {} if world.precreate else {"CONTAINERS_CONF": folder / "containers.conf"}
    stock = Path("/etc/containers/containers.conf").read_text()
    (folder / "containers.conf").write_text(stock + 'hooks_dir = ["/nonexistent"]\n')
    return world.spawn("env", *(f"{name}={value}" for name, value in no_precreate.items()), "autopkgtest", *flags, "-B",
                       f"--output-dir={folder}/{user}", source, "--", *backend, f"--volume={folder}:/sync",
                       "--stop-timeout=0", user=user, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def log_of(folder, user):
    return (folder / user / "log").read_text()


def containers(world, user="ci1"):
    return world.run("podman", "ps", "--all", "--quiet", user=user).stdout.split()


def test_two_users_at_once_each_see_their_own_gpu(world, package, folder):
    source = package()
    runs = {user: start(world, user, source, "podman", DEBIAN, *devices("any")) for user in ("ci1", "ci2")}
    until(lambda: all((folder / slot).exists() for slot in AGENT) or any(run.poll() for run in runs.values()), seconds=240)
    slot_of = {holder["user"]: slot["name"] for slot in world.status()["slots"] for holder in slot["holders"]}
    (folder / "go").touch()
    for user, run in runs.items():
        assert run.wait(timeout=240) == 0, log_of(folder, user)
        output, slot = (folder / user / "command1-stdout").read_text(), slot_of[user]
        assert output.splitlines()[:2] == ["tester", AGENT[slot]] and output.count(" gfx") == 1
        assert variables(output).items() >= {"ROCR_VISIBLE_DEVICES": "0", "GPUSLOT_SLOT": slot, "GPUSLOT_PCI": PCI[slot]}.items()
    until(lambda: world.states() == ["free", "free"], "the verdicts")


def test_the_stock_backend_fails_with_the_fix_on_a_leftover_index(either, package, folder):
    flags = ["--env=ROCR_VISIBLE_DEVICES=1"] if either.precreate else [f"@{either.write(folder / 'flags', '--env' + os.linesep + 'HIP_VISIBLE_DEVICES=1')}"]
    assert start(either, "ci1", package(), "podman", DEBIAN, *devices("any"), flags=flags).wait(timeout=240) == 16
    assert "would skip. Fix: drop --env=" in log_of(folder, "ci1")
    until(lambda: either.states() == ["free", "free"], "the lease to end")


def test_the_stock_backend_waits_as_long_as_podman_allows_and_its_end_is_no_failure(either, package, folder):
    either.configure(f"wait: 0\nhealth: {{probe: 'touch {folder}/probed'}}")
    (folder / "go").touch()
    holder = either.running_job("slot0", user="ci2")
    (folder / "probed").unlink(missing_ok=True)
    run = start(either, "ci1", package(), "podman", DEBIAN, *devices("slot0"), flags=["--env=ROCR_VISIBLE_DEVICES=0"])
    until(lambda: either.waiting() or run.poll())
    place = json.loads(next(QUEUE.glob("*.json")).read_text())
    assert place.get("deadline") == (None if either.precreate else place["arrival"] + 230_000)
    holder.stdin.close()
    assert run.wait(timeout=240) == 0 and AGENT["slot0"] in log_of(folder, "ci1"), log_of(folder, "ci1")
    until(lambda: len(either.events("--event=released")) == 2)
    assert (folder / "probed").exists() and json.loads(either.gpuslot("report", "--json").stdout)["total"]["failures"] == 0


def test_our_backend_holds_its_gpu_across_reverts(either, package, folder):
    run = start(either, "ci1", package(tests=2), "podman+gpuslot", "--gpu", "0C:00.0", DEBIAN)
    until(lambda: (folder / "slot1").exists() or run.poll(), seconds=240)
    rival = either.waiting_job("slot1", user="ci2")
    (folder / "go").touch()
    assert run.wait(timeout=240) == 0, log_of(folder, "ci1")
    assert rival.stdout.readline() == "slot1\n"
    assert [event["user"] for event in either.events("--event=leased")] == ["ci1", "ci1", "ci1", "ci2"]
    assert either.events("--event=leased")[0]["name"] == "source"
    assert log_of(folder, "ci1").count(AGENT["slot1"]) == 2
    assert "gpuslot: this job has slot1 (0000:0c:00.0)" in log_of(folder, "ci1")


def test_our_backend_shares_a_card_by_memory(either, package, folder):
    either.running_job("slot1", user="ci2", flags=["--vram=2G"])
    (folder / "go").touch()
    assert start(either, "ci1", package(), "podman+gpuslot", "--vram", "1G", DEBIAN).wait(timeout=240) == 0, log_of(folder, "ci1")
    assert {AGENT["slot1"], f"GPUSLOT_VRAM={1 << 30}"} <= set((folder / "ci1/command1-stdout").read_text().splitlines())


@pytest.mark.parametrize("options,slots", [([], ["slot0"]), (["--gpu=slot1", "--gpu", "any"], ["slot0", "slot1"]),
                                           (["--gpus", "2"], ["slot0", "slot1"])])
def test_gpu_defaults_to_any_and_repeats_and_gpus_counts(world, package, folder, options, slots):
    (folder / "go").touch()
    assert start(world, "ci1", package(), "podman+gpuslot", *options, DEBIAN).wait(timeout=240) == 0, log_of(folder, "ci1")
    output = (folder / "ci1/command1-stdout").read_text()
    assert sorted(line for line in output.splitlines() if " gfx" in line) == [AGENT[slot] for slot in slots]


@pytest.mark.parametrize("options,flags,message", [
    (["--gpu=0d:00.0"], [], "'0d:00.0' can never be met"),
    (["--gpu", "1"], [], "--gpus 1 for a count, or --gpu slot1 for a card"),
    (["--gpu=slot1", "--wait=100ms"], [], "gpuslot: waiting: slot1 (0000:0c:00.0) has been held by job"),
    ([], ["--env=ROCR_VISIBLE_DEVICES=1"], "drop --env=ROCR_VISIBLE_DEVICES=1"),
    ([], [], "the gpuslot service cannot be reached"),
], ids=["never", "number", "busy", "index", "hook"])
def test_a_refusal_is_in_the_jobs_log(world, package, folder, options, flags, message):
    world.precreate = False
    world.running_job("slot1", user="ci2")
    if "service" in message:
        world.stop_service()
    assert start(world, "ci1", package(), "podman+gpuslot", *options, DEBIAN, flags=flags).wait(timeout=240) == 16
    assert message in log_of(folder, "ci1")
    assert containers(world) == [] and world.states() == ["free", "leased"]


@pytest.mark.parametrize("ending,fault,code,probed", [
    ("true", None, 0, False), ("false", None, 4, True), ("false", "dead", 16, True), ("exit 77", "dead", 16, True),
    ("echo oops >&2", "dead", 16, True), ("sleep 600", "dead", 16, True), ("true", "reset", 16, False)])
def test_a_cards_fault_is_not_held_against_the_package(world, package, folder, ending, fault, code, probed):
    world.configure(f"health: {{probe: 'touch {folder}/probed; rocminfo | grep -q gfx'}}")
    run = start(world, "ci1", package(ending=ending, restrictions="skippable"), "podman+gpuslot", DEBIAN, flags=["--timeout-test=5"] * ("sleep" in ending))
    until(lambda: (folder / "slot0").exists() or run.poll(), seconds=240)
    amdgpu_says("slot0", "GPU reset(1) failed" if fault == "reset" else "ring gfx_0.0.0 timeout")
    if fault == "dead":
        card_state("slot0", "dead").touch()
    (folder / "go").touch()
    assert run.wait(timeout=240) == code, log_of(folder, "ci1")
    log = log_of(folder, "ci1")
    assert f"gfx1032; driver amdgpu; kernel {os.uname().release}; firmware VBIOS 113-D4120100-100, mec 0x00000083\n" in log.partition("testbed")[0]
    assert "Navi 23" in log and log.count("gpuslot: kernel: [") == 1 and (folder / "probed").exists() == probed
    assert ("slot0 (0000:09:00.0) is faulty" in log) == bool(fault) == ("testbed failure" in (folder / "ci1/summary").read_text())
    assert [event["name"] for event in world.events("--event=fault")] == ["source"] * bool(fault) and containers(world) == []


@pytest.mark.parametrize("vendor,node", [("amd", "renderD129"), ("nvidia", "nvidia1")])
def test_with_no_configuration_a_hung_card_costs_one_of_eight_jobs(world, folder, vendor, node):
    if vendor == "nvidia":
        world.fresh({"gpus": described("nvidia")["gpus"][:3]})
    world.write(f"/run/lab/host/lab/hung-{node}", "")
    # The image has no program for CUDA, so there the test fails as one would on that card.
    command = "timeout 3 rocm-agents" if vendor == "amd" else f"test ! -e /dev/{node}"
    source = world.source_package(folder / "source", f"Test-Command: {command}\nDepends: coreutils\n")
    loop = f"for job in 1 2 3 4; do autopkgtest -B {source} -- podman+gpuslot {DEBIAN} --stop-timeout=0 >/dev/null 2>&1; echo $?; done"
    workers = [world.spawn("sh", "-c", loop, user=user) for user in ("ci1", "ci2")]
    assert sorted(code for worker in workers for code in worker.communicate(timeout=240)[0].split()) == ["0"] * 7 + ["16"]
    assert world.states() == ["unhealthy", "free"]


def test_with_no_configuration_a_test_that_hangs_on_a_dead_card_costs_no_other_job(world, folder):
    command = "test $GPUSLOT_SLOT = slot1 || { touch /sync/hangs; sleep 3600; }"
    source = world.source_package(folder / "source", f"Test-Command: {command}\nDepends: coreutils\n")
    job = f"autopkgtest -B {source} -- podman+gpuslot {DEBIAN} --stop-timeout=0 --volume={folder}:/sync"
    hung = world.spawn("sh", "-c", job + " 2>&1", user="ci1")
    until(lambda: (folder / "hangs").exists() or hung.poll(), seconds=240)
    others = world.spawn("sh", "-c", f"for job in 1 2 3 4; do {job} >/dev/null 2>&1; echo $?; done", user="ci2")
    card_state("slot0", "dead").touch()
    amdgpu_says("slot0", "GPU reset(1) failed")
    log = hung.communicate(timeout=120)[0]
    assert hung.returncode == 16 and "the job was ended, as it has done no work for 60s" in log, log
    assert others.communicate(timeout=240)[0].split() == ["0"] * 4
    assert world.states() == ["unhealthy", "free"] and containers(world) == []


def test_a_test_that_has_timed_out_with_the_gpu_open_is_ended_for_the_probe(world, folder):
    # 010000000 is O_PATH: with no driver, a node can be opened only as a path.
    command = "touch /sync/began; perl -e 'sysopen(GPU, $ENV{GPUSLOT_RENDER}, 010000000) or die; sleep 600'"
    run = start(world, "ci1", world.source_package(folder / "source", f"Test-Command: {command}\nDepends: coreutils\n"), "podman+gpuslot", DEBIAN, flags=["--timeout-test=12"])
    until(lambda: (folder / "began").exists() or run.poll(), seconds=240)
    card_state("slot0", "dead").touch()
    assert run.wait(timeout=240) == 16 and "timed out" in log_of(folder, "ci1"), log_of(folder, "ci1")


def test_a_host_index_for_cuda_is_refused_with_an_nvidia_gpu(world, package, folder):
    world.fresh("nvidia")
    assert start(world, "ci1", package(), "podman+gpuslot", DEBIAN, flags=["--env=CUDA_VISIBLE_DEVICES=1"]).wait(timeout=240) == 16
    assert "drop --env=CUDA_VISIBLE_DEVICES=1" in log_of(folder, "ci1") and "leased" not in world.states()


@pytest.mark.parametrize("target", ["autopkgtest", "backend", "group"])
@pytest.mark.parametrize("moment", ["starting", "testing"])
def test_termination_leaves_no_container(world, package, folder, target, moment):
    if moment == "starting":  # hold podman up in the middle of `run`
        pause = f'{{"version": "1.0.0", "when": {{"always": true}}, "stages": ["prestart"], "hook": {{"path": "/bin/sh", "args": ["sh", "-c", "cat; touch {folder}/slot0; sleep 1"]}}}}'
        world.write("/usr/share/containers/oci/hooks.d/pause.json", pause)
    run = start(world, "ci1", package(), "podman+gpuslot", DEBIAN)
    until((folder / "slot0").exists, seconds=240)
    backend = world.slot("slot0")["holders"][0]["pid"]
    assert parent_of(backend) == run.pid
    os.kill({"autopkgtest": run.pid, "backend": backend, "group": -run.pid}[target], signal.SIGTERM)
    run.wait(timeout=120)
    until(lambda: world.states() == ["free", "free"])
    assert containers(world) == []


@pytest.mark.parametrize("backend", [["podman+gpuslot", DEBIAN], ["podman", DEBIAN, *devices("any")]], ids=["ours", "stock"])
def test_a_waiting_backend_leaves_with_autopkgtest(world, package, backend):
    world.running_job("all", user="ci2")
    run = start(world, "ci1", package(), *backend)
    until(world.waiting)
    run.kill()
    until(lambda: not world.waiting())


def test_doctor_finds_the_container_that_the_stock_backend_leaves(world, package, folder):
    run = start(world, "ci1", package(), "podman", DEBIAN, *devices("slot0"))
    until((folder / "slot0").exists, seconds=240)
    world.gpuslot("doctor", user="ci1")
    os.killpg(run.pid, signal.SIGKILL)
    until(lambda: "though its job has gone" in world.gpuslot("doctor", user="ci1", code=None).stdout)


@pytest.mark.parametrize("arguments,ours,name", [
    ("--no-built-binaries --user debci rocfft -o out", "", "rocfft"), ("-U --timeout=9 hipblas", "", "hipblas"), ("-B", "", "lab"),
    ("a_1_amd64.deb ../rocrand_6.1-2.dsc", "", "rocrand"), ("rocfft", "--name nightly", "nightly")])
def test_the_backend_names_its_job_after_the_package(world, folder, arguments, ours, name):
    program = world.write(folder / "autopkgtest", f"#!/bin/sh\ncd /run/lab; autopkgtest-virt-podman+gpuslot {ours} --min-vram 1T {DEBIAN}; exit $?", 0o755)
    with world.spawn(program, *arguments.split(), "--", "podman+gpuslot") as run:
        assert run.wait() == 16 and "known to have 1024 GiB" in run.stderr.read()
    assert world.refusal()["name"] == name
