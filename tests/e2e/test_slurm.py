"""`export slurm`, `env`, and requests inside an allocation."""

import json
import os
import re
import shutil
import socket
from pathlib import Path

import cluster
import pytest
from cards import AGENT, PCI, card_file, use_kfd
from processes import until
from world import HOSTILE, IMAGE, devices, served, stranger, variables

GRES = cluster.FOLDER / "gres.conf"
ROCM = "LD_PRELOAD={0}/libkfd-standin.so {0}/rocm-agents"


@pytest.fixture
def configured(world):
    """Slurm's index 0 is slot1, as that is ROCm's first GPU."""
    cluster.write_configuration(world)
    return world


@pytest.fixture
def slurm(configured, folder):
    configured.run("sh", "-c", f"cp $GPUSLOT_BUILD/tests/lab/libkfd-standin.so $GPUSLOT_BUILD/tests/lab/rocm-agents {folder}")
    cluster.start(configured)
    yield configured
    cluster.drain(configured)


def in_job(indices, *words):
    return ["env", "SLURM_JOB_ID=7", "SLURM_JOB_NODELIST=lab", *([f"SLURM_JOB_GPUS={indices}"] if indices else []), *words]


def gres_lines(world):
    return [variables(line.replace(" ", "\n")) for line in world.gpuslot("export", "slurm").stdout.splitlines() if line.startswith("Name")]


def test_a_fenced_job_stays_within_slurms_cgroup(slurm):
    line = "grep -v ^0:: /proc/self/cgroup" if cluster.IS_HYBRID else "grep -o '.*/job_[0-9]*' /proc/self/cgroup"
    as_ci1 = "setpriv --reuid=ci1 --regid=ci1 --init-groups"
    script = f'{line}; echo; gpuslot run --fence {line}; echo; {as_ci1} gpuslot run --fence {line}'
    own, of_root, of_user = slurm.run("srun", "--gres=gpu:1", "sh", "-ec", script).stdout.strip().split("\n\n")
    assert "job_" in own and own == of_root == of_user
    of_two = f"{line}; echo; {as_ci1} gpuslot run sh -c \"{line}; echo; gpuslot status --json\""
    own, of_user, status = slurm.run("srun", "--gres=gpu:2", "sh", "-ec", of_two).stdout.strip().split("\n\n")
    holders = [holder for slot in json.loads(status)["slots"] for holder in slot["holders"]]
    assert own == of_user and [holder["isolation"] for holder in holders] == ["fenced"] 


def test_two_jobs_get_different_gpus_and_keep_to_them(slurm, folder):
    script = f"""{ROCM.format(folder)}
        gpuslot run --wait=0 -- sh -c '{ROCM.format(folder)}'
        eval "$(gpuslot env)"; {ROCM.format(folder)}; echo $GPUSLOT_SLOT
        for node in $(echo $GPUSLOT_NODES | tr , ' ') /dev/dri/*; do cat $node 2>&1 | grep -c 'No such device'; done | tr -d '\\n'
        echo; cat"""
    jobs = [slurm.spawn("srun", "--gres=gpu:1", "--unbuffered", "sh", "-c", script) for _ in range(2)]
    seen = sorted([job.stdout.readline().strip() for _ in range(5)] for job in jobs)
    # /dev/kfd and its own two nodes, then card0, card1, card2, renderD128 and renderD129.
    assert seen == [[*[AGENT["slot0"]] * 3, "slot0", "11110101"], [*[AGENT["slot1"]] * 3, "slot1", "11111010"]]
    assert "No problem found" in slurm.gpuslot("doctor").stdout


def test_a_batch_job_and_its_containers_never_leave_the_allocation(slurm, folder):
    podman = " ".join(slurm.podman_run("--rm", *devices("any"), IMAGE, "rocm-agents", runtime="runc"))
    slurm.podman_users.add("root")
    script = slurm.write(folder / "job", f"""#!/bin/sh
        as-user root {podman}; gpuslot run -- as-user root {podman}
        for request in slot0 any-2; do gpuslot run --gpu $request true; echo $?; done
        srun --gres=none gpuslot run true 2>/dev/null; echo $?; echo end""")
    slurm.run("sbatch", "--gres=gpu:gfx1030:1", "-o", folder / "out", "-e", folder / "errors", script)
    output = until(lambda: (folder / "out").exists() and re.fullmatch(r"(?s)(.*)end\n", (folder / "out").read_text()), "the job")
    assert output[1].splitlines() == [AGENT["slot1"], AGENT["slot1"], "69", "69", "69"]
    assert "to which Slurm has given only slot1" in (folder / "errors").read_text()


