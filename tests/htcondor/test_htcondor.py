"""HTCondor's real daemons in the lab, over loopback. See docs/testing.md."""

import os
import re
import shutil
import signal
from pathlib import Path

import pytest
from cards import AGENT, UUID1, card_file, described
from processes import kill, until
from world import variables

TOOLS = f"{os.environ['HTCONDOR']}/usr"
LOCAL = Path("/run/lab/condor")
ID = {"slot0": "1", "slot1": UUID1}
GPU_ID = {"slot0": 1129, "slot1": 1128}


class Pool:
    def __init__(self, world, folder):
        self.world, self.folder, self.jobs = world, folder, 0
        self.env = ["env", f"PATH={TOOLS}/bin:{TOOLS}/sbin:{os.environ['PATH']}", f"CONDOR_CONFIG={LOCAL}/config"]

    def run(self, *words, **options):
        return self.world.run(*self.env, *words, **options).stdout

    def start(self, more="", prefix=()):
        shutil.rmtree(LOCAL, ignore_errors=True)
        self.world.run("install", "-d", "-o", "ci3", *(LOCAL / name for name in (".", "log", "spool", "lock", "run", "config.d")))
        self.world.run("install", "-d", "-o", "ci3", self.folder / "execute")
        owner = LOCAL.stat()
        (LOCAL / "config").write_text(f"""RELEASE_DIR = {TOOLS}
LIBEXEC = $(RELEASE_DIR)/libexec/condor
LOCAL_DIR = {LOCAL}
LOCK = {LOCAL}/lock
RUN = {LOCAL}/run
EXECUTE = {self.folder}/execute
LOCAL_CONFIG_DIR = {LOCAL}/config.d
CONDOR_IDS = {owner.st_uid}.{owner.st_gid}
CONDOR_HOST = 127.0.0.1
COLLECTOR_HOST = 127.0.0.1:0
NETWORK_INTERFACE = 127.0.0.1
BIND_ALL_INTERFACES = false
CONDOR_DEVELOPERS_COLLECTOR = NONE
USE_SHARED_PORT = false
DAEMON_LIST = MASTER COLLECTOR NEGOTIATOR SCHEDD STARTD
SEC_DEFAULT_AUTHENTICATION = REQUIRED
SEC_DEFAULT_AUTHENTICATION_METHODS = FS
ALLOW_READ = *
ALLOW_WRITE = *
ALLOW_DAEMON = *
ALLOW_NEGOTIATOR = *
ALLOW_ADMINISTRATOR = root@* ci3@*
TRUST_UID_DOMAIN = true
BASE_CGROUP =
NUM_CPUS = 8
RUNBENCHMARKS = false
NEGOTIATOR_INTERVAL = 1
NEGOTIATOR_CYCLE_DELAY = 1
NEGOTIATOR_MIN_INTERVAL = 1
SCHEDD_INTERVAL = 1
SCHEDD_MIN_INTERVAL = 1
UPDATE_INTERVAL = 1
CLAIM_WORKLIFE = 0
{more}
""")
        self.world.gpuslot("export", "htcondor", "--config", "--output", LOCAL / "config.d/50-gpuslot.conf")
        self.master = self.world.spawn(*prefix, *self.env, "condor_master", "-f")
        self.wait_for_startd()

    def wait_for_startd(self):
        def is_up():
            assert self.master.poll() is None, self.master.communicate()
            return "slot1@" in self.run("condor_status", "-af", "Name", code=None)

        until(is_up, "the startd")

    def stop(self):
        self.master.send_signal(signal.SIGQUIT)
        self.master.wait(60)

    def startd_pid(self):
        return int(re.findall(r"PID = (\d+)", (LOCAL / "log/StartLog").read_text())[-1])

    def submit(self, script, gpus=1, user="ci1", more=""):
        """The job runs the script, prints "ready", and stays until its file `stop` exists."""
        self.jobs += 1
        base = self.folder / f"job{self.jobs}"
        self.world.write(f"{base}.sh", f"#!/bin/sh\nPATH=/usr/local/bin:/usr/bin\n{{ {script}\necho ready; }} >{base}.out 2>&1\n"
                         f"until [ -e {base}.stop ]; do sleep 0.1; done\n", 0o755)
        self.run("condor_submit", "-", user=user, input=f"executable = {base}.sh\ninitialdir = {self.folder}\nrequest_gpus = {gpus}\n"
                 f"request_memory = 32\nrequest_disk = 1024\n{more}\nqueue\n")
        return base

    def output(self, job):
        path = job.with_suffix(".out")
        return until(lambda: path.exists() and re.fullmatch(r"(?s)(.*)ready\n", path.read_text()), "the job", 120)[1]

    def finish(self, job):
        job.with_suffix(".stop").touch()

    def sync(self):
        return self.run("gpuslot", "sync", "htcondor")

    def offline(self):
        address = (LOCAL / "log/.startd_address").read_text().splitlines()[0]
        return set(re.findall(r"[\w-]+", self.run("condor_status", "-direct", address, "-af", "OfflineGPUs", code=None))) - {"undefined"}


