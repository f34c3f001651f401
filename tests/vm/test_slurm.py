"""Debian 13's Slurm on cgroup v2, where a BPF program keeps a task to its GPUs."""

import pytest
from host import OPENS
from machine import until

TASK = f"""#!/bin/sh -e
told=$(eval "$(gpuslot env)"; echo $GPUSLOT_SLOT)
echo $({OPENS.format('/srv/probe')}) $told $(gpuslot run --wait 0 -- sh -c 'echo $GPUSLOT_SLOT; sleep 5')
"""


@pytest.fixture(scope="module")
def cluster(installed):
    host = installed
    host.run("busybox ip address replace 127.0.0.2/8 dev lo")  # Slurm resolves no name on a host that has only 127.0.0.1
    host.run("""cd /etc/slurm; gpuslot export slurm -o gres.conf; echo Name=shard Count=6 >>gres.conf
        gpuslot export slurm --for cgroup.conf -o cgroup.conf
        printf '%s\\n' ClusterName=guest SlurmctldHost=guest SlurmUser=slurm StateSaveLocation=/var/lib/slurm/slurmctld MpiDefault=none \
          SlurmdSpoolDir=/var/lib/slurm/slurmd SelectTypeParameters=CR_CPU MessageTimeout=60 PropagateResourceLimits=NONE >slurm.conf
        gpuslot export slurm --for slurm.conf | sed 's/^GresTypes=gpu/&,shard/; s/ Gres=.*/&,shard:6/' >>slurm.conf
        echo PartitionName=all Nodes=ALL Default=YES OverSubscribe=FORCE:8 >>slurm.conf
        systemctl start munge slurmctld slurmd""")
    host.run("rm /srv/probe/$(ls /sys/bus/pci/devices/0000:00:04.0/drm | grep ^card)")  # a plain display, which is not Slurm's to hide
    host.write("/srv/task", TASK)
    until(lambda: host.output("chmod 755 /srv/task; sinfo -ho %t", code=None) == "idle", "the node")
    assert host.output("sinfo --version").split()[1] >= "24.11"
    yield
    host.run("systemctl stop slurmd slurmctld munge; rm /etc/slurm/*.conf")
    host.copy_nodes()


@pytest.fixture
def slurm(cluster, host):
    return host


@pytest.mark.parametrize("binding", ["--gpus-per-task=1", "--gres=gpu:2 --gpu-bind=single:1"])
@pytest.mark.parametrize("gres", ["", "SLURM_CONF=/tmp/detect/slurm.conf"], ids=["listed", "autodetect"])
def test_each_task_has_the_gpu_that_its_cgroup_allows(slurm, binding, gres):
    slurm.write("/tmp/detect/gres.conf", "AutoDetect=full\n")
    lines = [line.split() for line in slurm.output(f"srun -n2 {binding} env {gres} /srv/task", user="ci1").splitlines()]
    assert lines == [[*slurm.nodes(line[-1]), line[-1], line[-1]] for line in lines] and len({line[-1] for line in lines}) == 2


def test_a_job_keeps_to_its_gpus_and_one_with_none_gets_none(slurm):
    slurm.run("srun --gres=gpu:1 gpuslot run --gpu any-2 true", user="ci1", code=69)
    slurm.run("srun gpuslot run true", user="ci1", code=69)


def test_a_fenced_job_stays_behind_slurms_filter_or_says_that_it_has_none(slurm, user):
    lines = slurm.output(f"srun --gres=gpu:1 gpuslot run --fence -- sh -c 'cat /proc/self/cgroup; {OPENS.format('/srv/probe')}'", user=user).split()
    assert "/job_" in lines[0] and lines[1:] == slurm.nodes("slot0")
    # Slurm's filter allows no other below it, so a job that has only a part of Slurm's GPUs gets variables alone.
    assert "--gpu all" in slurm.run("srun --gres=gpu:2 gpuslot run --fence true", user=user, code=1).stderr
    assert slurm.output("srun --gres=gpu:2 gpuslot run -- gpuslot status --json", user=user).count('"isolation": "none"') == 1


def test_a_job_keeps_its_gpu_under_the_guard_after_slurmd_has_started_again(slurm):
    slurm.run("for status in /sys/class/drm/card*-Virtual-*/status; do echo off >$status; done")
    slurm.configure("unleased: deny")
    slurm.run("systemctl stop slurmd '*slurmstepd.scope'; systemctl start slurmd")
    until(lambda: slurm.output("sinfo -ho %t", code=None) == "idle", "the node")
    probe = f"sh -c '{OPENS.format('/srv/probe')}'"
    assert slurm.output(f"srun --gres=gpu:1 {probe}", user="ci1").split() == slurm.nodes("slot0") and slurm.output(probe, user="ci1") == ""


def test_shards_of_one_gpu_run_together(slurm):
    job = "srun --gres=shard:1 gpuslot run --wait 0 -- sh -c 'echo $GPUSLOT_SLOT; touch $0; until test -e a -a -e b; do sleep 1; done'"
    assert slurm.output(f"{job} a & {job} b; wait $!", user="ci1").split() == ["slot0", "slot0"]


def test_the_unit_for_sync_drains_the_node_and_leaves_anothers_drain(slurm):
    def state():
        return slurm.output("sinfo -ho '%t %E'")

    slurm.run("cp /usr/share/doc/gpuslot/examples/slurm/gpuslot-slurm.service /run/systemd/system; systemctl start gpuslot-slurm; gpuslot offline slot2")
    try:
        until(lambda: state().startswith("drain gpuslot: slot2"), "the drain")
        slurm.run("gpuslot online slot2")
        until(lambda: state() == "idle given back by gpuslot", "the node to be given back")
        slurm.run("scontrol update NodeName=guest State=DRAIN Reason=fan; gpuslot offline slot2; gpuslot sync slurm; gpuslot online slot2; gpuslot sync slurm")
        assert state() == "drain fan"
    finally:
        slurm.run("systemctl stop gpuslot-slurm; scontrol update NodeName=guest State=RESUME || true")
