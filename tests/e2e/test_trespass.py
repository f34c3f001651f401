"""Work on a leased GPU that is not its holder's, and `acquire` for work that has begun with no lease."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from cards import PCI, card_state, described, install_nvidia_spec, use_kfd
from processes import is_running, kill, processes_with, until
from verdicts import Probes, finish, start
from world import DEBIAN, IMAGE, devices

SIGHTINGS = Path("/run/gpuslot/trespass")


@pytest.fixture
def amd(world):
    """`world.use(pid, slot)` makes a process compute on that slot."""
    world.use = lambda pid, slot="slot0": use_kfd(pid, queue_on=slot)
    return world


@pytest.fixture
def nvidia(world, folder):
    host = {"gpus": described("nvidia")["gpus"][:3]}
    world.forget()
    world.change_hardware(host, setup=False)
    install_nvidia_spec(world, folder, host)
    world.start_service()
    library = Path("/usr/local/lib/libnvidia-ml.so.1")
    shutil.copy(f"{os.environ['GPUSLOT_BUILD']}/tests/lab/libnvml-standin.so", library)
    world.undo.append(library.unlink)
    subprocess.run(["ldconfig"], check=True)
    listed = world.write("/run/lab/nvml", "")
    addresses = {"slot0": "0000:17:00.0", "slot1": "0000:65:00.0"}
    world.use = lambda pid, slot="slot0": listed.write_text(f"{listed.read_text()}{addresses[slot]} compute {pid} 1\n")
    return world


@pytest.fixture(params=["amd", "nvidia"])
def host(request):
    return request.getfixturevalue(request.param)


def process(world, user="ci3", program="/usr/bin/sleep"):
    pid = world.spawn(program, "777", user=user).pid
    until(lambda: Path(f"/proc/{pid}/comm").read_text() == Path(program).name + "\n")
    return pid


def computing(world, slot="slot0", **options):
    pid = process(world, **options)
    world.use(pid, slot)
    return pid


def trespasses(world):
    return world.events("--event=trespass")


def acquire(world, pid, *flags, user="ci1", **options):
    return world.gpuslot("acquire", "--json", f"--pid={pid}", "--wait=0", *flags, user=user, **options)


def slots_of(result):
    return json.loads(result.stdout)["variables"]["GPUSLOT_SLOT"]


def test_a_trespasser_is_named_counted_and_logged_once(host):
    host.running_job("slot0")
    pid = computing(host)
    lookers = [host.spawn("gpuslot", command, user=user) for command in ("status", "metrics") for user in ("ci1", "ci2", "root")]
    assert [looker.wait() for looker in lookers] == [0] * 6
    slot = host.slot("slot0", user="outsider")
    assert [(each["user"], each["pid"], each["command"]) for each in slot["trespassers"]] == [("ci3", pid, "sleep")]
    assert f"slot0: process {pid} (sleep) of ci3 is trespassing" in host.gpuslot("status", user="ci2").stdout
    [event] = trespasses(host)
    assert event.items() >= {"slot": "slot0", "pid": pid, "user": "ci3", "command": "sleep", "job": slot["holders"][0]["id"]}.items()
    assert host.metric('slot_trespassers{slot="slot0"}') == host.metric('slot_trespasses_total{slot="slot0"}') == 1
    kill(pid)
    assert (host.metric('slot_trespassers{slot="slot0"}'), host.metric('slot_trespasses_total{slot="slot0"}')) == (0, 1)


@pytest.mark.parametrize("service", [True, False], ids=["service", "alone"])
def test_a_failure_beside_a_trespasser_is_the_hosts_and_not_the_cards(host, folder, service):
    host.configure(f"health: {{probe: 'touch {folder}/probed; false'}}")
    job = start(host, "--gpu=slot0", "--fault-code=42")
    pid = computing(host)
    code, said = finish(job, 1)
    assert code == 42 and f"process {pid} (sleep) of ci3 has trespassed on slot0" in said
    assert f"slot0: process {pid} (sleep) of ci3 has no lease" in host.gpuslot("status").stdout
    kill(pid)
    assert host.states() == ["free", "free"] and host.waiting() == [] and not (folder / "probed").exists()
    until(lambda: [event["event"] for event in host.events()] == ["leased", "trespass", "released", "foreign", "foreign-end"])
    assert finish(start(host, "--gpu=slot1", "--fault-code=42"), 0) == (0, "")


@pytest.mark.parametrize("witness,code,expected", [("status", 1, 42), ("metrics", 0, 0), ("check", 1, 42)])
def test_one_that_has_gone_again_counts_for_that_lease_alone(amd, witness, code, expected):
    job = start(amd, "--gpu=slot0", "--fault-code=42")
    pid = computing(amd)
    amd.gpuslot(witness, user="root" if witness == "check" else "ci2")
    kill(pid)
    assert finish(job, code) == (expected, f"gpuslot: process {pid} (sleep) of ci3 has trespassed on slot0 during this lease\n")
    assert finish(start(amd, "--gpu=slot0", "--fault-code=42"), 1) == (1, "")
    amd.gpuslot("check")
    assert list(SIGHTINGS.iterdir()) == []


def test_a_card_that_is_dead_is_still_marked_once_the_trespasser_has_gone(amd, folder):
    Probes(amd, folder)
    job = start(amd, "--gpu=slot0", "--fault-code=42")
    pid = computing(amd)
    amd.status()
    kill(pid)
    card_state("slot0", "dead").touch()
    assert finish(job, 1)[0] == 42 and amd.states() == ["unhealthy", "free"]


def test_a_probe_gives_way_to_one_that_comes_meanwhile(host, folder):
    host.configure(f"health: {{probe: 'touch {folder}/probed; sleep 600'}}")
    job = start(host, "--gpu=slot0", "--fault-code=42")
    job.stdin.write("1\n")
    job.stdin.flush()
    until((folder / "probed").exists)
    (folder / "probed").unlink()
    computing(host)
    assert job.wait(timeout=20) == 1 and "not probed" in job.stderr.read()
    assert host.states() == ["foreign", "free"] and not (folder / "probed").exists()


def test_probe_first_neither_probes_beside_one_nor_gives_the_slot_back(amd, folder):
    probes = Probes(amd, folder)
    shell = amd.shell("gpuslot", "run", "--gpu=slot0")
    assert shell.type("true") == (0, [])
    computing(amd)
    code, lines = shell.type("gpuslot run --probe echo started")
    assert (code, lines.count("started"), probes.slots()) == (0, 1, []) and "has trespassed" in lines[0] and "slot0 was not probed" in lines[1]
    assert shell.type("gpuslot run --fault-code=42 false")[0] == 42 and len(trespasses(amd)) == 1


def test_a_waiter_that_sees_one_notes_it(amd):
    amd.configure("defaults: {shares: 2}")
    amd.running_job("slot0")
    pid = computing(amd)
    amd.gpuslot("run", "--gpu=slot0", "--wait=0", "true", user="ci2", code=75)
    assert [event["pid"] for event in trespasses(amd)] == [pid]


def test_the_service_looks_by_itself_and_a_container_is_told_in_the_log(host):
    job = start(host, "--gpu=slot1", "--fault-code=42")
    container = host.run(*host.podman_run("-d", *devices("slot0"), IMAGE, "sleep", "600"), user="ci1").stdout.strip()
    pids = [computing(host, slot) for slot in ("slot0", "slot1")]
    until(lambda: len(trespasses(host)) == 2)
    kill(*pids)
    assert finish(job, 1)[0] == 42
    host.run("podman", "kill", container, user="ci1")
    until(lambda: host.events("--event=released", f"--container={container}"))
    _, trespass, released = host.events(f"--container={container}")
    assert (trespass["event"], trespass["user"], trespass["pid"]) == ("trespass", "ci3", pids[0])
    assert released["message"] == "its GPU had a trespasser, so its failure counts as the host's"


def test_the_verdict_for_acquire(host):
    holder = process(host, "ci1")
    acquire(host, holder, "--gpu=slot0")
    pid = computing(host, user="ci1")
    verdict = json.loads(host.gpuslot("verdict", f"--pid={holder}", "--json", user="ci1", code=1).stdout)
    assert (verdict["faulty"], verdict["faults"], [each["pid"] for each in verdict["trespassers"]]) == (True, [], [pid])
    assert "has trespassed" in host.gpuslot("verdict", f"--pid={holder}", "--exit-code=0", user="ci1").stdout
    assert "has trespassed" in host.gpuslot("release", f"--pid={holder}", user="ci1").stderr


def test_the_backend_keeps_a_pass_and_does_not_blame_the_package_for_a_failure(amd, folder):
    subprocess.run(["give-image", "debian", "ci1"], check=True)
    commands = ["touch /sync/up; until test -e /sync/go; do sleep 0.1; done; echo allowed >&2", "false"]
    tests = "".join(f"Test-Command: {command}\nDepends: coreutils\nRestrictions: allow-stderr\n\n" for command in commands)
    source = amd.source_package(folder / "source", tests)
    run = amd.spawn("autopkgtest", "-B", f"--output-dir={folder}/out", source, "--", "podman+gpuslot", "--gpu=slot0", DEBIAN,
                    f"--volume={folder}:/sync", "--stop-timeout=0", user="ci1", stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    until(lambda: (folder / "up").exists() or run.poll(), seconds=240)
    pid = computing(amd)
    (folder / "go").touch()
    assert run.wait(timeout=240) == 16 and (folder / "out/summary").read_text().split()[:2] == ["command1", "PASS"]
    assert (folder / "out/log").read_text().count(f"process {pid} (sleep) of ci3 has trespassed") == 1
    assert len(trespasses(amd)) == 1 and amd.events("--event=fault") == []


def test_a_holders_own_work_and_its_neighbours_are_no_trespass(amd):
    amd.configure("defaults: {shares: 3}")
    job, neighbour = start(amd, "--gpu=slot0", "--fault-code=42"), amd.shell("gpuslot", "run", "--gpu=slot0", user="ci2")
    for line in ("setsid -f sh -c 'echo $$; exec sleep 600' | head -1", "(gpuslot run sh -c 'echo $$; exec sleep 600' 2>&1 &) | head -1"):
        amd.use(int(neighbour.type(line)[1][0]))
    amd.run("podman", "exec", "-d", amd.hold("slot0"), "sleep", "601", user="ci1")
    amd.use(until(lambda: processes_with("cmdline", b"sleep\x00601\x00"))[0])
    kill(computing(amd))
    assert amd.slot("slot0")["trespassers"] == []
    assert finish(job, 1)[0] == 1 and trespasses(amd) == []


def test_nor_are_the_orphans_of_a_process_with_acquire(amd):
    shell = amd.shell()
    assert shell.type('eval "$(gpuslot acquire --gpu=slot0 --pid=$$)"')[0] == 0
    for detach in ("env -i", "setsid"):
        orphan = int(shell.type(f"({detach} sh -c 'echo $$; exec sleep 600' 2>&1 &) | head -1")[1][0])
        amd.undo.append(lambda pid=orphan: is_running(pid) and kill(pid))
        amd.use(orphan)
    assert [amd.slot("slot0", user=user)["trespassers"] for user in ("root", "ci1", "ci2")] == [[]] * 3
    kill(shell.pid)
    until(lambda: amd.events("--event=released"))
    assert trespasses(amd) == []


def test_nor_is_what_the_holders_scheduler_runs_on_its_gpu(amd, folder):
    amd.write("/etc/slurm/gres.conf", amd.gpuslot("export", "slurm").stdout)
    in_job = ["env", "SLURM_JOB_ID=1", "SLURM_JOB_GPUS=0", "SLURM_SHARDS_ON_NODE=1"]
    shell = amd.shell(*in_job, "gpuslot", "run")
    [slot] = shell.type("echo $GPUSLOT_SLOT")[1]
    step = amd.spawn(*in_job, "SLURM_JOB_ID=2", "bash", "-c", "exec -a 'slurmstepd: [2.batch]' sh -c 'sleep 600 & echo $!; wait'", user="ci2")
    amd.use(int(step.stdout.readline()), slot)
    pid = computing(amd, slot)
    assert [each["pid"] for each in amd.slot(slot)["trespassers"]] == [pid]


def test_the_search_can_be_turned_off(amd):
    amd.configure("health: {foreign: false}")
    job = start(amd, "--gpu=slot0", "--fault-code=42")
    pid = computing(amd)
    amd.gpuslot("cancel", pid, code=1)
    assert amd.slot("slot0")["trespassers"] == [] and finish(job, 1)[0] == 1 and trespasses(amd) == []


def test_its_name_stays_text_and_its_arguments_stay_its_own(amd, folder):
    job = start(amd, "--gpu=slot0")
    program = folder / 'a"\x1b[2J\n\\b'
    program.symlink_to("/usr/bin/sleep")
    computing(amd, program=program)
    shown = [amd.gpuslot(*words, user="ci2").stdout for words in (["status"], ["status", "--json"], ["log"], ["log", "--json"])]
    shown += [amd.gpuslot("cancel", "slot0", code=2).stderr, finish(job, 1)[1]]
    assert all("[2J" in text and "\x1b" not in text and "\n\\b" not in text and " 777" not in text for text in shown)
    assert trespasses(amd)[0]["command"] == program.name


def test_a_damaged_sighting_is_passed_over(amd):
    job = start(amd, "--gpu=slot0", "--fault-code=42")
    holder = amd.slot("slot0")["holders"][0]
    (SIGHTINGS / f"{holder['uid']}-{holder['id']}.0").write_text("{")
    assert amd.gpuslot("verdict", f"--pid={holder['pid']}", user="ci1").returncode == 0
    computing(amd)
    amd.status()
    assert finish(job, 1)[0] == 42 and len(trespasses(amd)) == 1


def test_cancel_of_the_slot_ends_nobody_and_either_can_be_named(host):
    job = host.running_job("slot0")
    pid, bystander = computing(host), process(host)
    holder = host.slot("slot0")["holders"][0]["id"][:8]
    for user in ("root", "ci1"):
        said = host.gpuslot("cancel", "slot0", user=user, code=2).stderr
        assert f"of ci3: {'sudo ' * (user != 'root')}gpuslot cancel {pid}" in said and f"of ci1: gpuslot cancel {holder}" in said
    assert f"sudo gpuslot cancel {pid}" in host.gpuslot("cancel", pid, user="ci1", code=1).stderr
    host.gpuslot("cancel", bystander, code=1)
    assert is_running(pid) and is_running(bystander)
    assert host.gpuslot("cancel", pid).stdout == f"process {pid} (sleep) of ci3 no longer uses slot0\n"
    assert not is_running(pid) and job.poll() is None and host.states() == ["leased", "free"]
    assert [event["pid"] for event in host.events("--event=cancelled")] == [pid]
    own = computing(host, "slot1")
    assert f"gpuslot cancel {own}" in host.gpuslot("cancel", "slot1", code=1).stderr
    host.gpuslot("cancel", own, user="ci3")
    assert not is_running(own)


def test_one_that_has_stopped_using_the_gpu_cannot_be_cancelled(amd):
    amd.running_job("slot0")
    pid = computing(amd)
    assert amd.slot("slot0")["trespassers"]
    shutil.rmtree(f"/sys/class/kfd/kfd/proc/{pid}")
    amd.gpuslot("cancel", pid, code=1)
    assert is_running(pid) and amd.slot("slot0")["trespassers"] == []


@pytest.mark.parametrize("request_", ["any", "slot1"])
def test_acquire_takes_the_gpu_that_its_process_uses_past_those_who_wait_for_it(host, request_):
    parent = host.spawn("sh", "-c", "sleep 600 & echo $!; wait", user="ci1")
    host.use(int(parent.stdout.readline()), "slot1")
    host.waiting_job("slot1", user="ci2")
    assert slots_of(acquire(host, parent.pid, f"--gpu={request_}")) == slots_of(acquire(host, parent.pid)) == "slot1"
    assert host.states() == ["free", "leased"] and len(host.waiting()) == 1 and trespasses(host) == []


def test_acquire_refuses_another_gpu_and_one_that_another_holds(amd):
    holder = amd.running_job("slot0", user="ci2")
    pid = computing(amd, user="ci1")
    assert f"on slot0 ({PCI['slot0']}) already, which 'slot1' does not ask for" in acquire(amd, pid, "--gpu=slot1", code=69).stderr
    assert f"on slot0 ({PCI['slot0']}), which job" in acquire(amd, pid, code=69).stderr
    holder.communicate()
    assert slots_of(acquire(amd, pid, "--gpu=any-2")) == "slot0,slot1"


def test_acquire_leaves_out_the_gpu_of_a_job_that_its_process_has_started(amd):
    shell = amd.shell()
    shell.type("gpuslot run --gpu=slot0 sleep 600 >/dev/null & true")
    amd.use(until(lambda: amd.slot("slot0")["holders"])[0]["pid"])
    assert slots_of(acquire(amd, shell.pid)) == "slot1"


@pytest.mark.parametrize("precreate", [True, False], ids=["precreate", "no hook"])
def test_roots_container_that_names_the_job_is_that_jobs_work(world, precreate):
    world.precreate = precreate
    job = world.spawn("gpuslot", "run", "--gpu=slot1", "--fault-code=42", "sh", "-c", "echo $GPUSLOT_JOB $GPUSLOT_RENDER; read end; exit 1", user="ci1")
    name, node = job.stdout.readline().split()
    words = world.podman_run("-d", f"--annotation=gpuslot.job={name}", "--device=/dev/kfd", f"--device={node}", IMAGE, "sleep", "600", runtime="runc")
    container = world.run(*words).stdout.strip()
    use_kfd(int(world.run("podman", "inspect", "-f{{.State.Pid}}", container).stdout), queue_on="slot1")
    assert world.slot("slot1", user="ci1" if precreate else "root")["trespassers"] == []
    job.communicate("\n")
    assert job.returncode == 1 and world.events("--event=trespass") == []
