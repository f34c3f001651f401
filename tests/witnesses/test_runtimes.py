"""What the real HIP runtime and the real Ray make of a holder's nodes and variables, with no configuration file."""

import json
import os
import shlex
from pathlib import Path

import pytest
from cards import described
from world import STANDIN

HERE = Path(__file__).parent
ADDRESSES = [gpu["pci"] for gpu in described("eight-instinct")["gpus"]]
LIST_DEVICES = ["env", f"LD_PRELOAD={STANDIN}", "/usr/bin/python3", "/usr/local/lib/hip_devices.py"]


def addresses_of(*slots):
    return sorted(ADDRESSES[int(slot.removeprefix("slot"))] for slot in slots)


@pytest.fixture
def host(world):
    world.fresh("eight-instinct")
    world.open_nodes_to_all()
    for script in ("hip_devices.py", "ray_workers.py"):
        world.write(f"/usr/local/lib/{script}", (HERE / script).read_text())
    return world


@pytest.fixture(params=["job", "container", "container with prestart alone"])
def holder(host, request):
    """Runs a shell script on these slots, as a member."""
    host.precreate = request.param == "container"

    def run(slots, script):
        if request.param == "job":
            return host.gpuslot("run", f"--gpu={','.join(slots)}", "sh", "-ec", script, user="ci1").stdout
        return host.container(slots, script, "--volume=/usr:/usr:ro").stdout

    return run


def test_with_no_lease_hip_lists_every_gpu(host):
    assert sorted(host.run(*LIST_DEVICES, user="ci1").stdout.split()) == ADDRESSES


@pytest.mark.parametrize("slots", [["slot5"], ["slot6", "slot1"], ["slot0", "slot3", "slot7"]], ids=" ".join)
def test_hip_lists_exactly_the_holders_gpus(holder, slots):
    assert sorted(holder(slots, shlex.join(LIST_DEVICES)).split()) == addresses_of(*slots)


def test_hip_lists_exactly_the_gpus_of_a_job_with_no_fence(host):
    listed = host.gpuslot("run", "--gpu=slot6,slot1", "--no-fence", *LIST_DEVICES, user="ci1").stdout.split()
    assert sorted(listed) == addresses_of("slot6", "slot1")


@pytest.mark.parametrize("variable", ["CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"])
def test_two_workers_that_each_choose_one_get_different_ones(holder, variable):
    listing = shlex.join(LIST_DEVICES)
    both, *workers = holder(["any-2"], f"echo $({listing}); for index in 0 1; do echo $({variable}=$index {listing}); done").splitlines()
    assert len(set(workers)) == 2 and sorted(workers) == sorted(both.split())


def test_so_do_those_of_a_container_that_names_two_slots(host):
    """Without precreate, the spec cannot know that the two requests add up, so that takes the container's own file."""
    script = f"for index in 0 1; do echo $(CUDA_VISIBLE_DEVICES=$index {shlex.join(LIST_DEVICES)}); done"
    for host.precreate, start in [(True, ""), (False, ". /dev/gpuslot.env; ")]:
        workers = host.container(["slot6", "slot1"], start + script, "--volume=/usr:/usr:ro").stdout.splitlines()
        assert sorted(workers) == addresses_of("slot6", "slot1")


@pytest.fixture
def ray(host):
    """Returns the GPUs that HIP lists in each of Ray's two workers. Ray has a network of nothing but loopback."""
    tools = Path("/usr/local/lib/witnesses")
    tools.mkdir(exist_ok=True)
    host.mount("--bind", os.environ["WITNESS_TOOLS"], tools)
    host.write(Path("~ci1/ray_bootstrap_config.yaml").expanduser(), "{}\n")

    def run(*flags):
        result = host.run("unshare", "--net", "sh", "-ec", 'ip link set lo up; exec "$@"', "-", "as-user", "ci1", "RAY_USAGE_STATS_ENABLED=0",
                          "gpuslot", "run", "--gpu=slot6,slot1", *flags, tools / "bin/python", "/usr/local/lib/ray_workers.py", *LIST_DEVICES)
        return sorted(json.loads(result.stdout.splitlines()[-1]))

    return run


def test_ray_gives_each_worker_its_own_gpu(ray):
    assert ray() == [[address] for address in addresses_of("slot6", "slot1")]


def test_with_all_the_variables_ray_does_not(ray):
    """This is why `selectors: auto` leaves HIP's variable out: it hides the one that Ray sets for each worker."""
    first, second = ray("--selectors=all")
    assert first == second
