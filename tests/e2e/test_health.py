"""Faults, foreign use, probes and draining."""

import json
import os
import shutil
import struct
import subprocess
import threading
from pathlib import Path

import pytest
from cards import AGENT, card_file, described, use_kfd
from processes import is_running, kill, processes_with, until
from world import GATE, IMAGE, LEASES, devices, stranger


def configure_probe(world, script, **more):
    world.configure(json.dumps({"health": {"probe": ["sh", "-c", script], **more}}))


@pytest.mark.parametrize("damage,state,reason", [
    (lambda: shutil.rmtree(card_file("slot0", "").resolve()), "missing", "gone from the bus"),
    (lambda: card_file("slot0", "driver").unlink(), "missing", "no driver"),
    (lambda: card_file("slot0", "power/runtime_status").write_text("error\n"), "unhealthy", "power management"),
    (lambda: card_file("slot0", "config").write_bytes(b"\xff" * 64), "unhealthy", "off the bus"),
], ids=["gone", "unbound", "power", "bus"])
def test_a_faulty_card_is_passed_over_and_comes_back_by_itself(world, damage, state, reason):
    damage()
    assert world.states() == [state, "free"] and reason in world.slot("slot0")["reason"]
    assert world.agents("any") == [AGENT["slot1"]]
    assert reason in world.events("--event=leased")[0]["message"]
    for _ in range(2):
        assert reason in world.gpuslot("check", code=1).stdout
    waiter = world.waiting_job("slot0")
    world.change_hardware("two-radeon", setup=False)
    assert waiter.stdout.readline() == "slot0\n"
    world.gpuslot("check")
    assert [event["event"] for event in world.events("--event=fault,recovered")] == ["fault", "recovered"]


def test_a_sleeping_card_is_healthy_and_nothing_wakes_it(world, folder):
    card_file("slot0", "power/runtime_status").write_text("suspended\n")
    card_file("slot0", "config").write_bytes(b"\xff" * 64)
    card_file("slot1", "config").write_bytes(b"\xff" * 4 + bytes(60))  # a virtual function
    script = "gpuslot setup; gpuslot list; gpuslot snapshot; gpuslot check; gpuslot metrics; gpuslot run --gpu all true"
    world.run("strace", "-f", "-o", folder / "trace", "-e", "trace=open,openat", "sh", "-ec", script)
    trace = (folder / "trace").read_text()
    assert "0c:00.0/config" in trace
    assert not any(name in trace for name in ("09:00.0/config", "09:00.0/gpu_busy_percent", '"/dev/dri/renderD129', '"/dev/dri/card2'))


@pytest.mark.parametrize("use,what", [({"queue_on": "slot0"}, "a compute queue"), ({"vram": {"slot0": 4 << 30}}, "4 GiB")])
def test_foreign_use_is_passed_over_until_it_ends(world, use, what):
    process = stranger(world)
    entries = use_kfd(process.pid, **use)
    assert world.states(user="ci1") == ["foreign", "free"]
    assert world.slot("slot0")["reason"].startswith(f"process {process.pid} (cat) has {what}")
    assert world.agents("any") == [AGENT["slot1"]]
    waiter = world.waiting_job("slot0")
    shutil.rmtree(entries)
    assert waiter.stdout.readline() == "slot0\n"


def test_an_open_gpu_is_not_in_use_and_the_search_can_be_turned_off(world):
    use_kfd(stranger(world).pid)
    assert world.states() == ["free", "free"]
    use_kfd(stranger(world).pid, queue_on="slot1")
    world.configure("health: {foreign: false}")
    assert world.states() == ["free", "free"]