def test_a_job_that_is_detached_inside_a_batch_job_stays_in_the_allocation(slurm, folder):
    script = slurm.write(folder / "job", f"""#!/bin/sh
        gpuslot wait $(gpuslot run -- gpuslot run --detach --output {folder}/out -- sh -c 'echo $GPUSLOT_SLOT; grep -c /job_ /proc/self/cgroup')""")
    slurm.run("sbatch", "--wait", "--gres=gpu:gfx1030:1", "-o", "/dev/null", script)
    slot, cgroups = (folder / "out").read_text().split()
    assert slot == "slot1" and cgroups != "0" and not slurm.events("--event=leased")[-1].get("nested")


@pytest.mark.parametrize("gres,seen", [("gpu:gfx1032:1", "slot0"), ("none", "69")])
def test_a_batch_job_ignores_the_gpus_of_the_step_that_submitted_it(slurm, folder, gres, seen):
    script = "gpuslot run printenv GPUSLOT_SLOT || echo $?"
    slurm.run("srun", "--gres=gpu:gfx1030:1", "sbatch", f"--gres={gres}", "-o", folder / "out", "-e", "/dev/null", "--wrap", script)
    assert until(lambda: (folder / "out").exists() and (folder / "out").read_text(), "the job").strip() == seen


def replace_in(name, old, new):
    path = cluster.FOLDER / name
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize("binding", [["--gpus-per-task=1"], ["--gres=gpu:2", "--gpu-bind=single:1"]])
@pytest.mark.parametrize("autodetect", [False, True])
def test_each_task_has_the_gpu_that_its_cgroup_allows(world, folder, binding, autodetect):
    world.fresh("eight-instinct")
    cluster.write_configuration(world)
    cluster.start(world)
    if autodetect:  # Debian's slurmd cannot detect these, so only gpuslot gets the file
        world.write(folder / "gres.conf", "AutoDetect=rsmi\n")
    as_ci1 = f"setpriv --reuid=ci1 --regid=ci1 --init-groups env {f'SLURM_CONF={folder}/slurm.conf' * autodetect}"
    task = world.write(folder / "task", f"""#!/bin/sh -e
        own=$(for node in /dev/dri/render*; do cat $node 2>&1 | grep -q 'No such device' && echo $node; done; true)
        told=$(eval "$({as_ci1} gpuslot env)"; echo $GPUSLOT_RENDER $ROCR_VISIBLE_DEVICES)
        echo $own $told $({as_ci1} gpuslot run --wait=0 sh -c 'echo $GPUSLOT_RENDER; touch {folder}/$SLURM_PROCID; until test -e {folder}/0 -a -e {folder}/1; do sleep 0.1; done')
        """, 0o755)
    lines = [line.split() for line in world.run("srun", "-n2", *binding, task).stdout.splitlines()]
    selectors = {gpu["render"]: gpu["uuid"] or "0" for slot in world.slots().values() for gpu in slot["gpus"]}
    assert lines == [[line[0], line[0], selectors[line[0]], line[0]] for line in lines] and len({line[0] for line in lines}) == 2
    cluster.drain(world)


def test_a_bound_task_with_no_cgroup_to_tell_gets_an_error_but_its_jobs_containers_do_not(slurm):
    bound = ["SLURM_GPUS_PER_TASK=1", "SLURM_LOCALID=1"]
    assert "it may be another task's" in slurm.run(*in_job("0", *bound, "gpuslot", "env"), code=1).stderr
    slurm.podman_users.add("root")
    podman = slurm.podman_run("--rm", *devices("any"), IMAGE, "rocm-agents", runtime="runc")
    seen = slurm.run("srun", "-n2", "--gpus-per-task=1", "gpuslot", "run", "as-user", "root", *podman).stdout
    assert sorted(seen.splitlines()) == sorted(AGENT.values())


