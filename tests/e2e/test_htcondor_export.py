"""What HTCondor 24 and 25 make of our export, by the rules in their starter. tests/htcondor runs the daemons of 23."""

import re

from cards import install_nvidia_spec
from world import variables


def test_a_mig_device_has_its_own_uuid_and_a_card_its_bare_one(world, folder):
    world.fresh("nvidia")
    install_nvidia_spec(world, folder)
    ads = [variables(ad.replace("; ", "\n").replace('"', "")) for ad in re.findall(r"=\[ (.*); \]", world.gpuslot("export", "htcondor").stdout)]
    assert [ad["id"] for ad in ads] == [ad["DeviceUuid"] if ad["id"].startswith("MIG-") else "GPU-" + ad["DeviceUuid"] for ad in ads]
    assert {ad["id"][:4] for ad in ads} == {"GPU-", "MIG-"}


def test_the_configuration_keeps_the_starter_from_overwriting_cudas_variable(world):
    config = world.gpuslot("export", "htcondor", "--config").stdout
    assert "\nAUTO_SET_NVIDIA_VISIBLE_DEVICES = false\n" in config
    assert re.findall(r"GlobalMemoryMb=(\d+)|Capability", world.gpuslot("export", "htcondor").stdout) == ["8176", "16368"]
    world.write("/etc/condor/config.d/50-gpuslot.conf", config.replace("AUTO_SET", "#"))
    fix = re.search(r"fix: sudo (gpuslot export htcondor .*) && ", world.gpuslot("doctor", code=1).stdout)[1]
    world.run(*fix.split())
    world.gpuslot("doctor")
