"""Holders that share a card by memory: --vram."""

import json
import re
import shlex

import pytest
from cards import KFD_ID, card_file, card_state, install_nvidia_spec, install_nvml, overwrite, use_kfd
from processes import until
from verdicts import fail, finish, start
from world import IMAGE, devices, served

GIB = 1 << 30


def test_small_jobs_are_packed_and_a_whole_card_stays_free(world):
    small = [world.running_job(user=user, flags=["--vram=2G"]) for user in ("ci1", "ci2", "ci3")]
    assert [job.slots for job in small] == ["slot0"] * 3
    assert "has been held by job" in world.gpuslot("run", "--gpu=slot0", "--wait=0", "true", code=75).stderr
    whole = world.running_job()
    fourth = world.waiting_job(flags=["--vram=2G"])
    assert whole.slots == "slot1" and world.waiting()[0]["reason"] == "no room for 2 GiB", "the card has 8176 MiB, and its driver 285 of them"
    world.restart_service()
    small[0].communicate()
    assert served(fourth) == "slot0"
    assert [holder["vram_bytes"] for holder in world.slot("slot0")["holders"]] == [2 * GIB] * 3


def test_a_waiter_for_a_whole_card_is_not_starved(world):
    small = world.running_job("slot0", flags=["--vram=1G"])
    whole = world.waiting_job("slot0", user="ci2")
    assert "is reserved for job" in world.gpuslot("run", "--gpu=slot0", "--vram=1G", "--wait=0", "true", code=75).stderr
    small.communicate()
    assert served(whole) == "slot0"


def test_the_holder_and_all_that_is_inside_it_get_the_size(world):
    container = shlex.join(world.podman_run("--rm", *devices("any"), IMAGE, "sh", "-c", "echo $GPUSLOT_VRAM"))
    script = f"printenv GPUSLOT_VRAM; gpuslot run printenv GPUSLOT_VRAM; gpuslot run --vram 1G printenv GPUSLOT_VRAM; {container}"
    assert world.gpuslot("run", "--vram=3G", "sh", "-ec", script, user="ci1").stdout.split() == [str(size * GIB) for size in (3, 3, 1, 3)]
    assert "whose share is 3 GiB" in world.gpuslot("run", "--vram=3G", "gpuslot", "run", "--vram=4G", "true", code=69).stderr
    assert world.run("sh", "-ec", 'eval "$(gpuslot acquire --vram 512M --pid $$)"; echo $GPUSLOT_VRAM', user="ci1").stdout == f"{GIB // 2}\n"
    world.run("env", "GPUSLOT_VRAM=1", "gpuslot", "run", "printenv", "GPUSLOT_VRAM", code=1)


@pytest.mark.parametrize("words,code,cause", [
    (["--vram=16G"], 69, "no GPU has more than 16083 MiB free"), (["--vram=99G"], 69, "known to have 99 GiB"), (["--vram=8"], 2, "such as 16G"),
    (["--vram=1G", "--gpus=2"], 2, "a share of one GPU"), (["--vram=1G", "--exclusive"], 2, "excludes")])
def test_what_cannot_be_a_share_is_refused(world, words, code, cause):
    assert cause in world.gpuslot("run", *words, "true", code=code).stderr


def test_one_that_leaves_too_little_is_ended_and_its_neighbours_failure_is_the_hosts(world):
    greedy, neighbour = start(world, "--vram=2G"), start(world, "--vram=4G", "--fault-code=42", user="ci2")
    memory = use_kfd(world.slot("slot0")["holders"][0]["pid"], vram={"slot0": 3 * GIB}) / f"vram_{KFD_ID['slot0']}"
    assert "warning: the job uses 3072 MiB of the memory of slot0, and its share is 2 GiB" in greedy.stderr.readline()
    assert world.slot("slot0")["holders"][0]["vram_used_bytes"] == 3 * GIB and "3.0/2 GiB" in world.gpuslot("status").stdout
    assert fail(world, "--vram=512M")[0] == 1
    overwrite(memory, 6 * GIB)
    assert greedy.wait(30) == 124 and "left too little for another's share" in greedy.stderr.read()
    code, said = finish(neighbour, 1)
    assert code == 42 and "used 6144 MiB" in said


def test_a_neighbour_that_fails_before_the_excess_is_seen_is_excused_too(world):
    start(world, "--vram=2G")
    neighbour = start(world, "--vram=4G", "--fault-code=42", user="ci2")
    use_kfd(world.slot("slot0")["holders"][0]["pid"], vram={"slot0": 7 * GIB})
    assert finish(neighbour, 1)[0] == 42 and "a neighbour left too little" in world.events("--event=released", "--user=ci2")[0]["message"]


def test_a_failure_closes_a_shared_card_only_if_the_probe_fails_too(world):
    stays = world.running_job("slot0", flags=["--vram=2G"])
    assert fail(world, "--gpu=slot0", "--vram=2G") == (1, "")
    world.gpuslot("run", "--gpu=slot0", "--vram=2G", "--wait=0", "true")
    card_state("slot0", "dead").touch()
    fail(world, "--gpu=slot0", "--vram=2G")
    world.gpuslot("run", "--gpu=slot0", "--vram=2G", "--wait=0", "true", code=75)
    assert world.states()[0] == "leased", "what fails beside others proves nothing"
    stays.communicate()
    until(lambda: world.states()[0] == "unhealthy")


def test_each_sharer_is_idle_or_busy_by_itself(world):
    card_file("slot0", "gpu_busy_percent").write_text("90\n")
    busy = world.running_job("slot0", flags=["--vram=1G"])
    use_kfd(world.slot("slot0")["holders"][0]["pid"], queue_on="slot0")
    assert world.running_job("slot0", flags=["--vram=1G", "--idle-limit=2s"]).wait(30) == 124 and busy.poll() is None


def test_nvidias_are_read_through_nvml_and_without_it_a_job_takes_the_whole_card(world, folder):
    world.fresh("nvidia")
    processes = install_nvml(world)
    install_nvidia_spec(world, folder)
    jobs = [start(world, "--gpu=slot0", "--vram=1G") for _ in range(2)]
    overwrite(processes, f"0000:17:00.0 compute {world.slot('slot0')['holders'][1]['pid']} {2 * GIB}")
    assert "the job uses 2048 MiB" in jobs[1].stderr.readline()
    world.write("/run/lab/host/lab/nvidia-errors", "nvmlInit_v2 9")
    alone = start(world, "--gpu=slot1", "--vram=1G")
    assert "the job has all of slot1, as the memory that each process has there cannot be read" in alone.stderr.readline()
    world.gpuslot("run", "--gpu=slot1", "--vram=1G", "--wait=0", "true", code=75)


def test_one_slot_is_adjusted_and_the_others_stay(world):
    world.fresh("eight-instinct")
    world.configure("defaults: {time_limit: 1h}\nslots: {slot7: {shares: 4}, slot0: {vram_shares: 1}}")
    assert [slot["shares"] for slot in world.slots().values()] == [1] * 7 + [4]
    assert world.status()["rules"] == ["time limit 1h0m", "4 holders on slot7"]
    assert [world.running_job(flags=["--vram=1G"]).slots for _ in range(2)] == ["slot1"] * 2
    for slots, cause in (({"slot9": {"shares": 2}}, "is no slot of this host"), ({"big": {"shares": 2}}, "has no 'gpus'"),
                         ({"slot0": {"shares": 2}, "own": "11:00.0"}, "give them to every slot, or to none")):
        assert re.search(f"line 1: .*{cause}", world.configure(json.dumps({"slots": slots}), code=1).stderr)
