"""`list` and `status` against Debian's rocm-smi, and the amd-smi of Debian unstable, on the same simulated sysfs."""

import json
import os
import shutil
from pathlib import Path

import pytest
from cards import PCI, card_file, overwrite
from manual import ROOT
from world import STANDIN

UNSTABLE = Path(os.environ["UNSTABLE"])
ROCM_SMI = ["env", f"LD_PRELOAD={STANDIN}", "rocm-smi"]
AMD_SMI = [ROOT / "tests/in-tree", UNSTABLE, "env", "LD_PRELOAD=/opt/libkfd-standin.so", "amd-smi"]


@pytest.fixture(params=["two-radeon", "eight-instinct"])
def host(world, request):
    """No two of its cards have the same readings, so that a mix-up shows."""
    world.fresh(request.param)
    shutil.copy(STANDIN, UNSTABLE / "opt")
    for number, card in enumerate(sorted(path.parent for path in Path("/sys/bus/pci/devices").glob("*/gpu_busy_percent"))):
        overwrite(card / "mem_info_vram_used", (285 + number) << 20)
        overwrite(card / "gpu_busy_percent", number)
        overwrite(card / "hwmon/hwmon5/temp1_input", 40000 + 1000 * number)
    return world


def our_cards(host):
    """By PCI address: what `list` and `status` say of each."""
    readings = {reading["gpu"]: reading for slot in host.status()["slots"] for reading in slot["readings"]}
    return {gpu["pci"]: gpu | readings[gpu["pci"]] for slot in host.slots().values() for gpu in slot["gpus"]}


def test_rocm_smi_agrees(host):
    # Version 5.2 exits with 2 if a card lacks a sensor.
    table = host.run(*ROCM_SMI, "--showbus", "--showuniqueid", "--showuse", "--showtemp", "--showmeminfo", "vram", "--json", code=None).stdout
    theirs = {card["PCI Bus"].lower(): card for card in json.loads(table).values()}
    ours = our_cards(host)
    assert theirs.keys() == ours.keys() and len(ours) >= 2
    for address, card in ours.items():
        their = theirs[address]
        assert card["vram"] == card["memory_total_bytes"] == int(their["VRAM Total Memory (B)"])
        assert card["memory_used_bytes"] == int(their["VRAM Total Used Memory (B)"])
        assert card["temperature_celsius"] == float(their["Temperature (Sensor edge) (C)"])
        assert round(card["busy_ratio"] * 100) == int(their["GPU use (%)"])
        assert card["uuid"] == (None if their["Unique ID"] == "N/A" else their["Unique ID"].replace("0x", "GPU-"))


def test_amd_smi_agrees(host):
    def ask(*words):
        text = host.run(*AMD_SMI, *words, "--json").stdout
        answer = json.loads(text[min(start for bracket in "[{" if (start := text.find(bracket)) >= 0):])
        return {card["gpu"]: card for card in (answer["gpu_data"] if isinstance(answer, dict) else answer)}

    listed, metrics = ask("list"), ask("metric", "--mem-usage", "--temperature")
    theirs = {card["bdf"]: metrics[number] for number, card in listed.items()}
    ours = our_cards(host)
    assert theirs.keys() == ours.keys() and len(ours) >= 2
    for address, card in ours.items():
        their = theirs[address]
        assert card["vram"] == card["memory_total_bytes"] == their["mem_usage"]["total_vram"]["value"] << 20
        assert card["memory_used_bytes"] == their["mem_usage"]["used_vram"]["value"] << 20
        assert card["temperature_celsius"] == their["temperature"]["edge"]["value"]


def test_the_hardware_suite_reads_the_table_of_the_real_rocm_smi(world):
    world.open_nodes_to_all()
    world.running_job("slot0", "slot1")  # So it only compares.
    overwrite(card_file("slot1", "hwmon/hwmon5/temp1_input"), 47000)
    assert world.run(*ROCM_SMI, "--showtemp", code=None).returncode == 2
    report = world.run("env", f"LD_PRELOAD={STANDIN}", ROOT / "tests/run", "hardware", code=None).stdout
    assert f"ok       rocm-smi    {' '.join(PCI.values())}: agrees on address, size, temperature, total memory\n" in report, report
