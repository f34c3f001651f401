"""gpuslot-probe by itself, on the stand-in drivers."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from cards import PCI, RENDER, card_file, card_state, described
from world import STANDIN

PROBE = "/usr/local/libexec/gpuslot/gpuslot-probe"
UNWRAPPED = "/usr/local/lib/lab-probe/gpuslot-probe"
INVENTORY = Path("/run/gpuslot/inventory.json")
WORKED, FAILED, ANSWERED, CONDEMNED, UNUSABLE, PUT_OFF = 0, 1, 3, 4, 69, 75


def alone(**card):
    return {"gpus": [{"pci": "0000:03:00.0", "render": 128, "card": 0} | card]}


# For each kind of card: its host, its id, its node, and what it gives when it is sound.
CARDS = {
    "radeon": ("two-radeon", "0000:09:00.0", "renderD129", WORKED),
    "first-partition": ("partitioned", "0000:15:00.0/0", "renderD136", WORKED),
    "later-partition": ("partitioned", "0000:15:00.0/3", "renderD139", WORKED),
    "apu": ("desktop", "0000:01:00.0", "renderD130", WORKED),
    "xe": ("every-vendor", "0000:8a:00.0", "renderD129", WORKED),
    "i915": (alone(driver="i915", device="56a0"), "0000:03:00.0", "renderD128", WORKED),
    "mi300a": (alone(driver="amdgpu", device="74a0", gfx=90402, integrated=True, vram_mib=0), "0000:03:00.0", "renderD128", ANSWERED),
    "no-kfd-node": (alone(driver="amdgpu", device="6798"), "0000:03:00.0", "renderD128", ANSWERED),
    "radeon-driver": (alone(driver="radeon", device="6798"), "0000:03:00.0", "renderD128", ANSWERED),
    "integrated-i915": ("every-vendor", "0000:00:02.0", "renderD130", ANSWERED),
    "integrated-xe": (alone(pci="0000:00:02.0", driver="xe", device="64a0"), "0000:00:02.0", "renderD128", ANSWERED),
    "npu": ("every-vendor", "0000:00:0b.0", "accel0", ANSWERED),
    "other-vendor": ("mixed", "platform:fb000000.gpu", "renderD131", ANSWERED),
}


def probe(world, gpu, outcome, *prefix, program=PROBE, **options):
    """Returns the cause, which is one line unless the card has passed."""
    result = world.run(*prefix, program, gpu, code=outcome, **options)
    lines = (result.stdout + result.stderr).splitlines()
    assert len(lines) == (0 if outcome in (WORKED, ANSWERED) else 1), lines
    return "".join(lines)


def set_state(world, state, node):
    return world.write(f"/run/lab/host/lab/{state}-{node}", "")


def use_card(world, kind):
    host, *rest = CARDS[kind]
    world.change_hardware(host)
    return rest


def assert_blocks_until_gone(world, gpu, state, outcome):
    process = world.spawn(PROBE, gpu)
    with pytest.raises(subprocess.TimeoutExpired):
        process.wait(0.5)
    state.unlink()
    assert process.wait(60) == outcome


@pytest.mark.parametrize("kind", CARDS)
def test_each_kind_of_card_in_each_state(world, kind):
    gpu, node, sound = use_card(world, kind)
    probe(world, gpu, sound)

    dead = set_state(world, "dead", node)
    assert f"{node}': No such device" in probe(world, gpu, FAILED)
    dead.unlink()
    assert_blocks_until_gone(world, gpu, set_state(world, "hung", node), sound)

    # The outcome `worked` is a promise that an engine was used, so it must be given exactly where these two are seen.
    stalled = set_state(world, "stalled", node)
    if sound == WORKED:
        assert_blocks_until_gone(world, gpu, stalled, sound)
    set_state(world, "corrupt", node)
    cause = probe(world, gpu, FAILED if sound == WORKED else ANSWERED)
    assert (f"{node}' gave wrong data" in cause) == (sound == WORKED)


@pytest.mark.parametrize("kind,neighbour", [("radeon", "renderD128"), ("later-partition", "renderD136")])
def test_a_neighbours_fault_is_not_seen(world, kind, neighbour):
    gpu, _, sound = use_card(world, kind)
    for state in ("dead", "hung", "stalled", "corrupt"):
        set_state(world, state, neighbour)
    assert probe(world, gpu, sound) == ""


def test_rocminfo_passes_on_a_card_that_does_no_work(world):
    for state, slot in (("stalled", "slot0"), ("corrupt", "slot1")):
        world.write(card_state(slot, state), "")
    listed = world.run("rocminfo").stdout
    assert "gfx1032" in listed and "gfx1030" in listed
    assert "wrong data" in probe(world, PCI["slot1"], FAILED)
    assert_blocks_until_gone(world, PCI["slot0"], card_state("slot0", "stalled"), WORKED)


def test_behind_a_fence_it_works_on_its_own_gpu_and_blames_no_other(world):
    fenced = ("gpuslot", "run", "--gpu=slot1", "--")
    probe(world, PCI["slot1"], WORKED, *fenced)
    assert f"{RENDER['slot0']}': Operation not permitted" in probe(world, PCI["slot0"], UNUSABLE, *fenced)


@pytest.mark.parametrize("kind", ["xe", "i915", "integrated-xe", "integrated-i915"])
def test_a_wedged_card_is_condemned(world, kind):
    gpu, node, _ = use_card(world, kind)
    set_state(world, "wedged", node)
    assert "wedged" in probe(world, gpu, CONDEMNED)


@pytest.mark.parametrize("kind", ["radeon", "xe", "i915"])
def test_a_full_card_puts_it_off(world, kind):
    gpu, node, _ = use_card(world, kind)
    if kind == "radeon":
        card_file("slot0", "mem_info_vram_used").write_text(str(int(card_file("slot0", "mem_info_vram_total").read_text()) - (1 << 20)))
    else:
        set_state(world, "full", node)
    assert "is full" in probe(world, gpu, PUT_OFF)


def test_an_apu_is_probed_while_nearly_full_but_a_buffer_in_the_hosts_memory_is_no_pass(world):
    gpu, _, _ = use_card(world, "apu")
    used = Path(f"/sys/bus/pci/devices/{gpu}/mem_info_vram_used")
    used.write_text(str(511 << 20))
    probe(world, gpu, WORKED)
    used.write_text(str(512 << 20))
    assert "is full" in probe(world, gpu, PUT_OFF)


def test_it_is_put_off_while_kfd_cannot_be_opened_unless_the_card_itself_is_dead(world):
    set_state(world, "dead", "kfd")
    set_state(world, "dead", RENDER["slot1"])
    assert "open '/dev/kfd'" in probe(world, PCI["slot0"], PUT_OFF)
    assert RENDER["slot1"] in probe(world, PCI["slot1"], FAILED)


@pytest.mark.parametrize("error,outcome", [("ENOMEM", PUT_OFF), ("EMFILE", PUT_OFF), ("ENFILE", PUT_OFF), ("EBUSY", PUT_OFF),
                                           ("EACCES", UNUSABLE), ("EIO", FAILED)])
def test_only_some_errors_count_against_the_card(world, error, outcome):
    node = f"/dev/dri/{RENDER['slot0']}"
    assert f"open '{node}'" in probe(world, PCI["slot0"], outcome, "strace", "--quiet=all", "-o/dev/null", f"-P{node}", f"-einject=openat:error={error}")


def test_a_card_that_was_split_another_way_since_setup_is_not_blamed(world):
    gpu, _, _ = use_card(world, "first-partition")
    host = described("partitioned")
    host["gpus"][1]["partitions"] = 2
    world.change_hardware(host, setup=False)
    assert "KFD does not offer" in probe(world, gpu, UNUSABLE)


def test_what_cannot_be_probed_is_unusable(world):
    assert "usage" in probe(world, "slot0", UNUSABLE)
    assert "no GPU 0000:42:00.0" in probe(world, "0000:42:00.0", UNUSABLE)
    assert "Permission denied" in probe(world, PCI["slot0"], UNUSABLE, user="ci1")
    world.change_hardware("passthrough")
    assert "vfio-pci" in probe(world, "0000:03:00.0", UNUSABLE)
    assert "missing" in probe(world, PCI["slot1"], UNUSABLE)
    INVENTORY.write_text("{")
    assert "damaged" in probe(world, PCI["slot0"], UNUSABLE)
    INVENTORY.unlink()
    assert "not set up" in probe(world, PCI["slot0"], UNUSABLE)


def test_with_no_driver_behind_the_node_it_fails(world):
    assert f"/dev/dri/{RENDER['slot0']}" in probe(world, PCI["slot0"], FAILED, program=UNWRAPPED)


def test_the_stand_in_refuses_a_list_of_more_nodes_than_the_host_has(world):
    script = """if True:
        import ctypes, json, struct
        libc, room = ctypes.CDLL(None, use_errno=True), ctypes.create_string_buffer(56 * 256)
        kfd, answers = libc.open(b"/dev/kfd", 2), []
        for count in (0, 3, 4, 256):
            call = ctypes.create_string_buffer(struct.pack("QII", ctypes.addressof(room), count, 0))
            failed = libc.ioctl(kfd, ctypes.c_ulong(0xC0104B14), call)
            answers.append(-ctypes.get_errno() if failed else struct.unpack_from("QI", call)[1])
        print(json.dumps(answers))"""
    assert json.loads(world.run("env", f"LD_PRELOAD={STANDIN}", sys.executable, "-c", script).stdout) == [2, 2, -22, -22]
