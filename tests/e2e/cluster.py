"""A one-node Slurm cluster in the lab: Debian's slurmctld, slurmd and munged, over loopback."""

import os
import shutil
import socket
import tempfile
from pathlib import Path

from processes import until

FOLDER = Path("/etc/slurm")
# Where the machine also has cgroup v1, Slurm refuses to use v2.
IS_HYBRID = "devices:" in Path("/proc/self/cgroup").read_text()
VERSION_1 = Path("/run/lab/slurm-cgroups")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def write_configuration(world):
    """Everything about GPUs is what `gpuslot export slurm` says."""
    def exported(name):
        return world.gpuslot("export", "slurm", "--for", name).stdout

    cgroups = f"CgroupPlugin=cgroup/v1\nCgroupMountpoint={VERSION_1}\n" if IS_HYBRID else "CgroupPlugin=cgroup/v2\nIgnoreSystemd=yes\n"
    lines = exported("slurm.conf").replace(" Gres=", " NodeAddr=127.0.0.1 Gres=")
    world.write(FOLDER / "gres.conf", exported("gres.conf"))
    world.write(FOLDER / "cgroup.conf", cgroups + exported("cgroup.conf"))
    world.write(FOLDER / "slurm.conf", f"""ClusterName=lab
SlurmctldHost={socket.gethostname().partition(".")[0]}(127.0.0.1)
SlurmctldPort={free_port()}
SlurmdPort={free_port()}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation=/run/lab/slurm
SlurmdSpoolDir={tempfile.mkdtemp(dir=os.environ["LAB_SCRATCH"])}
SchedulerParameters=batch_sched_delay=0
SelectTypeParameters=CR_CPU
MpiDefault=none
PropagateResourceLimits=NONE
{lines}PartitionName=all Nodes=ALL Default=YES OverSubscribe=FORCE:8
""")


def start_munge(world):
    socket_file = Path("/run/munge/munge.socket.2")
    socket_file.parent.mkdir(exist_ok=True)
    socket_file.unlink(missing_ok=True)
    world.spawn("munged", "--foreground", "--force")
    until(socket_file.exists, "munged")


def start(world, nodes=(["slurmd"],)):
    """`nodes` has the command of each slurmd."""
    shutil.rmtree("/run/lab/slurm", ignore_errors=True)
    for folder in ("/run/lab/slurm", "/sys/fs/cgroup/system.slice"):
        Path(folder).mkdir(parents=True, exist_ok=True)
    for controller in ("freezer", "devices", "cpuset", "memory") if IS_HYBRID else ():
        (VERSION_1 / controller).mkdir(parents=True, exist_ok=True)
        world.mount("-t", "cgroup", "-o", controller, "cgroup", VERSION_1 / controller)
    start_munge(world)
    log = open("/run/lab/slurm/log", "a")
    daemons = [world.spawn(*command, "-D", stdout=log, stderr=log) for command in (["slurmctld"], *nodes)]

    def is_idle():
        assert [daemon.poll() for daemon in daemons] == [None] * len(daemons), Path(log.name).read_text()
        return world.run("sinfo", "-ho", "%t", code=None).stdout.strip() == "idle"

    until(is_idle, "the node to come up")


def drain(world):
    world.run("scancel", "--partition=all")
    until(lambda: not world.run("squeue", "-h").stdout, "the jobs to end")