@pytest.fixture
def pool(world, folder):
    made = Pool(world, folder)
    yield made
    made.stop()


def uuids(host):
    return [gpu["uuid"] for gpu in described(host)["gpus"] if "uuid" in gpu]


def compute(pid, slot):
    queue = Path(f"/sys/class/kfd/kfd/proc/{pid}/queues/0")
    queue.mkdir(parents=True)
    (queue / "gpuid").write_text(str(GPU_ID[slot]))
    return queue.parent.parent


def test_two_jobs_get_different_gpus_and_a_third_gets_none(pool, world, folder):
    world.run("sh", "-c", f"cp $GPUSLOT_BUILD/tests/lab/libkfd-standin.so $GPUSLOT_BUILD/tests/lab/rocm-agents {folder}; chmod a+rw /dev/kfd /dev/dri/*")
    pool.start()
    script = f"LD_PRELOAD={folder}/libkfd-standin.so {folder}/rocm-agents; gpuslot run --wait=0 printenv GPUSLOT_SLOT 2>/dev/null || echo $?"
    jobs = [pool.submit(script), pool.submit(script), pool.submit(script, gpus=0)]
    assert sorted(pool.output(job).splitlines() for job in jobs) == [[AGENT["slot0"], "slot0"], [AGENT["slot1"], "slot1"], ["69"]]


def test_a_job_keeps_its_gpu_under_the_guard(pool, world, folder):
    world.run("sh", "-c", f"cp $GPUSLOT_BUILD/tests/lab/libkfd-standin.so $GPUSLOT_BUILD/tests/lab/rocm-agents {folder}; chmod a+rw /dev/kfd /dev/dri/*")
    world.write("/etc/condor/condor_config", "")
    world.configure("unleased: deny")
    service = "/sys/fs/cgroup/system.slice/condor.service"
    pool.start(prefix=["sh", "-ec", f'mkdir -p {service}; echo 0 >{service}/cgroup.procs; gpuslot admit; exec "$@"', "-"])
    script = f"LD_PRELOAD={folder}/libkfd-standin.so {folder}/rocm-agents"
    assert pool.output(pool.submit(script, user="outsider")).strip() in AGENT.values()
    assert world.run("sh", "-c", script, user="outsider", code=None).stdout == ""


@pytest.mark.parametrize("user", ["ci1", "outsider"])
def test_on_a_mixed_host_each_vendor_has_its_own_variable(pool, world, user):
    world.fresh("every-vendor")
    pool.start()
    seen = variables(pool.output(pool.submit("env", gpus=4, user=user)))
    assert [seen[f"{name}_VISIBLE_DEVICES"] for name in ("ROCR", "HIP", "CUDA")] == ["0", "0", ",".join(uuids("every-vendor"))]
    assert seen["GPUSLOT_SLOT"] == "slot2,slot3,slot4,slot5"
    assert world.slot("slot2")["state"] == ("leased" if user == "ci1" else "free")


@pytest.mark.parametrize("host,config,name,value", [
    ("nvidia", 'exclude: ["65:00.0"]', "CUDA", uuids("nvidia")[0]), ("two-radeon", 'exclude: ["0c:00.0"]', "ROCR", "1")])
def test_a_host_with_one_gpu(pool, world, host, config, name, value):
    world.fresh(host)
    world.configure(config)
    pool.start()
    assert pool.output(pool.submit(f"echo ${name}_VISIBLE_DEVICES", user="outsider")).strip() == value
    world.gpuslot("offline", "slot0")
    assert pool.sync() == f"{value} is taken away: offline\n"


def test_a_job_can_ask_for_memory_and_capability(pool, world):
    world.write("/usr/lib/libnvidia-ml.so.1", "").write_bytes(Path(f"{os.environ['GPUSLOT_BUILD']}/tests/lab/libnvml-standin.so").read_bytes())
    host = described("every-vendor")
    host["gpus"][3]["vram_mib"] = 12288
    world.fresh(host)
    pool.start()
    script = "echo $GPUSLOT_PCI"
    too_new = pool.submit(script, more="gpus_minimum_capability = 8.6")
    assert pool.output(pool.submit(script, more="gpus_minimum_memory = 20G")) == "0000:65:00.0\n"
    assert pool.output(pool.submit(script, more="gpus_minimum_memory = 15G")) == "0000:03:00.0\n"
    assert pool.output(pool.submit(script, more="gpus_minimum_capability = 7.5")) == "0000:17:00.0\n"
    assert not too_new.with_suffix(".out").exists()


