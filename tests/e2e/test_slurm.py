"""`export slurm`, `env`, and requests inside an allocation."""

import json
import os
import re
from pathlib import Path

import cluster
import pytest
from world import AGENT, IMAGE, PCI, devices, until, variables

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
    return ["env", "SLURM_JOB_ID=7", *([f"SLURM_JOB_GPUS={indices}"] if indices else []), *words]


def gres_lines(world):
    return [variables(line.replace(" ", "\n")) for line in world.gpuslot("export", "slurm").stdout.splitlines() if line.startswith("Name")]


def test_a_fenced_job_stays_within_slurms_cgroup(slurm):
    line = "grep -v ^0:: /proc/self/cgroup" if cluster.IS_HYBRID else "grep -o '.*/job_[0-9]*' /proc/self/cgroup"
    as_ci1 = "setpriv --reuid=ci1 --regid=ci1 --init-groups"
    script = f'{line}; echo; gpuslot run --fence {line}; echo; {as_ci1} gpuslot run --fence {line}'
    own, of_root, of_user = slurm.run("srun", "--gres=gpu:1", "sh", "-ec", script).stdout.strip().split("\n\n")
    assert "job_" in own and own == of_root == of_user
    refusal = slurm.run("srun", "--gres=gpu:2", "sh", "-c", f"{as_ci1} gpuslot run --fence true", code=1).stderr
    assert "may not leave its scheduler's cgroup" in refusal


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


@pytest.mark.parametrize("gres,seen", [("gpu:gfx1032:1", "slot0"), ("none", "69")])
def test_a_batch_job_ignores_the_gpus_of_the_step_that_submitted_it(slurm, folder, gres, seen):
    script = "gpuslot run printenv GPUSLOT_SLOT || echo $?"
    slurm.run("srun", "--gres=gpu:gfx1030:1", "sbatch", f"--gres={gres}", "-o", folder / "out", "-e", "/dev/null", "--wrap", script)
    assert until(lambda: (folder / "out").exists() and (folder / "out").read_text(), "the job").strip() == seen


def test_our_index_is_slurms_in_a_file_written_by_hand(configured):
    GRES.write_text("Name=gpu Type=gfx1032 File=/dev/dri/renderD129\nName=gpu Type=gfx1030 File=/dev/dri/renderD128\n")
    cluster.start(configured)
    for kind, slot in (("gfx1032", "slot0"), ("gfx1030", "slot1")):
        assert configured.run("srun", f"--gres=gpu:{kind}:1", "gpuslot", "run", "printenv", "GPUSLOT_SLOT").stdout.strip() == slot


@pytest.mark.parametrize("host,count", [("eight-instinct", 8), ("partitioned", 63), ("every-vendor", 4), ("nvidia", 2)])
def test_slurmd_takes_the_export_in_our_order(world, host, count):
    world.fresh(host)
    cluster.write_configuration(world)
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


def test_roots_prolog_keeps_to_the_allocation_and_opens_no_file_that_the_job_names(configured, folder):
    os.mkfifo(folder / "gres.conf")
    plain, marked = configured.spawn("cat", user="ci1"), configured.spawn(*in_job("1", f"SLURM_CONF={folder}/slurm.conf", "cat"), user="ci1")
    until(lambda: all(Path(f"/proc/{each.pid}/comm").read_text() == "cat\n" for each in (plain, marked)))
    assert "GPUSLOT_SLOT=slot1\n" in configured.run(*in_job("0", "gpuslot", "acquire", f"--pid={plain.pid}")).stdout
    assert "GPUSLOT_SLOT=slot0\n" in configured.gpuslot("acquire", f"--pid={marked.pid}").stdout
