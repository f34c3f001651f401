"""Cards that are bound to vfio-pci. tests/qemu has the backend with a real QEMU, and tests/vm a real IOMMU."""

import json
import os
import re
import shutil
import signal
from pathlib import Path

import pytest
from cards import AGENT, UUID1, described, simulate
from processes import is_running, kill, until
from world import IMAGE, SPEC, devices, reachable, served, variables

FIRST, SECOND = "0000:03:00.0", "0000:06:00.0"


@pytest.fixture
def host(world):
    world.fresh("passthrough")
    return world


def changed(name, **changes):
    """The host, with other keys for the devices on these buses; `b06_1` is 06:00.1."""
    host = described(name)
    for device in host["gpus"]:
        device.update(changes.get(f"b{device['pci'][5:7]}_{device['pci'][-1]}", {}))
    host["gpus"] = [{key: value for key, value in device.items() if value is not None} for device in host["gpus"]]
    return host


def cards(world):
    return {name: [(gpu["pci"], gpu["vfio"]) for gpu in slot["gpus"]] for name, slot in world.slots().items()}


def environment(world, *requests):
    return variables(world.gpuslot("run", *(f"--gpu={request}" for request in requests), "env", user="ci1").stdout)


def test_they_are_slots_after_the_others_and_only_for_those_who_ask(host):
    assert cards(host) == {"slot0": [("0000:09:00.0", False)], "slot1": [(FIRST, True)], "slot2": [(SECOND, True)]}
    assert {environment(host, request)["GPUSLOT_SLOT"] for request in ("any", "all", "amd")} == {"slot0"}
    host.gpuslot("run", "--gpu=any-2", "true", code=69)
    assert host.agents("all") == [AGENT["slot0"]] and not re.search("vfio|slot[12]|0[36]:00", SPEC.read_text())
    assert not re.search("vfio|slot[12]|0[36]:00", host.gpuslot("export", "slurm").stdout + host.gpuslot("export", "htcondor").stdout)
    assert sorted(os.listdir("/run/gpuslot/twins")) == ["card2", "kfd", "renderD129"]
    assert environment(host, "vfio-2")["GPUSLOT_SLOT"] == "slot1,slot2" and "GPUSLOT_QEMU_ARGS" not in environment(host, "any")
    assert environment(host, "03:00.0")["GPUSLOT_QEMU_ARGS"].split(" -device ") == [
        "-device pcie-root-port,id=gpuslot0,chassis=200,slot=0", f"vfio-pci,host={FIRST},bus=gpuslot0,addr=00.0,multifunction=on",
        "vfio-pci,host=0000:03:00.1,bus=gpuslot0,addr=00.1"]
    assert "Navi 21" in host.gpuslot("list").stdout


@pytest.mark.parametrize("others", ["no-gpu", "two-radeon", "nvidia"])
@pytest.mark.parametrize("driver, vendor", [("amdgpu", "amd"), ("nvidia", "nvidia"), ("xe", "intel")])
def test_no_vendors_runtime_is_told_of_its_card(world, others, driver, vendor):
    host = changed(others, bca_0={"mig": None})
    world.fresh(host)
    nodes, warnings = sorted(Path("/dev").glob("nvidia*")), world.gpuslot("setup", code=None).stderr
    host["gpus"].append({"pci": "0000:e3:00.0", "device": "0x2684", "driver": "vfio-pci", "made_for": driver, "group": 30})
    world.fresh(host)
    assert [gpu["vendor"] for slot in world.slots().values() for gpu in slot["gpus"] if gpu["vfio"]] == [vendor]
    env = environment(world, "vfio")
    assert "host=0000:e3:00.0" in env["GPUSLOT_QEMU_ARGS"]
    assert {name: value for name, value in env.items() if value and re.match("(CUDA|ROCR|ZE)_", name)} == {}
    assert set(world.gpuslot("setup").stderr.splitlines()) <= set(warnings.splitlines())
    assert sorted(Path("/dev").glob("nvidia*")) == nodes
    world.gpuslot("check")
    assert set(world.states()) == {"free"}


def test_a_snapshot_has_them(host, folder):
    host.gpuslot("snapshot", "-o", folder / "host.json")
    assert host.slots("--snapshot", folder / "host.json") == host.slots()


def test_a_card_keeps_its_number_its_name_and_its_mark_under_either_driver(world):
    world.configure("wait: 0")
    world.gpuslot("offline", "slot1")
    container = world.run("podman", "create", *devices("slot1"), IMAGE, "true", user="ci1").stdout.strip()
    world.change_hardware(changed("two-radeon", b0c_0={"driver": "vfio-pci", "group": 3, "gfx": None, "render": None, "card": None}))
    assert cards(world) == {"slot0": [("0000:09:00.0", False)], "slot1": [("0000:0c:00.0", True)]} and world.states() == ["free", "offline"]
    world.gpuslot("online", "all")
    assert environment(world, UUID1)["GPUSLOT_SLOT"] == "slot1"
    world.gpuslot("run", "--gpu=gfx1030", "true", code=69)
    assert world.run("podman", "start", container, user="ci1", code=None).returncode != 0 and len(world.events("--event=leased")) == 1
    world.change_hardware("two-radeon")
    assert world.agents("slot1") == [AGENT["slot1"]]


