"""What counts as work for an idle limit, and as foreign use."""

import json
import re
import shutil
import struct
import time
from pathlib import Path

import pytest
from cards import KFD_ID, card_file, card_state, install_nvml, overwrite, use_kfd
from processes import until
from verdicts import finish, lab_state, start
from world import IMAGE, devices, served, stranger

LIMIT = "--idle-limit=2s"
# No driver is behind the nodes, so the open fails after the fence has seen it.
OPEN_GPU = '(: <>"$GPUSLOT_RENDER") 2>/dev/null'


def loop(world, slot, body, *flags):
    return world.spawn("gpuslot", "run", f"--gpu={slot}", LIMIT, *flags, "sh", "-c", f"echo; while sleep 0.5; do {body}; done", user="ci1")


def work_until_idle_job_is_ended(world, slot, work):
    """Does this work again and again, for twice as long as it takes a job that does nothing on that slot to be ended."""
    for _ in range(2):
        idle = world.running_job(slot, flags=[LIMIT])
        until(lambda: work() or idle.poll() is not None)
        assert idle.returncode == 124


def test_processes_that_come_and_go_between_two_looks_count(world):
    world.fresh("eight-instinct")
    world.open_nodes_to_all()
    Path("/sys/class/kfd/kfd/proc").chmod(0o777)
    working = [loop(world, "slot0", OPEN_GPU), loop(world, "slot1", "python3 -c 0", "--no-fence")]
    working.append(world.spawn("gpuslot", "run", "--gpu=slot2", LIMIT, *world.podman_run("--rm", *devices("any"), IMAGE, "sh", "-c", f"echo; while sleep 0.5; do {OPEN_GPU}; done"), user="ci1"))
    for job in working:
        served(job)
    assert loop(world, "slot3", "python3 -c 0").wait() == 124  # its fence shows that none of its processes has had the GPU
    working.append(loop(world, "slot4", "mkdir /sys/class/kfd/kfd/proc/$$; rmdir /sys/class/kfd/kfd/proc/$$"))
    work_until_idle_job_is_ended(world, "slot5", lambda: None)
    assert [job.poll() for job in working] == [None] * 4


def mi300_metrics(activity):
    """Version 1.5, whose energy counter always rises."""
    return struct.pack("<HBB84xQ24xI236x", 360, 1, 5, time.monotonic_ns(), activity)