def test_a_holders_use_is_not_foreign_but_what_it_leaves_behind_is(world):
    job = world.spawn("gpuslot", "run", "--gpu=slot0", "sh", "-c", "setsid -f sh -c 'echo $$; exec sleep 600'; read end", user="ci1")
    leftover = int(job.stdout.readline())
    world.undo.append(lambda: is_running(leftover) and kill(leftover))
    use_kfd(leftover, queue_on="slot0")
    container = world.hold("slot1")
    world.run("podman", "exec", "-d", container, "sleep", "601", user="ci1")
    [executed] = until(lambda: processes_with("cmdline", b"sleep\x00601\x00"))
    use_kfd(executed, queue_on="slot1")
    assert world.states() == ["leased", "leased"]
    job.stdin.close()
    job.wait()
    world.waiting_job("slot0", user="ci2")
    until(lambda: world.states() == ["foreign", "leased"], "the leftover's ten seconds to pass")


@pytest.mark.parametrize("reaped", [False, True], ids=["zombie", "gone"])
def test_what_the_driver_still_lists_of_an_ended_process_is_not_foreign_use(world, reaped):
    process = stranger(world)
    use_kfd(process.pid, queue_on="slot0", vram={"slot0": 4 << 30})
    assert world.states() == ["foreign", "free"]
    kill(process.pid)
    if reaped:
        process.wait()
    assert world.states(user="ci1") == ["free", "free"]
    world.gpuslot("run", "--gpu=slot0", "--wait=0", "true", user="ci1")


def test_foreign_use_counts_from_a_pid_namespace_that_cannot_see_it(world):
    use_kfd(stranger(world).pid, queue_on="slot0")
    world.run("unshare", "--fork", "--pid", "--mount-proc", "gpuslot", "run", "--gpu=slot0", "--wait=0", "true", code=75)


def use_drm(world, folder, nodes, kib):
    """With no driver, no process can have a node open, so its two folders in /proc are stood in for."""
    pid = stranger(world).pid
    for name in ("fd", "fdinfo"):
        (folder / f"{pid}/{name}").mkdir(parents=True)
        (folder / f"{pid}/{name}").chmod(0o500)
    for number, node in enumerate(nodes, 3):
        (folder / f"{pid}/fd/{number}").symlink_to(f"/dev/dri/{node}")
        (folder / f"{pid}/fdinfo/{number}").write_text(f"pos:\t0\ndrm-driver:\tamdgpu\ndrm-memory-vram:\t{kib} KiB\n")
    for name in ("fd", "fdinfo"):
        subprocess.run(["mount", "--bind", folder / f"{pid}/{name}", f"/proc/{pid}/{name}"], check=True)
    return pid


def test_graphics_use_is_foreign_but_a_display_server_is_not(world, folder):
    card_file("slot0", "mem_info_vram_used").write_text(str(3 << 30))
    use_drm(world, folder, ["renderD129", "card2"], 600 << 10)
    use_drm(world, folder, ["renderD129"], 30 << 10)
    assert world.states() == ["free", "free"]
    game = use_drm(world, folder, ["renderD129"], 2 << 20)
    assert world.slot("slot0")["reason"] == f"process {game} (cat) has 2 GiB of its memory"
    world.gpuslot("check")
    assert world.states(user="ci1") == ["foreign", "free"]
    kill(game)
    assert world.states(user="ci1") == ["free", "free"]


def test_only_a_rise_above_a_cards_idle_memory_makes_a_pick_read_proc(world, folder):
    def reads_proc(user):
        before = len((folder / "trace").read_text())
        slot = world.gpuslot("run", "printenv", "GPUSLOT_SLOT", user=user).stdout.strip()
        return '"/proc", ' in (folder / "trace").read_text()[before:], slot

    world.trace_service(folder / "trace", "-e", "trace=openat")
    memory = card_file("slot0", "mem_info_vram_used")
    memory.write_text(str(637 << 20))
    world.gpuslot("setup")
    assert reads_proc("ci1") == reads_proc("root") == (False, "slot0")
    game = use_drm(world, folder, ["renderD129"], 300 << 10)
    memory.write_text(str(937 << 20))
    assert reads_proc("root") == reads_proc("root") == (True, "slot1")
    kill(game)
    os.waitpid(game, 0)
    assert [reads_proc("root"), reads_proc("ci1")] == [(True, "slot0"), (False, "slot0")]
    memory.write_text(str(17 << 20))
    world.gpuslot("check")
    memory.write_text(str(400 << 20))
    assert reads_proc("ci1") == (True, "slot0")


