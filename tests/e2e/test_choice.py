"""Asking for the right GPU: integrated ones, pools and memory."""

import json
import os

import pytest
from cards import described
from world import variables

INTEGRATED, BIG, SMALL = "01:00.0 gfx1035", "03:00.0 gfx1030", "07:00.0 gfx1032"


@pytest.fixture
def desktop(either):
    """slot0 is integrated, slot1 has 16 GiB and slot2 has 8."""
    either.fresh("desktop")
    return either


def slots(world, *words, **options):
    result = world.gpuslot("run", "--wait=0", *words, "printenv", "GPUSLOT_SLOT", **options)
    return result.stdout.strip() or result.stderr


def test_any_passes_over_the_processors_graphics_even_when_the_cards_are_busy(desktop):
    assert desktop.agents("any") == desktop.agents("amd") == [BIG]
    assert desktop.agents("integrated") == desktop.agents("slot0") == desktop.agents("gfx1035") == [INTEGRATED]
    assert desktop.agents("all") == [INTEGRATED, BIG, SMALL]
    desktop.running_job("any-2")
    assert "has been held" in slots(desktop, code=75)
    assert "there are 2 slots of any" in slots(desktop, "--gpu=any-3", code=69)


def test_a_card_that_is_missing_does_not_make_any_mean_the_integrated_gpu(world):
    world.fresh("desktop")
    world.change_hardware({"gpus": described("desktop")["gpus"][2:]})
    assert "is missing" in slots(world, code=75)
    world.configure("exclude: [03:00.0, 07:00.0]")
    assert slots(world) == "slot0"


def test_any_inside_a_job_is_the_jobs_gpu_whatever_it_is(desktop):
    desktop.configure("pools: {any: {slots: slot2}}")
    for user, runtime in (("ci1", "crun"), ("root", "runc")):
        words = desktop.podman_run("--rm", "--device=vendor.com/gpu=any", "localhost/probe", "rocm-agents", runtime=runtime)
        assert desktop.gpuslot("run", "--gpu=integrated", "--", *words, user=user).stdout.strip() == INTEGRATED


def test_a_slot_may_still_be_called_integrated(world):
    world.configure('slots: {integrated: ["0c:00.0"]}')
    assert world.container("integrated", "echo $GPUSLOT_PCI").stdout.strip() == "0000:0c:00.0"


def test_list_shows_kind_memory_and_the_models_name(world):
    world.fresh("desktop")
    gpus = [slot["gpus"][0] for slot in world.slots().values()]
    assert [(gpu["integrated"], gpu["vram"] >> 20, gpu["pci_id"]) for gpu in gpus] == [
        (True, 512, "1002:1681"), (False, 16368, "1002:73bf"), (False, 8176, "1002:73ff")]
    assert gpus[1]["model"].startswith("Navi 21 [Radeon RX 6800")
    rows = world.gpuslot("list").stdout.splitlines()
    assert "integrated  0.5G" in rows[1] and "Navi 21" in rows[2] and "discrete    16.0G" in rows[2]
    world.mount("--bind", "/dev/null", "/usr/share/misc/pci.ids")
    assert world.slots()["slot1"]["gpus"][0]["model"] == "amdgpu 1002:73bf"


def test_a_gpu_that_cannot_be_classified_is_usable_by_name_with_a_warning(world):
    old = {"pci": "0000:01:00.0", "driver": "radeon", "device": "6818", "render": 130, "card": 0}
    world.forget()
    world.change_hardware({"gpus": [old, *described("two-radeon")["gpus"][1:]]}, setup=False)
    assert "whether these are integrated" in (warning := world.gpuslot("setup").stderr) and "slot0 (0000:01:00.0)" in warning
    assert (slots(world), slots(world, "--gpu=slot0"), world.slots()["slot0"]["gpus"][0]["integrated"]) == ("slot1", "slot0", None)
    assert world.configure("pools: {any: {slots: [slot0, slot1]}}").stderr == "" and slots(world) == "slot0"


def test_schedulers_get_an_integrated_gpu_only_if_a_pool_has_it(world):
    def exported():
        return ["gfx1035" in world.gpuslot("export", scheduler).stdout for scheduler in ("slurm", "htcondor")]

    world.fresh("desktop")
    assert exported() == [False, False] and "is integrated; leaving it out" in world.gpuslot("export", "slurm").stderr
    world.configure("pools: {graphics: {slots: slot0}}")
    assert exported() == [True, True]
    world.configure("exclude: [03:00.0, 07:00.0]")
    assert exported() == [True, True]