def test_an_instinct_is_idle_unless_its_activity_or_a_processs_copies_rise(world):
    world.fresh("eight-instinct")
    metrics = [Path("/sys/bus/pci/devices", world.slots()[f"slot{number}"]["gpus"][0]["pci"], "gpu_metrics") for number in range(3)]
    node = next(path for path in Path("/sys/class/kfd/kfd/topology/nodes").iterdir()
                if f"drm_render_minor {world.slots()['slot1']['gpus'][0]['render'][-3:]}\n" in (path / "properties").read_text())
    jobs = [world.running_job(slot, flags=[LIMIT]) for slot in ("slot0", "slot1")]
    copies = Path(f"/sys/class/kfd/kfd/proc/{jobs[1].pid}/sdma_{(node / 'gpu_id').read_text().strip()}")
    copies.parent.mkdir()

    def work():
        for path, activity in zip(metrics, (int(time.monotonic() * 1e4) % 2**31, 7, 7)):
            overwrite(path, mi300_metrics(activity))
        overwrite(copies, time.monotonic_ns() // 1000)

    work_until_idle_job_is_ended(world, "slot2", work)
    assert [job.poll() for job in jobs] == [None, None]


@pytest.mark.parametrize("kind", [2, 8], ids=["copies", "jpeg"])
def test_nvmls_other_kinds_of_sample_count(mixed, kind):
    install_nvml(mixed)
    for node in ("nvidia0", "nvidia1"):
        lab_state(mixed, f"busy-{node}", "0")
    worked = lab_state(mixed, "worked-nvidia1", str(kind))
    job = mixed.running_job("0000:17:00.0", flags=[LIMIT])
    work_until_idle_job_is_ended(mixed, "0000:65:00.0", worked.touch)
    assert job.poll() is None


def test_a_card_is_asked_once_a_second_however_many_hold_it(world, folder):
    world.configure("defaults: {shares: 6}")
    overwrite(card_file("slot0", "gpu_busy_percent"), 90)
    world.trace_service(folder / "trace", "-ttt", "-e", "trace=openat", "-P", card_file("slot0", "gpu_busy_percent").resolve())
    for _ in range(6):
        use_kfd(int(served(world.spawn("gpuslot", "run", "--gpu=slot0", "--idle-limit=1s", "sh", "-c", "echo $$; exec cat", user="ci1"))), queue_on="slot0")
    looks = lambda: [float(each) for each in re.findall(r" (\d+\.\d+) openat", (folder / "trace").read_text())]
    until(lambda: len(looks()) >= 5)
    times = looks()
    assert times[-1] - times[0] > len(times) - 2


def test_status_and_report_go_by_what_the_limit_sees(world):
    working = world.spawn("gpuslot", "run", "--gpu=slot0", "--idle-limit=20s", "sh", "-c", "echo $$; while sleep 0.1; do :; done", user="ci1")
    use_kfd(int(served(working)), queue_on="slot0")  # its card shows 3% at every look
    world.running_job("slot1", flags=["--idle-limit=20s"], user="ci2")
    holders = lambda: [slot["holders"][0] for slot in world.status(user="outsider")["slots"]]
    until(lambda: (holders()[1]["idle_seconds"] or 0) > 3 and holders()[0]["idle"] is not None)
    assert [holder["idle"] for holder in holders()] == [False, True]
    assert ["idle" in row for row in world.gpuslot("status").stdout.splitlines()[1:3]] == [False, True]
    rows = json.loads(world.gpuslot("report", "--json").stdout)["rows"]
    assert {row["user"]: row["idle_gpu_seconds"] > 0 for row in rows} == {"ci1": False, "ci2": True}


def test_a_container_with_a_short_wait_displaces_a_holder_that_is_past_its_limit(world):
    world.configure("wait: 20s\ndefaults: {idle_limit: 2s}")
    holder = world.running_job("all")
    assert "or later when someone waits" in holder.stderr.readline()
    world.container("any", "true", user="ci2")
    assert holder.wait() == 124 and "warning" not in holder.stderr.read()


def test_the_queues_of_a_secondary_context_are_use(world):
    entries = use_kfd(stranger(world).pid)
    assert world.states() == ["free", "free"]
    world.write(entries / "context_1/queues/0/gpuid", str(KFD_ID["slot1"]))
    assert world.states() == ["free", "foreign"]


def test_a_hosts_mps_server_is_no_use_but_its_clients_and_a_users_own_server_are(mixed, folder):
    listed = install_nvml(mixed)
    mixed.gpuslot("check")
    control = shutil.copy("/bin/dash", folder / "nvidia-cuda-mps-control")
    program = shutil.copy("/bin/cat", folder / "nvidia-cuda-mps-server")
    daemon = mixed.spawn(control, "-c", f"sh -c 'echo $$; exec setpriv --reuid=outsider {program}'; true")
    server, own = int(served(daemon)), mixed.spawn(program, user="outsider").pid
    until(lambda: all(Path(f"/proc/{pid}/comm").read_text() == "nvidia-cuda-mps\n" for pid in (server, own)))
    job = start(mixed, "--gpu=slot3", "--fault-code=42")
    on_both = "".join(f"0000:{bus}:00.0 compute {server} {30 << 20}\n" for bus in (17, 65))
    listed.write_text(on_both)
    assert finish(job, 1) == (1, "") and mixed.states(user="ci1")[3:5] == ["free", "free"]
    mixed.gpuslot("run", "--gpu=nvidia-2", "--wait=0", "true", user="ci1")
    client = stranger(mixed).pid
    listed.write_text(f"{on_both}0000:17:00.0 mps {client} 1\n0000:65:00.0 compute {own} 1\n")
    assert [slot["foreign_pids"] for slot in mixed.status()["slots"][3:5]] == [[client], [own]]


@pytest.mark.parametrize("by", ["cgroup", "program"])
def test_foreign_except_names_other_daemons(world, folder, by):
    program = shutil.copy("/bin/cat", folder / "remote-desktop-daemon")
    daemon = world.spawn(program, user="outsider")
    until(lambda: Path(f"/proc/{daemon.pid}/comm").read_text().startswith("remote"))
    use_kfd(daemon.pid, queue_on="slot0")
    use_kfd(world.spawn("cat", user="ci3").pid, queue_on="slot1")
    assert world.states() == ["foreign"] * 2
    world.configure(json.dumps({"health": {"foreign_except": ["/sys/fs/cgroup/outsider" if by == "cgroup" else str(program), "no.slice/such.service"]}}))
    assert world.states() == world.states(user="ci1") == ["free", "foreign"]
    assert finish(start(world, "--fault-code=42", "--wait=0"), 1) == (1, "")
    assert re.findall("foreign_except names '(.*?)'", world.gpuslot("doctor", code=None).stdout) == ["no.slice/such.service"]


def test_a_member_cannot_name_a_cgroup_so_that_it_passes_for_an_excepted_one(world):
    world.configure("health: {foreign_except: [outsider]}")
    disguise = 'cgroup=/sys/fs/cgroup/ci3/0::/outsider; mkdir -p $cgroup; echo 0 >$cgroup/cgroup.procs; exec cat'
    member = world.spawn("sh", "-ec", disguise, user="ci3")
    until(lambda: Path(f"/proc/{member.pid}/comm").read_text() == "cat\n")
    use_kfd(member.pid, queue_on="slot0")
    use_kfd(stranger(world).pid, queue_on="slot1")
    assert world.states() == ["foreign", "free"]


def test_nvml_has_time_for_each_cold_card_and_doctor_names_persistence_mode(mixed):
    install_nvml(mixed).write_text(f"0000:65:00.0 compute {stranger(mixed).pid} 1\n")
    lab_state(mixed, "cold-nvidia1", "0")
    assert "persistence mode is off on 0000:17:00.0, so" in mixed.gpuslot("doctor", code=None).stdout
    for node in ("nvidia0", "nvidia1"):
        lab_state(mixed, f"cold-{node}", "6")
    assert mixed.gpuslot("run", "--gpu=slot4", "--wait=0", "true", user="ci1", code=75).stderr.count("is foreign") == 1


def test_a_fence_leaves_the_capability_for_profiling(world, folder):
    install_nvml(world)
    world.fresh("nvidia")
    script = 'for node in /dev/nvidia-caps/*; do (: <$node) 2>&1 | grep -q "not permitted" || basename $node; done'
    own = {Path(node).name for node in world.slots()["slot2"]["gpus"][0]["nodes"] if "caps" in node}
    for slot, expected in (("slot0", set()), ("slot2", own)):
        assert set(world.gpuslot("run", f"--gpu={slot}", "sh", "-c", script, user="ci1").stdout.split()) == expected | {"nvidia-cap4324"}
    assert len(own) == 2 and len(list(Path("/dev/nvidia-caps").iterdir())) > 3


def test_a_members_check_gives_each_slot_its_own_result(world):
    card_state("slot0", "dead").touch()
    result = world.gpuslot("check", "all", user="ci1", code=1)
    assert "slot1: ok" in result.stdout.splitlines() and "slot0: ok" not in result.stdout