@pytest.mark.parametrize("isolation", ["fenced", "cooperative"])
def test_other_cards_are_handed_out_when_one_has_gone_and_setup_has_not_run(world, isolation):
    world.configure(f"isolation: {isolation}")
    bmc, _, without_uuid = described("two-radeon")["gpus"]
    world.change_hardware({"gpus": [bmc, without_uuid]}, setup=False)
    for user in ("ci1", "root"):
        assert world.agents("any", user=user) == world.agents("slot0", user=user) == [AGENT["slot0"]]
    # It was ROCm's second GPU, and is now its first.
    assert world.gpuslot("run", "printenv", "ROCR_VISIBLE_DEVICES").stdout == "0\n"
    if isolation == "fenced":
        world.precreate = False
        assert world.agents("any", user="root") == [AGENT["slot0"]]


def test_a_probe_runs_under_a_lease_with_its_slots_variables(world, folder):
    built = f"{os.environ['GPUSLOT_BUILD']}/tests/lab"
    configure_probe(world, f"LD_PRELOAD={built}/libkfd-standin.so {built}/rocm-agents >{folder}/agents; gpuslot status >{folder}/status")
    assert world.gpuslot("check", "slot1").stdout == "slot1: ok\n"
    assert (folder / "agents").read_text().strip() == AGENT["slot1"]
    assert (folder / "status").read_text().splitlines()[2].split()[:3] == ["slot1", "leased", "probe"]
    assert world.states() == ["free", "free"]
    assert "only root" in world.gpuslot("check", user="ci1", code=1).stderr


@pytest.mark.parametrize("cure", [["check"], ["online", "slot0"]], ids=" ".join)
def test_a_failed_probe_marks_the_slot_across_reboots(world, folder, cure):
    configure_probe(world, f"test $GPUSLOT_SLOT = slot1 -o -e {folder}/well || {{ echo ring timeout >&2; exit 3; }}")
    world.gpuslot("check", code=1)
    world.reboot()
    assert world.states() == ["unhealthy", "free"]
    assert world.slot("slot0")["reason"] == "the probe failed with exit status 3\nring timeout"
    waiter = world.waiting_job("slot0")
    (folder / "well").touch()
    world.gpuslot(*cure)
    assert waiter.stdout.readline() == "slot0\n"


def test_a_probe_does_not_wait_behind_the_jobs_that_wait_for_it(world):
    configure_probe(world, "true")
    holder = world.running_job("slot0")
    world.gpuslot("offline", "slot0")
    for _ in range(2):
        world.waiting_job("slot0")
    check = world.spawn("gpuslot", "check", "slot0")
    until(lambda: len(world.waiting()) == 3)
    holder.communicate()
    assert check.communicate(timeout=60)[0] == "slot0: ok\n"


def test_a_probe_that_hangs_or_floods_is_killed_with_its_children(world, folder):
    configure_probe(world, f"sleep 600 & echo $! >{folder}/child; yes", timeout="200ms")
    assert "timed out after 200ms" in world.gpuslot("check", "slot0", code=1).stdout
    assert len(world.slot("slot0")["reason"]) < 1100
    until(lambda: not Path(f"/proc/{(folder / 'child').read_text().strip()}").exists())


def test_a_probes_cgroup_is_removed_even_if_the_check_was_killed(world, folder):
    def cgroups():
        return set(Path("/sys/fs/cgroup").glob("**/gpuslot-scratch-*"))

    configure_probe(world, f"test -e {folder}/began || {{ touch {folder}/began; exec sleep 600; }}; for i in $(seq 20); do sleep 600 & done")
    before = cgroups()
    world.run("sh", "-c", f"gpuslot check slot0 & until test -e {folder}/began; do sleep 0.05; done; kill -9 $!; wait; "
              "until gpuslot run --gpu slot0 true; do :; done; gpuslot check slot0")
    assert cgroups() <= before