def test_with_autodetect_a_job_that_has_every_gpu_needs_no_cgroup(configured):
    GRES.write_text("AutoDetect=rsmi\n")
    assert configured.run(*in_job("0,1", "gpuslot", "run", "--gpu=all", "printenv", "GPUSLOT_SLOT")).stdout == "slot0,slot1\n"
    configured.gpuslot("doctor")


def test_shards_of_one_gpu_run_together_and_keep_local_jobs_out(configured):
    GRES.write_text("Name=gpu File=/dev/dri/renderD128\nName=gpu File=/dev/dri/renderD129\nName=shard Count=8\n")
    replace_in("slurm.conf", "GresTypes=gpu", "GresTypes=gpu,shard")
    replace_in("slurm.conf", "Gres=gpu:gfx1030:1,gpu:gfx1032:1", "Gres=gpu:2,shard:8")
    cluster.start(configured)

    def shard(*command):
        return configured.spawn("srun", "--gres=shard:1", "--unbuffered", *command, "sh", "-c", "echo $GPUSLOT_SLOT $$; exec cat")

    use_kfd(int(shard().stdout.readline()), queue_on="slot1")  # one that does not go through gpuslot
    first = shard("gpuslot", "run", "--wait=0").stdout.readline().split()[0]
    local = configured.waiting_job("slot1")
    assert first == shard("gpuslot", "run", "--wait=0").stdout.readline().split()[0] == "slot1" and local.poll() is None
    whole = configured.run(*in_job("0", "gpuslot", "run", "--wait=0", "true"), code=75)
    assert "slot1" in whole.stderr
    in_one_job = ["env", "SLURM_SHARDS_ON_NODE=1", *in_job("1", "gpuslot", "run", "--wait=0")]
    assert configured.spawn(*in_one_job, "sh", "-c", "echo; cat").stdout.readline() == "\n"
    configured.run(*in_one_job, "true", code=75)
    cluster.drain(configured)
    assert served(local) == "slot1"


def node_state(world):
    return world.run("sinfo", "-ho", "%t %E").stdout.strip()


def test_sync_drains_the_node_and_gives_it_back(slurm):
    power = card_file("slot0", "power/runtime_status")
    assert "right GPUs already" in slurm.gpuslot("sync", "slurm").stdout
    for reason, begin, end in (
            ("offline", lambda: slurm.gpuslot("offline", "slot0"), lambda _: slurm.gpuslot("online", "slot0")),
            ("unhealthy", lambda: power.write_text("error"), lambda _: power.write_text("active")),
            ("leased to job", lambda: slurm.running_job("slot0", flags=["--name", HOSTILE]), lambda job: job.communicate()),
            ("in foreign use", lambda: use_kfd(stranger(slurm).pid, queue_on="slot0"), shutil.rmtree)):
        cause = begin()
        assert "is drained" in slurm.gpuslot("sync", "slurm").stdout and "already" in slurm.gpuslot("sync", "slurm").stdout
        assert node_state(slurm).startswith(f"drain gpuslot: slot0 ({PCI['slot0']}) is {reason}")
        slurm.run("srun", "--immediate=1", "--gres=gpu:1", "true", code=1)
        end(cause)
        assert "is given back" in slurm.gpuslot("sync", "slurm").stdout
        until(lambda: node_state(slurm) in ("idle none", "idle given back by gpuslot"))


def test_sync_leaves_slurms_own_jobs_and_anothers_drain_alone(slurm):
    node = slurm.run("sinfo", "-ho", "%N").stdout.strip()
    job = slurm.spawn("srun", "--gres=gpu:2", "--unbuffered", "sh", "-c", "echo $$; exec gpuslot run --gpu=slot0 cat")
    use_kfd(int(job.stdout.readline()), queue_on="slot1")
    until(lambda: slurm.states() == ["leased", "foreign"])
    assert "already" in slurm.gpuslot("sync", "slurm").stdout
    job.communicate()
    slurm.spawn("gpuslot", "sync", "slurm", "--watch")
    holder = slurm.running_job("slot1")
    until(lambda: node_state(slurm).startswith("drain gpuslot: slot1"))
    slurm.run("scontrol", "update", f"NodeName={node}", "State=DRAIN", "Reason=a fan")
    for step in (lambda: slurm.gpuslot("offline", "slot0"), holder.communicate, lambda: slurm.gpuslot("online", "slot0")):
        step()
        slurm.gpuslot("sync", "slurm")
        assert node_state(slurm) == "drain a fan"


