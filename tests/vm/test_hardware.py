"""Real DRM nodes and udev. QEMU cannot pull out a virtio GPU, so the guest's kernel takes it off the bus."""

import json

import pytest
from host import OPENS, PCI, variables
from machine import until


@pytest.fixture
def unplug(host):
    yield lambda slot: (host.run(f"echo 1 >/sys/bus/pci/devices/{PCI[slot]}/remove"), host.settle())
    plug_back(host)


def plug_back(host):
    host.run("echo 1 >/sys/bus/pci/rescan")
    until(lambda: "missing" not in host.states(), "udev to run setup")
    host.settle()
    host.copy_nodes()


def test_each_gpu_is_a_slot_and_the_plain_display_is_not(host):
    listing = json.loads(host.output("gpuslot list --json"))
    assert {slot["name"]: [(gpu["pci"], gpu["card"], gpu["render"]) for gpu in slot["gpus"]] for slot in listing["slots"]} == {
        slot: [(address, *(f"/dev/dri/{node}" for node in host.nodes(slot)))] for slot, address in PCI.items()}
    assert host.output("ls -d /sys/bus/pci/devices/0000:00:04.0/drm/card*") and listing["unused"] == []


def test_a_gpu_goes_and_comes_back_while_the_others_work(host, unplug):
    bystander = host.hold("slot0", user="ci1")
    unplug("slot1")
    assert host.states() == ["leased", "missing", "free"]
    assert host.once("any", OPENS.format("/probe"), user="ci1").stdout.split() == host.nodes("slot2")
    plug_back(host)
    assert host.states() == ["leased", "free", "free"]
    assert host.hold("slot1", user="ci1").opens() == host.nodes("slot1")
    assert bystander.opens() == host.nodes("slot0")
    assert [host.events(event)[-1]["slots"] for event in ("fault", "recovered")] == [["slot1"], ["slot1"]]


def test_a_gpu_that_comes_back_is_still_its_holders(host, unplug):
    holder = host.hold("slot1", user="ci1")
    unplug("slot1")
    plug_back(host)
    assert host.states() == ["free", "leased", "free"]
    holder.command("rm --force")
    assert host.states() == ["free"] * 3


def test_a_container_has_udevs_links_for_its_gpu_alone(host, engine, user):
    links = 'cd /dev/dri/by-path; for link in *; do echo $link $(readlink $link); done'
    udevs = [line for line in host.output(links).splitlines() if PCI["slot1"] in line]
    assert len(udevs) == 2
    assert host.once("slot1", links, engine=engine, user=user).stdout.splitlines() == udevs


def test_the_variables_for_graphics_name_the_gpu_as_udev_does(host):
    card, render = host.nodes("slot2")
    tag = host.output(f"udevadm info --query=property --property=ID_PATH_TAG --value /dev/dri/{render}")
    assert variables(host.once("slot2", "env", user="ci1").stdout).items() >= {
        "DRI_PRIME": tag, "VGL_DISPLAY": f"/dev/dri/{card}"}.items()


def test_verify_on_a_real_driver(host):
    """Software emulation is too slow for all three slots in a minute."""
    for flags in ("slot0", "slot2 --user=ci1"):
        report = json.loads(host.output(f"gpuslot verify --json {flags}"))
        assert "virtio_gpu" in report["versions"]
        assert [report["slots"][0][check]["result"] for check in ("driver", "fence", "container")] == ["passed"] * 3
