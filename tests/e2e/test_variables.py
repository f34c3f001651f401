"""Variables that frameworks accept, and warnings where a user's own give way."""

import pytest
from cards import AGENT, described
from world import IMAGE, devices, variables

LISTS = "env | grep _VISIBLE_ | sort | xargs"


def test_selectors_none_leaves_a_fenced_container_no_variable(either):
    either.configure("selectors: none")
    output = either.container("slot1", f"{LISTS}; . /etc/profile; {LISTS}; rocm-agents; echo $GPUSLOT_SLOT").stdout
    assert output.splitlines() == ["", "", AGENT["slot1"], "slot1"]
    assert "ROCR_VISIBLE_DEVICES" not in variables(either.gpuslot("run", "env").stdout)
    assert variables(either.gpuslot("run", "--no-fence", "env").stdout)["ROCR_VISIBLE_DEVICES"] == "1"


def test_selectors_none_still_refuses_a_stale_index_and_spares_no_cooperative_container(world):
    world.configure("selectors: none")
    assert "would hide slot0" in world.container("any", "true", "--env=ROCR_VISIBLE_DEVICES=1", code=None).stderr
    world.configure("selectors: none\nisolation: cooperative")
    assert world.agents("any") == [AGENT["slot0"]]


def test_the_workers_of_a_holder_of_several_gpus_can_each_choose_one(either):
    alone = "CUDA_VISIBLE_DEVICES=0,1"
    assert either.container("all", f"{LISTS}; . /etc/profile; {LISTS}; rocm-agents").stdout.splitlines() == [alone, alone, AGENT["slot1"], AGENT["slot0"]]
    assert either.gpuslot("run", "--gpus=2", "sh", "-c", LISTS, user="ci1").stdout == f"{alone}\n"
    assert either.container("any", f". /etc/profile; {LISTS}").stdout == "HIP_VISIBLE_DEVICES=0 ROCR_VISIBLE_DEVICES=0\n"


def test_a_jobs_selectors_hold_for_all_that_is_inside_it(world):
    container = " ".join(world.podman_run("--rm", *devices("all"), IMAGE, "env"))
    script = f"for each in env 'gpuslot run --gpu=all env' 'gpuslot env' '{container}'; do $each | grep -c '_VISIBLE_DEVICES='; done; true"
    for choice, count in (("all", "2"), ("auto", "1"), ("none", "0")):
        assert world.gpuslot("run", "--gpus=2", f"--selectors={choice}", "sh", "-c", script, user="ci1").stdout.split() == [count] * 4
    assert "--selectors" in world.gpuslot("run", "--selectors=some", "true", code=2).stderr


def test_selectors_index(world):
    world.fresh("every-vendor")
    world.configure("selectors: index")
    assert variables(world.gpuslot("run", "--gpu=slot4", "env").stdout)["CUDA_VISIBLE_DEVICES"] == "0"
    seen = variables(world.gpuslot("run", "--no-fence", "--gpu=slot4", "env").stdout)
    assert (seen["CUDA_VISIBLE_DEVICES"], seen["CUDA_DEVICE_ORDER"]) == ("1", "PCI_BUS_ID")
    world.fresh("two-radeon")
    world.configure("selectors: index")
    output = world.gpuslot("run", "--gpu=slot1", "sh", "-c", "echo $ROCR_VISIBLE_DEVICES; rocminfo").stdout
    assert output.startswith("0\n") and "gfx1030" in output and "gfx1032" not in output


def test_a_leftover_cuda_index_is_dropped_in_an_amd_container(world):
    world.configure("selectors: all")
    result = world.container("all", LISTS, "--env=CUDA_VISIBLE_DEVICES=1")
    assert result.stdout == "HIP_VISIBLE_DEVICES=0,1 ROCR_VISIBLE_DEVICES=0,1\n"
    assert "'CUDA_VISIBLE_DEVICES=1' from the image or the command line is dropped" in result.stderr


def test_an_overridden_choice_gets_a_warning(either):
    result = either.container("all", ". /etc/profile; echo $CUDA_VISIBLE_DEVICES", "--env=CUDA_VISIBLE_DEVICES=1")
    said = result.stderr if either.precreate else either.events("--event=leased")[0]["message"]
    assert result.stdout == "0,1\n" and "'CUDA_VISIBLE_DEVICES=1' from the image or the command line is replaced by '0,1'" in said


@pytest.mark.parametrize("flags", [[], ["--env=ROCR_VISIBLE_DEVICES=0"], ["--env=CUDA_VISIBLE_DEVICES=0"], ["--env=OTHER=1"]], ids=str)
def test_what_changes_nothing_gets_no_warning(world, flags):
    assert world.container("any", "true", *flags).stderr == ""


def test_an_images_env_that_hides_the_gpu_from_exec_is_refused_with_a_fix_that_works(world):
    def start(*flags):
        return world.run(*world.podman_run("-d", *flags, *devices("any"), "localhost/pinned", "sleep", "600"), user="ci1", code=None)

    base = world.run("podman", "create", IMAGE, "true", user="ci1").stdout.strip()
    world.run("podman", "commit", "--change=ENV ROCR_VISIBLE_DEVICES=1", base, "localhost/pinned", user="ci1")
    refused, reason = start(), world.refusal()["message"]
    assert refused.returncode != 0 and reason in refused.stderr and "from `podman exec`" in reason
    started = start(reason.split()[-1])
    assert (started.stderr, world.run("podman", "exec", started.stdout.strip(), "rocm-agents", user="ci1").stdout) == ("", AGENT["slot0"] + "\n")


def test_after_a_card_is_pulled_our_own_variables_get_no_warning(either, folder):
    either.run("cp", "-a", "/dev/dri", folder)
    either.change_hardware({"gpus": [gpu for gpu in described("two-radeon")["gpus"] if gpu["pci"] != "0000:0c:00.0"]}, setup=False)
    either.run("cp", "-an", folder / "dri", "/dev")  # without precreate, a rootless runtime fails on a node that has gone
    result = either.container("any", "rocm-agents")
    assert (result.stdout, result.stderr) == (AGENT["slot0"] + "\n", "")
    assert either.events("--event=leased")[0]["message"] == "passed over: slot1 (0000:0c:00.0) is missing: gone from the bus"


def test_an_env_entry_with_no_effect_gets_a_warning(world):
    world.fresh("every-vendor")
    assert world.configure("slots: {a: {gpus: 17:00.0, env: {OTHER: 1, DRI_PRIME: 1, ROCR_VISIBLE_DEVICES: null}}}").stderr.count("no effect") == 0
    assert "CUDA_VISIBLE_DEVICES in 'env' has no effect, as" in world.configure("slots: {a: {gpus: 17:00.0, env: {CUDA_VISIBLE_DEVICES: 0}}}").stderr
    assert "has no effect outside a container" in world.configure("slots: {a: {gpus: 03:00.0, env: {CUDA_VISIBLE_DEVICES: 0}}}").stderr
