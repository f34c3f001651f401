"""Verdicts, with the real kernel's log and systemd's socket."""

from host import PCI
from machine import until


def test_the_kernels_records_reach_the_right_job_and_no_other(host):
    def make_record(slot, value):
        host.run(f"echo {value} >/sys/bus/pci/devices/{PCI[slot]}/msi_bus")

    make_record("slot0", 0)
    host.run("sleep 2; rm -f /tmp/end")
    for slot in PCI:
        host.run(f"setsid -f gpuslot run --gpu {slot} -- sh -c 'until test -e /tmp/end; do sleep 1; done; exit 3' 2>{slot}.log", user="ci1")
    until(lambda: host.states() == ["leased"] * 3, "the jobs")
    make_record("slot0", 1)
    make_record("slot1", 1)
    host.run(f"printf '<3>virtio-pci {PCI['slot2']}: device wedged, needs recovery\\n DEVICE=+pci:{PCI['slot2']}\\n' >/dev/kmsg; touch /tmp/end")
    until(lambda: not host.succeeds("grep -qx gpuslot /proc/[0-9]*/comm"), "the jobs to end")
    told = {slot: [line.partition("] ")[2] for line in host.output(f"cat {slot}.log", user="ci1").splitlines()] for slot in PCI}
    assert told == {slot: [f"virtio-pci {PCI[slot]}: MSI/MSI-X allowed for future drivers"] * (slot != "slot2") for slot in PCI}
    assert host.states() == ["free"] * 3 and not host.succeeds("dmesg", user="ci1")


def test_the_service_starts_on_demand_fences_the_probe_and_ends_when_idle(host):
    host.configure("health: {probe: 'for node in /srv/probe/render*; do ! (: <>$node) 2>/dev/null || basename $node; done; false'}")
    host.run("systemctl stop gpuslot.service")
    errors = host.run("gpuslot run --gpu slot1 --fault-code 42 false", user="ci1", code=42).stderr
    assert errors.splitlines()[1:] == [f"gpuslot: slot1: {host.nodes('slot1')[1]}"]
    assert host.succeeds("systemctl is-active gpuslot.service")
    until(lambda: host.output("systemctl show -P ActiveState gpuslot.service") == "inactive", "the service to end")


def test_a_container_that_fails_has_its_card_probed(host, user, engine):
    host.configure("health: {probe: 'false'}")
    host.once("slot1", "true", engine=engine, user=user)
    until(lambda: host.states() == ["free"] * 3, "the lease to end")
    host.once("slot1", "exit 3", engine=engine, user=user, code=3)
    until(lambda: not host.slots()["slot1"]["holders"], "the verdict")
    assert host.states() == ["free", "unhealthy", "free"] and host.events("released")[-1]["exit_code"] == 3


def test_the_operator_is_told_through_the_journal_and_notify(host):
    # The service's own sandbox has /root read-only, and a /tmp of its own.
    host.configure("health: {probe: 'test ! -e /run/dead'}\nnotify: 'echo $GPUSLOT_EVENT $GPUSLOT_SLOT | tee -a /root/told >>/tmp/told'")
    since = host.output("rm -f /root/told /tmp/told; touch /run/dead; sleep 1; date +%s")
    host.run("gpuslot run --gpu slot1 --fault-code 42 false", user="ci1", code=42)
    assert "slot1" in host.run("gpuslot doctor", code=1).stdout
    host.run("rm /run/dead; gpuslot check")
    until(lambda: host.output("cat /root/told /tmp/told || true").splitlines() == ["fault slot1", "recovered slot1"] * 2, "both notices")
    for priority, event in (("err", "fault"), ("notice", "recovered")):
        [line] = host.output(f"journalctl --sync; journalctl -t gpuslot -p {priority}..{priority} --since @{since} -o cat").splitlines()
        assert line.startswith(event) and "slot1" in line


def test_the_service_is_woken_by_the_kernels_records_and_not_by_their_absence(host):
    def wakings(meanwhile):
        count = "awk '/^voluntary/ {print $2}' /proc/$(systemctl show -P MainPID gpuslot.service)/status"
        before, after = host.output(f"sleep 3; {count}; for each in $(seq 60); do sleep 0.1; {meanwhile}; done; {count}").split()
        return int(after) - int(before)

    job = host.output("gpuslot run --detach --gpu slot0 sleep 999", user="ci1")
    until(lambda: host.states()[0] == "leased", "the job")
    assert wakings("true") < 40 and wakings(f"echo 1 >/sys/bus/pci/devices/{PCI['slot0']}/msi_bus") >= 60
    assert host.states() == ["leased", "free", "free"]
    host.run(f"gpuslot cancel {job}; gpuslot wait {job}", user="ci1", code=143)