def test_a_probe_that_cannot_be_killed_is_left_behind(world, folder):
    # Once a FUSE server has read a request, not even SIGKILL ends the wait for its answer.
    fuse = os.open("/dev/fuse", os.O_RDWR)
    subprocess.run(["mount", "-i", "-t", "fuse", "-o", f"fd={fuse},rootmode=40000,user_id=0,group_id=0", "stuck", folder],
                   pass_fds=[fuse], check=True)
    world.undo.append(lambda: subprocess.run(["umount", "-l", "--no-canonicalize", folder], check=True))
    unique = struct.unpack_from("<Q", os.read(fuse, 1 << 20), 8)[0]
    os.write(fuse, struct.pack("<IiQII56x", 80, 0, unique, 7, 31))
    reader = threading.Thread(target=os.read, args=(fuse, 1 << 20))
    reader.start()
    try:
        configure_probe(world, f"test $GPUSLOT_SLOT = slot1 || exec cat {folder}/x", timeout="300ms")
        assert "cannot be killed" in world.gpuslot("check", code=1).stdout
        assert world.states() == ["unhealthy", "free"]
        assert "slot0: not probed" in world.gpuslot("check", code=1).stdout
        assert len(world.slot("slot0")["holders"]) == 1
    finally:
        os.close(fuse)
    until(lambda: not world.slot("slot0")["holders"])


def test_the_timers_check_skips_busy_slots_and_gives_way_to_a_job(world):
    configure_probe(world, "sleep 600", timeout="10m", give_way="100ms")
    world.running_job("slot0")
    check = world.spawn("gpuslot", "check")
    until(lambda: world.states() == ["leased", "leased"])
    assert world.running_job("any").slots == "slot1"
    output, _ = check.communicate(timeout=60)
    assert check.returncode == 0 and "slot0: not probed" in output and "gave way to a job" in output
    world.gpuslot("check", "slot0", "--wait=0", code=75)


def test_offline_lets_a_job_finish_and_sends_new_ones_elsewhere(world):
    words = world.podman_run("--rm", *devices("any"), IMAGE, "rocm-agents")
    job = world.spawn("gpuslot", "run", "--gpu=slot0", "sh", "-c", 'echo; read go; exec "$@"', "-", *words, user="ci1")
    job.stdout.readline()
    assert "still holds it" in world.gpuslot("offline", "slot0", "--reason", "fan").stdout
    slot = world.slot("slot0")
    assert (slot["state"], slot["reason"], len(slot["holders"])) == ("offline", "fan", 1)
    assert job.communicate("\n")[0].strip() == AGENT["slot0"]
    assert world.agents("any") == [AGENT["slot1"]]
    assert "is offline: fan" in world.gpuslot("run", "--gpu=slot0", "--wait=0", "true", code=75).stderr
    assert "only root" in world.gpuslot("online", "slot0", user="ci1", code=1).stderr
    world.gpuslot("offline", "slot9", code=69)


def test_a_mark_follows_its_card_through_reboot_and_renumbering(world):
    world.gpuslot("offline", "0c:00.0")
    _, second, first = described("two-radeon")["gpus"]
    moved = [first | {"render": 128, "card": 0}, second | {"pci": "0000:05:00.0", "render": 129, "card": 1}]
    world.change_hardware({"gpus": moved}, setup=False)
    world.reboot()
    assert world.states() == ["free", "offline"]
    world.configure("slots: {moved: 05:00.0, stayed: 09:00.0}")
    assert world.states() == ["offline", "free"]
    world.gpuslot("online", "moved")
    world.reboot()
    assert world.states() == ["free", "free"]


def test_a_drained_card_stays_offline_when_it_is_split(world):
    card = described("partitioned")["gpus"][0]
    world.fresh({"gpus": [card | {"partitions": 1}]})
    world.gpuslot("offline", "slot0")
    world.change_hardware({"gpus": [card | {"partitions": 3}]})
    assert world.states() == ["offline"] * 3
    world.gpuslot("online", "slot1")
    assert world.states() == ["offline", "free", "offline"]