def test_two_gpus_in_one_group_are_one_slot(world):
    world.fresh(changed("passthrough", b03_0={"group": 20}, b03_1={"group": 20}))
    assert cards(world)["slot1"] == [(FIRST, True), (SECOND, True)] and len(cards(world)) == 2
    assert environment(world, SECOND)["GPUSLOT_QEMU_ARGS"].count("vfio-pci") == 4
    assert "with its IOMMU group" in world.configure(f'slots: {{a: "{FIRST}", b: "{SECOND}"}}', code=1).stderr
    world.configure(f'slots: {{a: {{gpus: "{SECOND}", shares: 3}}}}')
    assert cards(world) == {"a": [(SECOND, True), (FIRST, True)]} and world.slot("a")["shares"] == 1 and not SPEC.exists()
    world.configure(f'exclude: "{SECOND}"')
    assert list(cards(world)) == ["slot0"]


def test_a_slot_of_both_sorts_is_not_handed_out(host):
    assert "other GPUs of its slot are not" in host.configure(f'slots: {{both: ["{FIRST}", "09:00.0"]}}').stderr
    assert host.states() == ["missing"]


def test_they_have_the_queue_draining_time_limits_and_the_log(host):
    first, second = host.running_job("vfio"), host.running_job("vfio", user="ci2", flags=["--time-limit=1s"])
    third = host.job("vfio", user="ci3")
    assert (first.slots, second.slots, second.wait(30), served(third)) == ("slot1", "slot2", 124, "slot2")
    assert "slot1" in host.gpuslot("drain", "--wait=0", code=75).stderr
    assert [event["user"] for event in host.events("--event=leased")] == ["ci1", "ci2", "ci3"]


def test_they_have_a_probe_of_their_own_and_a_verdict(host):
    host.configure(json.dumps({"health": {"probe": "rocminfo | grep -q gfx"}}))
    host.gpuslot("check")
    host.configure(json.dumps({"health": {"vfio_probe": f"echo $GPUSLOT_QEMU_ARGS | grep -q {FIRST}"}}))
    host.gpuslot("run", "--gpu=slot2", "--fault-code=9", "false", user="ci1", code=9)
    simulate.kernel_says(f"vfio-pci {FIRST}: not ready 65535ms after bus reset; giving up", FIRST)
    assert "giving up" in host.gpuslot("check", code=1).stdout and host.states() == ["free", "unhealthy", "unhealthy"]


def test_a_machine_that_was_started_without_us_is_foreign_use(host, folder):
    qemu = shutil.copy("/bin/sh", folder / "qemu-system-x86_64")
    enable = Path(f"/sys/bus/pci/devices/{FIRST}/enable")
    enable.write_text("1")  # as its last driver may leave it
    assert host.states(user="ci1") == ["free"] * 3
    group = os.open(f"/dev/vfio/{enable.with_name('iommu_group').resolve().name}", os.O_PATH)
    machine = host.spawn(qemu, "-c", "echo; read end", "-device", "vfio-pci,host=03:00.0", user="outsider", pass_fds=[group])
    os.close(group)
    machine.stdout.readline()
    assert host.states(user="ci1") == ["free", "foreign", "free"] and environment(host, "vfio")["GPUSLOT_SLOT"] == "slot2"
    kill(machine.pid)
    assert host.states(user="ci1") == ["free"] * 3


def test_a_fence_keeps_a_job_to_its_own_groups(host):
    opens = "for node in /lab/probe/[0-9]*; do cat $node 2>&1 | grep -q 'No such device' && basename $node; done; true"
    assert host.gpuslot("run", "--fence", "--gpu=slot1", "sh", "-c", opens.replace("/lab", "/run/lab/host/lab"), user="ci1").stdout.split() == ["14", "15"]
    assert host.container("any", opens).stdout == ""


def own_nodes(world, slot):
    """The nodes of /dev/vfio/devices that a fence lets through."""
    return world.gpuslot("run", "--fence", f"--gpu={slot}", "sh", "-c", reachable("vfio*"), user="ci1").stdout.split()


def test_a_fence_keeps_a_job_to_the_nodes_of_its_own_devices(host):
    assert [own_nodes(host, f"slot{number}") for number in range(3)] == [[], ["vfio0", "vfio1"], ["vfio2", "vfio3"]]
    assert host.container("any", reachable("vfio*").replace("/run/lab/host", "")).stdout == ""
    assert host.slots()["slot2"]["gpus"][0]["nodes"] == ["/dev/vfio/20", "/dev/vfio/devices/vfio2", "/dev/vfio/devices/vfio3"]