def test_two_nodes_of_different_gpus_share_one_gres_conf(world, folder):
    """The second node has a /sys, a /dev and a /run/gpuslot of its own, in a mount namespace."""
    def node_lines(name):
        line = world.gpuslot("export", "slurm", f"--node={name}", "--for=slurm.conf").stdout.splitlines()[-1]
        return world.gpuslot("export", "slurm", f"--node={name}").stdout, f"{line} NodeAddr=127.0.0.1 NodeHostname={name} Port={cluster.free_port()}\n"

    world.fresh("eight-instinct")
    second = node_lines("second")
    world.run("sh", "-ec", f"mount -t tmpfs copy {folder}; cp -a /run/lab/host/sys/class /run/lab/host/sys/bus /run/gpuslot /dev/dri {folder}; "
                           f"mkdir {folder}/devices; cp -a /sys/devices/pci* /sys/devices/virtual {folder}/devices")
    world.undo.append(lambda: world.run("umount", "-l", folder))
    world.fresh("two-radeon")
    cluster.write_configuration(world)
    first = node_lines("first")
    GRES.write_text(first[0] + second[0])
    main = cluster.FOLDER / "slurm.conf"
    main.write_text(re.sub(r"(?m)^(SlurmdSpoolDir=.*)", r"\1/%n\nSlurmdPidFile=/run/lab/slurm/%n.pid", re.sub(r"(?m)^NodeName=.*\n", first[1] + second[1], main.read_text())))
    binds = " ".join(f"mount --bind {folder}/{source} {target};" for source, target in (
        ("class", "/sys/class"), ("bus", "/sys/bus"), ("gpuslot", "/run/gpuslot"), ("dri", "/dev/dri"),
        ("devices/virtual", "/sys/devices/virtual"), ("devices/pci0000:00", "/sys/devices/pci0000:00")))
    cluster.start(world, [["slurmd", "-N", "first"], ["unshare", "--mount", "sh", "-ec", f'{binds} exec slurmd -N second "$0"']])
    script = "echo $SLURMD_NODENAME $(gpuslot run sh -c 'cat $GPUSLOT_RENDER 2>&1 | grep -c No.such.device; gpuslot export ctest | grep -o gfx.*\\\"')"
    seen = world.run("srun", "-N2", "--gres=gpu:1", "sh", "-c", script).stdout
    assert sorted(seen.replace('"', "").splitlines()) == ["first 1 gfx1030", "second 1 gfx90a"]
    world.gpuslot("offline", "slot0")
    assert "first is drained" in world.gpuslot("sync", "slurm", "--node=first").stdout
    assert sorted(world.run("sinfo", "-Nho", "%N").stdout.split()) == ["first", "second"]
    assert world.run("srun", "--gres=gpu:1", "printenv", "SLURMD_NODENAME").stdout == "second\n"
    cluster.drain(world)


def test_our_index_is_slurms_in_a_file_written_by_hand(configured):
    GRES.write_text("Name=gpu Type=gfx1032 File=/dev/dri/renderD129\nName=gpu Type=gfx1030 File=/dev/dri/renderD128\n")
    cluster.start(configured)
    for kind, slot in (("gfx1032", "slot0"), ("gfx1030", "slot1")):
        assert configured.run("srun", f"--gres=gpu:{kind}:1", "gpuslot", "run", "printenv", "GPUSLOT_SLOT").stdout.strip() == slot


@pytest.mark.parametrize("host,count", [("eight-instinct", 8), ("partitioned", 63), ("every-vendor", 4), ("nvidia", 2)])
def test_slurmd_takes_the_export_in_our_order(world, host, count):
    world.fresh(host)
    cluster.write_configuration(world)
    cluster.start_munge(world)
    report = world.run("slurmd", "-G").stderr
    links = re.findall(r"Gres Name=gpu .* Links=(\S+)", report)
    assert [each.split(",").index("-1") for each in links] == list(range(count)), report
    assert "gres.conf" not in world.gpuslot("doctor", code=None).stdout


