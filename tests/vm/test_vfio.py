"""Cards on vfio-pci behind an emulated IOMMU, and a real QEMU inside the guest that takes them."""

import re

import pytest
from host import Host
from machine import until
from manual import example

CARDS = ["0000:01:00.0", "0000:02:00.0"]
HARDWARE = ["-M", "q35,kernel-irqchip=split", "-device", "intel-iommu,intremap=on,caching-mode=on", *(
    word for port in (1, 2) for device in (
        f"pcie-root-port,id=port{port},chassis={port},addr={port + 1}",
        f"virtio-gpu-pci,iommu_platform=on,disable-legacy=on,bus=port{port},addr=0.0,multifunction=on",
        f"intel-hda,bus=port{port},addr=0.1") for word in ("-device", device))]
UNLIMITED = "prlimit --memlock=unlimited runuser -u"
STOCK_LIBRARY = "/usr/share/autopkgtest/lib/VirtSubproc.py"


def fixes(host, about):
    report = host.output("gpuslot doctor", user="ci1", code=None)
    return [fix.replace("sudo ", "") for fix in re.findall(rf"{about}.*\n  fix: (.*)", report)]


@pytest.fixture(scope="module")
def host(share):
    """The operator binds the cards, and follows doctor's advice for the rest."""
    made = Host(share.parent / "vfio.qcow2", share)
    try:
        made.start("intel_iommu=on", HARDWARE)
        made.settle()
        made.install()
        # autopkgtest gives QEMU five seconds to start, and has no option for it. An emulated guest on a busy host takes longer.
        made.run(f"sed -i '/^def get_unix_socket/,/return/s/timeout(5,/timeout(600,/' {STOCK_LIBRARY}; grep -F 'timeout(600,' {STOCK_LIBRARY}")
        made.run("usermod -aG gpuslot ci1; usermod -aG gpuslot ci2; qemu-img create -q -f qcow2 /srv/blank.img 1M")
        assert made.states() == ["free", "free"]
        for card in CARDS:
            made.run(example("qemu", "sudo driverctl").splitlines()[0].replace("0000:09:00.0", card))
        made.settle()
        assert made.states() == ["missing", "missing"]
        for fix in fixes(made, "which the host's driver snd_hda_intel is using"):
            made.run(fix)
        made.settle()
        [fix] = fixes(made, "cannot open /dev/vfio/")
        made.run(fix)
        [fix] = fixes(made, "cannot open /dev/kvm")
        made.run(f"{fix}; {fix.replace('ci1', 'ci2')}")
        assert not fixes(made, "cannot open /dev/") and fixes(made, "may lock only")
        assert [(name, slot["gpus"], slot["state"]) for name, slot in made.slots().items()] == [("slot0", CARDS[:1], "free"), ("slot1", CARDS[1:], "free")]
        yield made
    finally:
        made.cut_power()


@pytest.fixture(autouse=True)
def free_cards(host):
    """A card that a failed test has left in use would make the next one wait."""
    assert host.states() == ["free", "free"]


def start_worker(host, user, name):
    """The backend with a machine that never boots, driven as autopkgtest would."""
    backend = f"autopkgtest-virt-qemu+gpuslot --name {name} --boot=bios --ram-size=64 --timeout-reboot=3000 --qemu-options=-S /srv/blank.img"
    host.run(f"cd /tmp; setsid -f {UNLIMITED} {user} -- sh -c '(echo open; sleep 3000) | {backend}' >{name}.log 2>&1")


def holder(host, slot):
    return next(iter(host.slots()[slot]["holders"]), {})


def qemu_with(host, card):
    """Its pid, once the kernel has given it both functions."""
    until(lambda: host.output(f"cat /tmp/*.log >&2 || :; cat /sys/bus/pci/devices/{card[:-1]}[01]/enable").split() == ["1", "1"], "QEMU")
    group = host.output(f"basename $(readlink /sys/bus/pci/devices/{card}/iommu_group)")
    return host.output(f"find /proc/[0-9]*/fd -lname /dev/vfio/{group} 2>/dev/null | cut -d/ -f3")


def test_two_workers_two_cards_and_a_third_that_waits_through_sigkill(host):
    for slot, user, name in (("slot0", "ci1", "first"), ("slot1", "ci2", "second")):
        start_worker(host, user, name)
        until(lambda: holder(host, slot).get("name") == name, name)
    first, second = (qemu_with(host, card) for card in CARDS)
    start_worker(host, "ci1", "third")
    until(lambda: "waiting" in host.output("cat /tmp/third.log"), "the third to wait")
    assert host.states() == ["leased", "leased"]

    # With the backend's children gone too, nothing ends QEMU, and the lease must hold for as long as that has the GPU open.
    # They die first: if they were still stopped when it died, the kernel would send SIGHUP to their group, and so to QEMU.
    backend = holder(host, "slot0")["pid"]
    victims = host.output(f"cat /proc/{backend}/task/{backend}/children") + f" {backend}"
    host.run(f"kill -STOP {victims}; kill -KILL {victims}; sleep 15")
    assert holder(host, "slot0")["name"] == "first" and int(first) in [each["pid"] for each in holder(host, "slot0")["leftovers"]]
    host.run(f"kill -KILL {first}")
    until(lambda: holder(host, "slot0").get("name") == "third", "the third")
    third = qemu_with(host, CARDS[0])

    host.run(f"kill -KILL {holder(host, 'slot1')['pid']}")
    until(lambda: host.states()[1] == "free", "the end of a killed backend's job")
    assert not host.succeeds(f"grep -q qemu /proc/{second}/cmdline")
    host.run(f"kill -KILL {third}")
    until(lambda: host.states() == ["free", "free"], "the end of the job whose QEMU was killed")


def test_a_machine_that_was_started_without_us_is_foreign_use(host):
    qemu = "qemu-system-x86_64 -S -m 64 -nodefaults -display none -daemonize"
    assert "Cannot allocate memory" in host.run(f"ulimit -l 8192; {qemu} -device vfio-pci,host={CARDS[0]}", user="ci2", code=1).stderr
    host.run(f"{UNLIMITED} ci2 -- {qemu} -device vfio-pci,host={CARDS[0][5:]} -device vfio-pci,host={CARDS[0][5:-1]}1")
    assert host.states() == ["foreign", "free"]
    assert host.output(f"{UNLIMITED} ci1 -- gpuslot run --gpu vfio -- sh -ec '{qemu} $GPUSLOT_QEMU_ARGS; echo $GPUSLOT_SLOT'") == "slot1"
    assert host.states() == ["foreign", "leased"]
    host.run(f"gpuslot cancel slot1; kill {qemu_with(host, CARDS[0])}")
    until(lambda: host.states() == ["free", "free"], "both machines to end")


def test_the_manuals_command_for_any_other_machine(host):
    """With the memory that this guest can spare, and stopped before it would boot."""
    line = example("qemu", "gpuslot run").strip().replace("-m 8G", "-m 64 -S -display none -nic none -daemonize").replace("disk.img", "-snapshot /srv/blank.img")
    host.run(f"cd /tmp; {UNLIMITED} ci1 -- {line}")
    assert sorted(states := host.states()) == ["free", "leased"] and qemu_with(host, CARDS[states.index("leased")])
    host.run("gpuslot cancel --all")
