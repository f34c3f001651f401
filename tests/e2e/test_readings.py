"""How busy, how full and how hot each card is."""

import os
import re
from pathlib import Path

import yaml
from cards import PCI, card_file, install_nvml
from processes import until

ALERTS = Path("/usr/local/share/gpuslot/alerts.yml")


def test_status_and_metrics_have_them(world):
    card_file("slot1", "gpu_busy_percent").write_text("98\n")
    for slot in PCI:
        world.running_job(slot)
    until(lambda: [slot["holders"][0]["idle"] for slot in world.status()["slots"]] == [True, False], "the service's next looks")
    idle, busy = world.status(user="outsider")["slots"]
    assert busy["readings"] == [{"gpu": PCI["slot1"], "busy_ratio": 0.98, "memory_used_bytes": 285 << 20, "memory_total_bytes": 16368 << 20,
                                 "temperature_celsius": 56}]
    assert idle["holders"][0]["idle_seconds"] >= 0 and busy["holders"][0]["idle_seconds"] is None
    rows = world.gpuslot("status").stdout.splitlines()
    assert re.search(r"3% \(idle\) +0.3/8 GiB +56 C ", rows[1]) and re.search(r"98% +0.3/16 GiB +56 C ", rows[2])
    for name, value in (("busy_ratio", 0.98), ("memory_used_bytes", 285 << 20), ("memory_total_bytes", 16368 << 20), ("temperature_celsius", 56)):
        assert world.metric(f'gpu_{name}{{slot="slot1",gpu="{PCI["slot1"]}"}}') == value


def test_nvidia_through_nvml_and_intel_from_sysfs(world):
    install_nvml(world)
    world.fresh("every-vendor")
    world.write("/sys/bus/pci/devices/0000:8a:00.0/tile0/gt0/gtidle/idle_residency_ms", "7000\n")  # it stands still, so the card never sleeps
    readings = {each.pop("gpu"): list(each.values()) for slot in world.status()["slots"] for each in slot["readings"]}
    assert readings["0000:17:00.0"] == [0.87, 512 << 20, 40 << 30, 63]
    assert readings["0000:8a:00.0"] == [1, None, None, 41] and readings["0000:00:0b.0"] == [None] * 4


def test_no_pick_reads_them_and_nothing_reads_a_sleeping_cards(world, folder):
    def sensors_read(*command):
        world.run("strace", "-fo", folder / "trace", "-e", "trace=openat", "gpuslot", *command)
        return set(re.findall(r"0000:(..):00.0/(?:gpu_busy_percent|hwmon/[^\"]*_input)", (folder / "trace").read_text()))

    assert sensors_read("run", "true") == set() and sensors_read("status") == {"09", "0c"}
    card_file("slot0", "power/runtime_status").write_text("suspended\n")
    assert sensors_read("status") == sensors_read("metrics") == {"0c"}
    assert list(world.slot("slot0")["readings"][0].values()) == [PCI["slot0"], 0, None, None, None]


def test_the_alerts_fire_as_their_tests_say_and_name_our_metrics(world):
    world.run(os.environ["PROMTOOL"], "test", "rules", Path(__file__).with_name("alerts-test.yml"))
    rules = yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"]
    tests = yaml.safe_load(Path(__file__).with_name("alerts-test.yml").read_text())["tests"]
    assert {rule["alert"] for rule in rules} == {case["alertname"] for test in tests for case in test["alert_rule_test"] if case.get("exp_alerts")}
    offered = set(re.findall(r"^gpuslot_\w+", world.gpuslot("metrics").stdout, re.M))
    assert {name for rule in rules for name in re.findall(r"gpuslot_\w+", rule["expr"])} <= offered