def test_the_export(world):
    world.fresh("eight-instinct")
    second = gres_lines(world)[1]
    assert second.pop("Cores").startswith("0")
    assert second == {"Name": "gpu", "Type": "gfx90a", "MultipleFiles": "/dev/dri/renderD129,/dev/dri/card1",
                      "Links": "0,-1,0,1,0,1,0,1", "Flags": "amd_gpu_env"}
    assert "NodeName=n7 Name=gpu" in world.gpuslot("export", "slurm", "--node=n7").stdout
    world.gpuslot("export", "slurm", "--node=n7\nx", code=2)
    world.fresh("every-vendor")
    world.configure('exclude: ["00:02.0"]')
    assert "0000:00:02.0 is in no slot" in world.gpuslot("export", "slurm").stderr
    assert [line.get("File") or line["MultipleFiles"] for line in gres_lines(world)] == [
        "/dev/dri/renderD128,/dev/dri/card2", "/dev/nvidia1", "/dev/nvidia0", "/dev/dri/renderD129,/dev/dri/card0"]


def test_env(configured):
    found = json.loads(configured.run(*in_job("1", "gpuslot", "env", "--json"), user="outsider").stdout)
    assert (found["nodes"], found["devices"]) == (["/dev/kfd", "/dev/dri/renderD129", "/dev/dri/card2"], ["vendor.com/gpu=slot0"])
    assert f"export GPUSLOT_PCI={PCI['slot1']}\n" in configured.gpuslot("run", "--gpu=slot1", "gpuslot", "env").stdout
    assert "in no job" in configured.gpuslot("env", code=1).stderr
    configured.run(*in_job("", "gpuslot", "env"), code=69)


def test_a_rootless_container_keeps_to_the_allocation(configured):
    def agents(request, *before, code=0):
        return configured.run(*in_job("0", *before, *configured.podman_run("--rm", *devices(request), IMAGE, "rocm-agents")), user="ci1", code=code)

    assert agents("any").stdout.strip() == agents("all").stdout.strip() == AGENT["slot1"]
    assert "Slurm has given only slot1" in agents("slot0", code=None).stderr
    configured.precreate = False
    assert agents("any", "gpuslot", "run").stdout.strip() == AGENT["slot1"]


def test_a_confined_waiter_keeps_no_other_gpu_from_those_behind_it(configured):
    holder = configured.running_job("slot1")
    waiter = configured.spawn(*in_job("0", "gpuslot", "run", "printenv", "GPUSLOT_SLOT"), user="ci2")
    until(configured.waiting)
    assert configured.running_job("any", flags=["--wait=0"]).slots == "slot0"
    holder.communicate()
    assert waiter.communicate()[0] == "slot1\n"


def test_half_a_slot_and_a_scheduler_that_is_itself_a_job(configured):
    assert configured.gpuslot("run", "--gpu=all", *in_job("0", "gpuslot", "run", "printenv", "GPUSLOT_PCI")).stdout.strip() == PCI["slot1"]
    configured.configure('slots: {both: ["09:00.0", "0c:00.0"]}')
    assert configured.run(*in_job("0", "gpuslot", "run", "printenv", "GPUSLOT_PCI")).stdout.strip() == PCI["slot1"]
    configured.run(*in_job("0", "gpuslot", "run", "--gpu=both", "true"), code=69)


@pytest.mark.parametrize("indices,gres,message", [
    ("2", None, "has no GPU '2'"), ("0,x", None, "has no GPU 'x'"), ("0", "", "has no GPU '0'"), ("0", "AutoDetect=rsmi", "AutoDetect"),
    ("0", "Name=gpu File=/dev/dri/renderD140", "not those of one GPU"),
    ("0", "Name=gpu MultipleFiles=/dev/dri/renderD128,/dev/dri/card2", "not those of one GPU")])
def test_an_index_that_cannot_be_mapped_is_an_error(configured, indices, gres, message):
    if gres is not None:
        GRES.write_text(gres)
    for command in (["env"], ["run", "true"], ["wait"]):
        assert message in configured.run(*in_job(indices, "gpuslot", *command), code=1).stderr