def test_doctor_says_when_any_mixes_vendors_or_architectures(world):
    assert "`any` mixes GPUs of several sorts (amd gfx1032, amd gfx1030)" in world.gpuslot("doctor").stdout
    world.configure("pools: {any: {arch: gfx1030}}")
    assert "mixes" not in world.gpuslot("doctor").stdout
    world.fresh("every-vendor")
    report = world.gpuslot("doctor", code=None).stdout
    assert "(amd gfx1030, nvidia, intel)" in report and "leave out the integrated slot0" in report


def test_pools_are_requests_and_cdi_names(desktop):
    desktop.configure("pools:\n  Big: {min_vram: 16G}\n  rdna-two: {arch: [gfx1030, GFX1032]}\n  cards: {vendor: amd}\n  huge: {min_vram: 24G}")
    assert desktop.agents("big") == [BIG] and desktop.agents("rdna-two-2") == desktop.agents("cards-2") == [BIG, SMALL]
    assert json.loads(desktop.gpuslot("list", "--json").stdout)["pools"] == {
        "big": ["slot1"], "rdna-two": ["slot1", "slot2"], "cards": ["slot1", "slot2"], "huge": []}
    assert "no slot fits the pool 'huge'" in desktop.gpuslot("setup").stderr
    assert "there are 0 slots of huge" in slots(desktop, "--gpu=huge", code=69)
    desktop.running_job("BIG")
    assert slots(desktop, "--gpu=rdna-two") == "slot2" and "has been held" in slots(desktop, "--gpu=big", code=75)


def test_pools_that_cross_are_met_together(world):
    world.fresh("desktop")
    world.configure("pools: {a: {slots: [slot0, slot1]}, b: {slots: [slot0, slot2]}}")
    world.running_job("slot2")
    assert slots(world, "--gpu=a,b") == "slot0,slot1"


def test_min_vram(world):
    world.fresh("desktop")
    world.running_job("slot2")
    assert slots(world, "--min-vram", "16G") == slots(world, "--gpu=all", "--min-vram=9 GiB") == "slot1"
    assert "known to have 17 GiB of video memory" in slots(world, "--min-vram=17G", code=69)
    assert "it is not known to have 9 GiB" in slots(world, "--gpu=slot2", "--min-vram=9G", code=69)
    assert "not a size such as 16G" in slots(world, "--min-vram=16", code=2)
    world.gpuslot("acquire", "--min-vram=17G", f"--pid={os.getpid()}", code=69)
    acquired = world.gpuslot("acquire", "--min-vram=12G", f"--pid={os.getpid()}").stdout
    assert variables(acquired)["export GPUSLOT_SLOT"] == "slot1"


def test_a_waiter_for_much_memory_reserves_no_small_card(world):
    world.fresh("desktop")
    holder = world.running_job("slot1")
    waiter = world.waiting_job("any", flags=["--min-vram=16G"])
    assert slots(world) == "slot2"
    holder.stdin.close()
    assert waiter.stdout.readline() == "slot1\n"


@pytest.mark.parametrize("text,cause", [
    ("pools: {big: {min_vram: 24}}", "must be a size"), ("pools: {big-2: {}}", "a number after a dash is a count"),
    ("pools: {amd: {}}", "already a request"), ("pools: {integrated: {}}", "already a request"), ("pools: {a/b: {}}", "cannot name a pool"),
    ("pools: {slot0: {}}", "both a pool and a slot"), ("pools: {a: {slots: slot9}}", "is no slot of this host"),
    ("pools: {a: {vendor: AMDD}}", "amd, nvidia, intel or other"), ("pools: {a: {arch: rdna2}}", "an architecture"),
    ("pools: {a: {arch: []}}", "an architecture"), ("pools: {a: {}, A: {}}", "given twice"), ("pools: {a: {vram: 1G}}", "unknown key 'vram'"),
    ("selectors: some", "must be all, none, index or auto")])
def test_a_wrong_pool_names_its_line_and_cause(world, text, cause):
    error = world.configure(f"wait: 1s\n{text}", code=1).stderr
    assert "line 2: " in error and cause in error
