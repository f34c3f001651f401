"""Intel, NPUs, several vendors in one container, and the variables for graphics."""

import pytest
from cards import CARD, PCI
from world import variables

SHOW = ". /etc/profile; env"


@pytest.fixture
def mixed(either):
    """slot0 and slot5 are Intel's GPUs, slot1 the NPU, slot2 the Radeon, slot3 and slot4 NVIDIA's."""
    either.fresh("every-vendor")
    return either


def links(world, requests, *flags, **options):
    script = "cd /dev/dri/by-path; for link in *; do echo $link=$(readlink $link); cat $link 2>&1 | grep -q 'No such device'; done"
    return variables(world.container(requests, script, *flags, **options).stdout)


@pytest.mark.parametrize("user,flags", [("ci1", []), ("ci1", ["--userns=keep-id"]), ("root", [])])
def test_intel_gets_true_links_to_its_own_nodes_alone(mixed, user, flags):
    mixed.running_job("slot0", user="ci2")
    assert links(mixed, "intel", *flags, user=user) == {"pci-0000:8a:00.0-card": "../card0", "pci-0000:8a:00.0-render": "../renderD129"}


def test_with_one_link_every_gpu_has_them(mixed):
    assert sorted(links(mixed, ["slot0", "amd"]).values()) == ["../card1", "../card2", "../renderD128", "../renderD130"]


def test_an_npu_is_a_slot_that_no_gpu_request_gets(mixed):
    def slots(request, code=0):
        return mixed.gpuslot("run", "--gpu", request, "printenv", "GPUSLOT_SLOT", code=code).stdout.strip()

    assert (slots("any-4"), slots("intel"), slots("npu")) == ("slot2,slot3,slot4,slot5", "slot5", "slot1")
    slots("any-5", code=69)
    probe = "ls /dev/accel /dev/dri 2>/dev/null || true; cd /lab/probe; cat accel0 renderD130 2>&1 || true"
    own, other = (mixed.container(request, probe).stdout for request in ("npu", "slot0"))
    assert "/dev/dri" not in own and "'accel0': No such device" in own and "'renderD130': Operation not permitted" in own
    assert "/dev/accel" not in other and "'accel0': Operation not permitted" in other


def test_a_slot_may_still_be_called_npu(world):
    world.configure('slots: {npu: ["0c:00.0"]}')
    assert world.container("npu", "echo $GPUSLOT_PCI").stdout.strip() == PCI["slot1"]


def test_each_vendors_variables_in_one_container(mixed):
    seen = variables(mixed.container(["slot5", "amd", "nvidia", "nvidia"], f"{SHOW}; rocm-agents", "--env=ZE_AFFINITY_MASK=0").stdout)
    assert [seen.get(f"{name}_VISIBLE_DEVICES") for name in ("ROCR", "HIP", "CUDA", "NVIDIA")] == ["0", "0", "0,1", "void"]
    assert "ZE_AFFINITY_MASK" not in seen
    assert mixed.agents(["nvidia", "amd", "intel"]) == ["03:00.0 gfx1030"]


def test_a_job_without_a_fence_sees_no_gpu_of_another_vendor(world):
    world.fresh("every-vendor")
    seen = {request: variables(world.gpuslot("run", "--no-fence", "--gpu", request, "env").stdout) for request in ("amd", "slot4")}
    assert (seen["amd"]["ROCR_VISIBLE_DEVICES"], seen["amd"]["CUDA_VISIBLE_DEVICES"]) == ("0", "")
    assert (seen["slot4"]["ROCR_VISIBLE_DEVICES"], seen["slot4"]["CUDA_VISIBLE_DEVICES"][:12]) == ("", "GPU-bbbb0065")


def test_graphics_variables_point_at_the_slots_gpu(either):
    either.running_job("slot0", user="ci2")
    expected = ("pci-0000_0c_00_0", f"/dev/dri/{CARD['slot1']}")
    in_container = either.container("any", f"{SHOW}; cat $VGL_DISPLAY 2>&1 | grep -q 'No such device'", "--env=DRI_PRIME=1")
    for result in (in_container, either.gpuslot("run", "env", user="ci1")):
        assert (variables(result.stdout)["DRI_PRIME"], variables(result.stdout)["VGL_DISPLAY"]) == expected


def test_graphics_variables_name_one_gpu_that_can_draw_or_none(world):
    world.fresh("every-vendor")
    both = variables(world.container(["slot3", "slot5"], SHOW).stdout)
    assert (both["DRI_PRIME"], both["VGL_DISPLAY"]) == ("pci-0000_8a_00_0", "/dev/dri/card0")
    assert "DRI_PRIME" not in world.container("slot3", SHOW, "--env=DRI_PRIME=1").stdout


def test_a_slots_env_sets_graphics_variables_but_cannot_move_cuda(world):
    world.fresh("every-vendor")
    world.configure("defaults: {env: {VGL_DISPLAY: egl0, DRI_PRIME: null, CUDA_VISIBLE_DEVICES: '1'}}")
    seen = variables(world.container(["slot3", "slot5"], SHOW).stdout)
    assert (seen["VGL_DISPLAY"], seen.get("DRI_PRIME"), seen["CUDA_VISIBLE_DEVICES"]) == ("egl0", None, "0")