def test_a_full_disk_loses_no_lease_or_mark_and_blocks_no_start(world):
    world.mount("-t", "tmpfs", "-o", "size=1m", "small", "/var/lib/gpuslot")
    world.gpuslot("setup")

    def fill():
        subprocess.run("cat /dev/zero >>/var/lib/gpuslot/filler", shell=True, capture_output=True)

    for slot in ("slot1", "slot0"):
        fill()
        world.gpuslot("offline", slot, "--reason=full")
    world.gpuslot("online", "slot0")
    fill()
    world.reboot()
    world.hold("any")
    next(LEASES.iterdir()).unlink()
    world.gpuslot("setup")
    assert world.states() == ["leased", "offline"]


def test_wait_blocks_until_a_gpu_is_free_and_healthy_and_takes_nothing(world):
    job = world.running_job("slot0")
    world.gpuslot("offline", "all")
    world.gpuslot("wait", "--wait=50ms", code=75)
    gate = world.spawn("gpuslot", "wait", "--gpu=slot0", user="ci2")
    world.gpuslot("online", "slot0")
    world.gpuslot("wait", "--gpu=slot0", "--wait=200ms", code=75)
    assert gate.poll() is None and world.waiting() == []
    job.communicate()
    assert gate.wait(timeout=60) == 0
    assert world.states() == ["free", "offline"]


def start_workers(world, folder, jobs):
    """Three workers of one user, as debci's are. A job fails unless it has a live GPU to itself."""
    for name in ("queue", "taken", "passed"):
        (folder / name).mkdir(mode=0o777)
        (folder / name).chmod(0o777)
    for job in range(jobs):
        (folder / f"queue/{job}").touch()
    test = 'gpu=$(rocm-agents | cut -c1-2); test ! -e /ci/dead-$gpu; mkdir /ci/busy-$gpu; rmdir /ci/busy-$gpu; echo $gpu'
    run = world.podman_run("--rm", f"--volume={folder}:/ci", *devices("any"), IMAGE, "sh", "-ec", test)
    loop = f"""cd {folder}
        while {GATE} --arch amd64 unknown; do
          job=$(ls queue | head -1); test -n "$job" || exit 0
          if mv queue/$job taken/ 2>/dev/null; then gpu=$("$@") && echo $gpu >passed/$job; fi
        done; exit 1"""
    return [world.spawn("sh", "-c", loop, "-", *run, user="ci1") for _ in range(3)]


def set_dead(folder, slot, dead):
    card_file(slot, "power/runtime_status").write_text("error\n" if dead else "active\n")
    marker = folder / f"dead-{AGENT[slot][:2]}"
    marker.touch() if dead else marker.unlink()


def results(workers, folder):
    assert [worker.wait(timeout=240) for worker in workers] == [0, 0, 0]
    return [path.read_text().strip() for path in (folder / "passed").iterdir()]


def test_with_one_gpu_dead_all_twenty_jobs_pass_on_the_other(world, folder):
    set_dead(folder, "slot0", True)
    assert results(start_workers(world, folder, 20), folder) == ["0c"] * 20


def test_with_both_dead_no_job_is_taken_until_one_returns(world, folder):
    for slot in AGENT:
        set_dead(folder, slot, True)
    workers = start_workers(world, folder, 20)
    until(lambda: len(world.waiting()) == 3)
    assert os.listdir(folder / "taken") == []
    set_dead(folder, "slot0", False)
    assert results(workers, folder) == ["09"] * 20


def test_the_gate_gives_up_a_gpu_that_has_died_since_the_last_job(world):
    worker = world.spawn("sh", "-c", f"while read job; do {GATE} 2>&1 | tail -1; done", user="ci1")
    for slot in ("slot0", "slot1"):
        print(file=worker.stdin, flush=True)
        assert f"has {slot} " in worker.stdout.readline()
        card_file(slot, "config").write_bytes(b"\xff" * 64)