def test_a_mig_job_gets_its_instance(pool, world):
    world.write("/usr/lib/libnvidia-ml.so.1", "").write_bytes(Path(f"{os.environ['GPUSLOT_BUILD']}/tests/lab/libnvml-standin.so").read_bytes())
    world.fresh("nvidia")
    pool.start()
    seen = variables(pool.output(pool.submit("env; grep DeviceUuid $_CONDOR_MACHINE_AD", more='require_gpus = Slot == "slot2"')))
    assert seen["CUDA_VISIBLE_DEVICES"] == world.slots()["slot2"]["gpus"][0]["uuid"]
    assert seen["CUDA_VISIBLE_DEVICES"].startswith("MIG-") and seen["NVIDIA_VISIBLE_DEVICES"] == "void"


def test_sync_takes_gpus_away_and_gives_them_back_with_no_restart(pool, world):
    pool.start()
    startd, stranger, power = pool.startd_pid(), world.spawn("cat").pid, card_file("slot0", "power/runtime_status")
    assert "right GPUs already" in pool.sync()
    for reason, begin, end in (
            ("offline", lambda: world.gpuslot("offline", "slot0"), lambda _: world.gpuslot("online", "slot0")),
            ("unhealthy", lambda: power.write_text("error"), lambda _: power.write_text("active")),
            ("leased to job", lambda: world.running_job("slot0"), lambda job: job.communicate()),
            ("in foreign use", lambda: compute(stranger, "slot0"), shutil.rmtree)):
        cause = begin()
        assert f"{ID['slot0']} is taken away: {reason}" in pool.sync() and pool.offline() == {ID["slot0"]}
        end(cause)
        assert "is given back" in pool.sync() and pool.offline() == set()

    world.gpuslot("offline", "slot1")
    pool.sync()
    first, second = (pool.submit("echo $_CONDOR_AssignedGPUs") for _ in range(2))
    assert pool.output(first).strip() == ID["slot0"]
    until(lambda: "no match" in pool.run("condor_q", "-allusers", "-af", "LastRejMatchReason"), "the second job to be turned down")
    world.gpuslot("online", "slot1")
    pool.sync()
    assert (pool.output(second).strip(), pool.startd_pid()) == (ID["slot1"], startd)


def test_a_sites_own_wrapper_is_kept(pool, world, folder):
    wrapper = world.write(folder / "wrapper", '#!/bin/sh\nexec env SITE=ours "$@"\n', 0o755)
    pool.start(f"USER_JOB_WRAPPER = {wrapper}")
    assert pool.output(pool.submit("echo $SITE")) == "ours\n"


def test_htcondors_own_jobs_are_not_foreign(pool, world):
    pool.start()
    job = pool.submit("env -i sleep 600 & echo $GPUSLOT_SLOT $!")
    slot, pid = pool.output(job).split()
    other = "slot1" if slot == "slot0" else "slot0"
    use = compute(pid, slot)
    assert world.slot(slot)["state"] == "leased" and "right GPUs already" in pool.sync()
    for lease in Path("/run/gpuslot/leases").iterdir():
        lease.unlink()  # as with no wrapper
    assert world.slot(slot)["state"] == "foreign" and "right GPUs already" in pool.sync()
    shutil.rmtree(use)
    compute(pid, other)
    assert f"{ID[other]} is taken away: in foreign use" in pool.sync()


def test_watch_follows_leases_a_lost_card_and_a_new_startd(pool, world):
    pool.start("MASTER_BACKOFF_CONSTANT = 0")
    world.spawn(*pool.env, "gpuslot", "sync", "htcondor", "--watch")
    holder = world.running_job("slot1")
    until(lambda: pool.offline() == {ID["slot1"]}, "the lease to count")
    old = pool.startd_pid()
    kill(old)
    until(lambda: pool.startd_pid() != old and pool.offline() == {ID["slot1"]}, "the new startd to be told")
    holder.communicate()
    until(lambda: pool.offline() == set(), "a GPU that was away at the start to come back")
    world.change_hardware({"gpus": [{"pci": "0000:0c:00.0", "driver": "amdgpu", "device": "73bf", "gfx": 100300, "render": 128, "unique_id": UUID1[4:]}]})
    until(lambda: pool.offline() == {ID["slot0"]}, "the lost card to count")