def test_a_slurm_that_hands_out_no_gpus_confines_nothing(configured):
    configured.run(*in_job("", "gpuslot", "run", "true"), code=69)
    GRES.unlink()
    configured.run(*in_job("", "gpuslot", "run", "--gpu=any-2", "true"))


@pytest.mark.parametrize("name,old,new,finding", [
    ("cgroup.conf", "ConstrainDevices=yes", "#ConstrainDevices=yes", "lacks ConstrainDevices=yes"),
    ("slurm.conf", "task/cgroup", "task/affinity", "lacks TaskPlugin=task/cgroup"),
    ("gres.conf", "renderD129", "renderD131", "are not those of one GPU"),
    ("gres.conf", "MultipleFiles=/dev/dri/renderD129,/dev/dri/card2", "File=/dev/dri/renderD129", "leaves out /dev/dri/card2"),
    ("gres.conf", "Name=gpu Type=gfx1032", "#", "slot0 (0000:09:00.0) is in no line"),
    ("gres.conf", "gfx1032", "gfx1030", "now of type gfx1032")])
def test_doctor(configured, name, old, new, finding):
    configured.gpuslot("doctor")
    path = cluster.FOLDER / name
    path.write_text(path.read_text().replace(old, new))
    report = configured.gpuslot("doctor", code=1).stdout
    assert finding in report
    if name != "slurm.conf":
        configured.run("sh", "-c", re.search("fix: (.*) && sudo systemctl", report)[1].replace("sudo ", ""))
        configured.gpuslot("doctor")


@pytest.mark.parametrize("names,hosts", [("batch-0", "{}"), ("n1,batch-[0-1]", "other,{},last")])
def test_a_node_whose_name_is_not_its_hostname(configured, names, hosts):
    main = cluster.FOLDER / "slurm.conf"
    GRES.write_text(configured.gpuslot("export", "slurm", "--node=batch-0").stdout)
    rest = re.search(r"NodeAddr=\S+ (.*)", main.read_text())[1]
    layout = re.search(r"NodeName=\S+(.*) NodeAddr", main.read_text())[1]
    hosts = hosts.format(socket.gethostname().partition(".")[0])
    addresses = ",".join("127.0.0.1" for _ in hosts.split(","))
    configured.write(cluster.FOLDER / "lab-nodes.conf", f"NodeName={names} NodeHostname={hosts} NodeAddr={addresses}{layout} {rest}\n")
    main.write_text(re.sub(r"(?m)^NodeName=.*", "Include %c-nodes.conf", main.read_text()))
    cluster.start_munge(configured)
    assert configured.run("slurmd", "-G").stderr.count("Gres Name=gpu") == 2  # so slurmd takes itself for batch-0
    assert "gres.conf" not in configured.gpuslot("doctor").stdout
    assert "\nNodeName=batch-0 " in configured.gpuslot("export", "slurm", "--for=slurm.conf").stdout
    assert configured.run(*in_job("0", "gpuslot", "run", "printenv", "GPUSLOT_SLOT")).stdout == "slot1\n"
    if names == "batch-0":
        cluster.start(configured)
        configured.gpuslot("offline", "slot0")
        assert "batch-0 is drained" in configured.gpuslot("sync", "slurm").stdout
    GRES.write_text(GRES.read_text().replace("renderD128", "renderD140"))
    assert "fix: gpuslot export slurm --node batch-0 " in configured.gpuslot("doctor", code=1).stdout


def test_roots_prolog_keeps_to_the_allocation_and_opens_no_file_that_the_job_names(configured, folder):
    os.mkfifo(folder / "gres.conf")
    plain, marked = configured.spawn("cat", user="ci1"), configured.spawn(*in_job("1", f"SLURM_CONF={folder}/slurm.conf", "cat"), user="ci1")
    until(lambda: all(Path(f"/proc/{each.pid}/comm").read_text() == "cat\n" for each in (plain, marked)))
    assert "GPUSLOT_SLOT=slot1\n" in configured.run(*in_job("0", "gpuslot", "acquire", f"--pid={plain.pid}")).stdout
    assert "GPUSLOT_SLOT=slot0\n" in configured.gpuslot("acquire", f"--pid={marked.pid}").stdout
