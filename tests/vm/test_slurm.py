"""Debian 13's Slurm on cgroup v2, where a BPF program keeps a task to its GPUs."""

import pytest
from host import IMAGE, OPENS, run_command
from machine import until

TASK = f"""#!/bin/sh -e
told=$(eval "$(gpuslot env)"; echo $GPUSLOT_SLOT)
echo $({OPENS.format('/srv/probe')}) $told $(gpuslot run --wait 0 -- sh -c 'echo $GPUSLOT_SLOT; sleep 5')
"""
# As sshd logs a user in.
LOGIN = """import ctypes, os, sys
pam, handle, no_conversation = ctypes.CDLL("libpam.so.0", ctypes.RTLD_GLOBAL), ctypes.c_void_p(), (ctypes.c_void_p * 2)(1, 0)
assert pam.pam_start(b"sshd", b"ci1", no_conversation, ctypes.byref(handle)) == 0 and pam.pam_acct_mgmt(handle, 0x8000) == 0
pam.pam_getenv.restype = ctypes.c_char_p
os.environb[b"SLURM_JOB_ID"] = pam.pam_getenv(handle, b"SLURM_JOB_ID")
os.execvp("setpriv", ["setpriv", "--reuid=ci1", "--regid=ci1", "--init-groups", "env", "-C", "/home/ci1", "HOME=/home/ci1",
                      "XDG_RUNTIME_DIR=/run/user/1000", "sh", "-ec", sys.stdin.read()])
"""
# Each runs /srv/job as a job with two GPUs, of which `gpuslot run` takes one.
SUBMITTERS = {"sbatch": "sbatch -Q --wait -o /dev/null --gres=gpu:2 {} /srv/job",
              "salloc": "script -qec 'SHELL=/srv/job salloc --gres=gpu:2 {}' /dev/null",
              "srun": "srun --gres=gpu:2 {} /srv/job"}


@pytest.fixture(scope="module")
def cluster(installed):
    host = installed
    host.run("busybox ip address replace 127.0.0.2/8 dev lo")  # Slurm resolves no name on a host that has only 127.0.0.1
    host.run("""cd /etc/slurm; gpuslot export slurm -o gres.conf; printf '%s\\n' 'Name=shard Count=6' 'Name=fpga File=/dev/full' >>gres.conf
        gpuslot export slurm --for cgroup.conf -o cgroup.conf
        printf '%s\\n' ClusterName=guest SlurmctldHost=guest SlurmUser=slurm StateSaveLocation=/var/lib/slurm/slurmctld MpiDefault=none \
          SlurmdSpoolDir=/var/lib/slurm/slurmd SelectTypeParameters=CR_CPU MessageTimeout=60 PropagateResourceLimits=NONE \
          PrologFlags=Contain KillWait=5 LaunchParameters=use_interactive_step >slurm.conf
        gpuslot export slurm --for slurm.conf | sed 's/^GresTypes=gpu/&,shard,fpga/; s/ Gres=.*/&,shard:6,fpga:1/' >>slurm.conf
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
    slurm.run("systemctl stop slurmd '*slurmstepd.scope'; gpuslot setup")
    assert not slurm.succeeds("ls -d /sys/fs/cgroup/system.slice/*slurmstepd.scope")
    slurm.run("systemctl start slurmd")
    until(lambda: slurm.output("sinfo -ho %t", code=None) == "idle", "the node")
    assert "slurmstepd.scope" in slurm.output("systemctl list-units --type=scope --state=running")
    probe = f"sh -c '{OPENS.format('/srv/probe')}'"
    assert slurm.output(f"srun --gres=gpu:1 {probe}", user="ci1").split() == slurm.nodes("slot0") and slurm.output(probe, user="ci1") == ""


def write_job(slurm, script):
    slurm.write("/srv/job", f"#!/bin/sh\nexec >/home/ci1/said 2>&1\n{script}\n")
    slurm.run("chmod 755 /srv/job; rm -f /home/ci1/said")


@pytest.mark.parametrize("submitter", ["sbatch", "salloc"])
def test_a_fence_opens_no_device_that_slurm_has_denied(slurm, submitter):
    write_job(slurm, f"gpuslot run --fence --gpu slot1 -- sh -c '{OPENS.format('/srv/probe')}; test -r /dev/full || echo denied'")
    slurm.run(SUBMITTERS[submitter].format(""), user="ci1")
    assert slurm.output("cat /home/ci1/said").split() == [*slurm.nodes("slot1"), "denied"]


@pytest.mark.parametrize("submitter,end", [("sbatch", "scancel"), ("sbatch", "time limit"), ("sbatch", "exit"), ("salloc", "scancel"), ("srun", "scancel")])
def test_the_end_of_slurms_job_ends_all_of_ours_and_leaves_no_cgroup(slurm, submitter, end):
    container = f"{run_command('podman', 'any', '-d')} {IMAGE} sleep 9999"
    rest = "true" if end == "exit" else "exec sleep 9998"
    write_job(slurm, f"gpuslot run -- sh -ec '{container}; trap \"\" TERM; setsid -f sleep 9998; echo started; {rest}'")
    slurm.run(f"setsid -f sh -c \"{SUBMITTERS[submitter].format('--time=1' if end == 'time limit' else '')}\" </dev/null &>/dev/null", user="ci1")
    until(lambda: "started" in slurm.output("cat /home/ci1/said", code=None), "the job")
    if end == "scancel":
        slurm.run("scancel --user=ci1")
    until(lambda: not slurm.output("squeue -h") and slurm.states() == ["free"] * 3, "the job's end")
    until(lambda: not slurm.output("find /sys/fs/cgroup -name 'job_*' -o -name 'gpuslot-job-*'"), "its cgroups to go")
    assert not slurm.succeeds("pgrep -u ci1 -x sleep") and slurm.output("sinfo -ho %t") == "idle"


def test_a_login_that_a_job_has_adopted_gets_that_jobs_gpus(slurm):
    slurm.write("/etc/pam.d/sshd", "account required pam_slurm_adopt.so\n")
    slurm.write("/srv/login.py", LOGIN)
    slurm.run("sbatch -Q -o /dev/null --gres=gpu:1 --wrap 'sleep 9998'")
    slurm.run("sbatch -Q -o /dev/null --gres=gpu:1 --wrap 'sleep 9998'", user="ci1")
    try:
        until(lambda: slurm.output("pgrep -cx sleep", code=None) == "4", "both jobs and their extern steps")
        container = f"{run_command('podman', 'any', '--rm')} {IMAGE} sh -c 'echo $GPUSLOT_SLOT'"
        script = f"gpuslot run printenv GPUSLOT_SLOT; gpuslot run -- {container}; gpuslot run --gpus 2 true 2>/dev/null || echo $?"
        assert slurm.output("python3 /srv/login.py", input=script).split() == ["slot1", "slot1", "69"]
    finally:
        slurm.run("scancel --partition=all")
        until(lambda: not slurm.output("squeue -h"), "the jobs to end")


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