def test_check_follows_the_nodes_of_devices_that_were_bound_again(host):
    rebound = described("passthrough")
    rebound["gpus"].reverse()
    host.change_hardware(rebound, setup=False)
    host.gpuslot("check")
    assert own_nodes(host, "slot1") == ["vfio2", "vfio3"]


def test_an_inventory_without_the_nodes_of_devices_serves_until_check_adds_them(host):
    inventory = Path("/run/gpuslot/inventory.json")
    stored = json.loads(inventory.read_text())
    assert [gpu.pop("vfio_devices") for gpu in stored["gpus"] if gpu.get("vfio")]
    inventory.write_text(json.dumps(stored))
    assert len(own_nodes(host, "slot1")) == 4
    host.gpuslot("check")
    assert own_nodes(host, "slot1") == ["vfio0", "vfio1"]


def test_a_kernel_need_not_have_nodes_for_devices(world):
    world.fresh(changed("passthrough", **{device: {"cdev": False} for device in ("b03_0", "b03_1", "b06_0", "b06_1")}))
    assert world.slots()["slot2"]["gpus"][0]["nodes"] == ["/dev/vfio/20"] and world.states() == ["free"] * 3


def test_doctor(host):
    def report(code=1):
        return host.run("sh", "-c", "ulimit -l 4096; gpuslot doctor", user="ci1", code=code).stdout

    assert "cannot open /dev/vfio/15, /dev/vfio/14, /dev/vfio/20" in report() and 'KERNEL=="15|14|20"' in report()
    assert "may lock only 4 MiB" in report() and "reset" not in report() and "IOMMU" not in report()
    assert "kvm" not in report()
    host.write("/dev/kvm", "", 0o660)
    assert "fix: sudo usermod -aG kvm ci1" in report()
    os.unlink("/dev/kvm")
    host.change_hardware(changed("passthrough", b06_1={"driver": "snd_hda_intel"}, b03_0={"reset": False}))
    assert "slot1 (0000:03:00.0) has no reset method" in report() and host.states() == ["free", "free", "missing"]
    assert "also has 0000:06:00.1, which the host's driver snd_hda_intel is using\n  fix: sudo driverctl set-override 0000:06:00.1 vfio-pci" in report()
    host.gpuslot("run", "--gpu=all", "true")
    host.change_hardware(changed("passthrough", b06_1={"driver": None}), setup=False)
    host.gpuslot("check")
    assert host.states() == ["free"] * 3
    host.change_hardware(changed("passthrough", b06_0={"driver": None, "group": None, "override": "vfio-pci"}))
    assert "problem: 0000:06:00.0 has no driver, and vfio-pci cannot take it, as this host has no IOMMU" in report()


@pytest.mark.parametrize("config,arguments,expected", [
    ("defaults: {cpus: 0, memory: 3G}", [], {"--cpus": "1", "--ram-size": "2560", "--boot": "efi"}),
    ("", [], {"--ram-size": str(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE") * 3 // 8 >> 20)}),
    ("", ["--gpu", "06:00.0", "--ram-size=99", "--qemu-options", "-a b", "--qemu-options=-c", "--boot=bios"], {"--ram-size": "99", "--boot": "bios"})])
def test_the_backends_arguments(host, config, arguments, expected):
    host.configure(config)
    host.write("/usr/local/bin/autopkgtest-virt-qemu", "#!/bin/sh\n[ $1 = --help ] || printf '%s\\n' \"$@\" >&2\n", 0o755)
    with host.spawn("autopkgtest-virt-qemu+gpuslot", *arguments, "image.img", user="ci1") as backend:
        lines = backend.stderr.read().splitlines()
    given = variables("\n".join(line for line in lines if line.startswith("--")))
    assert given.items() >= expected.items() and lines[-1] == "image.img" and any("driver vfio-pci; kernel" in line for line in lines)
    assert given["--qemu-options"].startswith("-vga none -a b -c -device" if arguments else "-vga none -device")
    assert (SECOND if arguments else FIRST) in given["--qemu-options"]
    until(lambda: host.states() == ["free"] * 3)


def test_a_backend_that_is_killed_while_the_machine_boots_leaves_no_machine(host):
    host.write("/usr/local/bin/autopkgtest-virt-qemu", "#!/bin/sh\n[ $1 = --help ] && exit\nsleep 600 &\necho $!; wait\n", 0o755)
    backend = host.spawn("autopkgtest-virt-qemu+gpuslot", "image.img", user="ci1")
    machine = int(backend.stdout.readline())
    os.kill(next(holder["pid"] for slot in host.status()["slots"] for holder in slot["holders"]), signal.SIGKILL)
    until(lambda: not is_running(machine) and host.states() == ["free"] * 3)


def test_the_backend_refuses_a_card_of_the_hosts(host):
    assert "is not bound to vfio-pci" in host.run("autopkgtest-virt-qemu+gpuslot", "--gpu=any", "image.img", user="ci1", code=16).stderr
