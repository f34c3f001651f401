"""NVIDIA's own CDI spec: one that a driver upgrade has left behind, and the hooks that it has for each GPU."""

import shutil
from pathlib import Path

import pytest
import yaml
from cards import THEIR_SPEC, described, simulate
from processes import until

HOST = described("every-vendor")
UUID = {"slot3": HOST["gpus"][3]["uuid"], "slot4": HOST["gpus"][4]["uuid"]}
LIBRARY = "cat /usr/lib/libcuda*"


@pytest.fixture
def host(world, folder):
    """slot2 is a Radeon, and slot3 and slot4 are NVIDIA's, under driver 580.10."""
    world.forget()
    world.change_hardware(HOST, setup=False)
    # It fails for a GPU that is lost, as NVIDIA's does, and unless it is given the container's state.
    world.write(folder / "hook", f'#!/bin/sh\ngrep -q \'"id"\' && echo "$1 $3" >>{folder}/calls && test ! -e "{folder}/lost-$3"\n', 0o755)
    world.write(folder / "calls", "", 0o666)
    world.write(THEIR_SPEC, install_libraries(world, folder, "580.10"))
    load_module(world, "580.10")
    world.gpuslot("setup")
    world.start_service()
    return world


def install_libraries(world, folder, version):
    """Returns the spec that NVIDIA's tool would write for them."""
    library = world.write(folder / f"libcuda.so.{version}", version)
    return yaml.safe_dump(simulate.simulate_nvidia.spec(HOST, library, folder / "hook", hook_for_each_gpu=True))


def load_module(world, version):
    world.write("/sys/module/nvidia/version", version + "\n")


def upgrade(world, folder):
    (folder / "libcuda.so.580.10").unlink()
    load_module(world, "580.20")
    return world.write(folder / "new.yaml", install_libraries(world, folder, "580.20"))


def install_tool(world, folder, script):
    world.write("/usr/local/bin/nvidia-ctk", f'#!/bin/sh\necho "$1 $2 $NVIDIA_CTK_DRIVER_ROOT" >>{folder}/runs\nout=${{3#--output=}}\n{script}\n', 0o755)


def refusal(world, request):
    before = len(world.events("--event=refused"))
    assert world.container(request, "echo started", code=None).stdout == ""
    until(lambda: "leased" not in world.states(), "the verdict on the container before")
    [event] = world.events("--event=refused")[before:]
    return event["message"]


def test_after_an_upgrade_only_nvidias_containers_are_refused(host, folder):
    upgrade(host, folder)
    reason = f"'{folder}/libcuda.so.580.10', which does not exist. Fix: sudo nvidia-ctk cdi generate --output={THEIR_SPEC}"
    assert reason in refusal(host, "nvidia")
    assert host.container("any", "echo $GPUSLOT_SLOT").stdout == "slot2\n"
    lines = [line for line in host.gpuslot("check", code=1).stdout.splitlines() if reason in line]
    assert [line.partition(":")[0] for line in lines] == ["slot3", "slot4"]
    host.gpuslot("check", "slot2")
    host.running_job("slot2", "slot5", user="ci2").stdin.close()
    assert host.gpuslot("run", "--gpu=all", "printenv", "GPUSLOT_SLOT", user="ci1").stdout.count("slot") == 6
    for host.precreate in (True, False):
        assert reason in refusal(host, ["amd", "slot4"])
    shutil.copy(folder / "new.yaml", THEIR_SPEC)
    host.gpuslot("check")
    assert host.container("nvidia", LIBRARY).stdout == "580.20"


def test_libraries_of_another_driver_are_refused_and_the_spec_that_fits_is_believed(host, folder):
    host.precreate = False
    load_module(host, "580.20")
    assert "its libraries are for driver 580.10" in refusal(host, "nvidia")
    host.write("/run/cdi/nvidia.yaml", THEIR_SPEC.read_text())
    THEIR_SPEC.write_text(install_libraries(host, folder, "580.20"))
    host.gpuslot("setup")
    assert host.container("nvidia", LIBRARY).stdout == "580.20"


@pytest.mark.parametrize("command", ["setup", "check"])
def test_nvidias_tool_writes_the_spec_again_and_only_once(host, folder, command):
    host.write("/etc/nvidia-container-toolkit/nvidia-cdi-refresh.env", '# NVIDIA_CTK_DRIVER_ROOT=/no\nNVIDIA_CTK_DRIVER_ROOT="/driver"\n')
    install_tool(host, folder, f"cp {upgrade(host, folder)} $out")
    for _ in range(2):
        host.gpuslot(command)
    assert (folder / "runs").read_text() == "cdi generate /driver\n" and THEIR_SPEC.read_text() == (folder / "new.yaml").read_text()
    assert host.container("nvidia", LIBRARY).stdout == "580.20"


def test_a_tool_that_fails_touches_nothing_that_sets_setup_off(host, folder):
    def watched():
        return THEIR_SPEC.read_text(), [Path(name).stat().st_mtime_ns for name in ("/etc/cdi", "/run/cdi")]

    upgrade(host, folder)
    host.gpuslot("setup")
    before = watched()
    for script, said in (("echo half >$out; echo version mismatch >&2; exit 1", "exit status 1: version mismatch"),
                         ("true", "it wrote no device"), (f"cp {THEIR_SPEC} $out", "the new spec is no better")):
        install_tool(host, folder, script)
        assert said in host.gpuslot("setup").stderr and watched() == before


@pytest.mark.parametrize("precreate,user,runtime,flags", [
    (True, "ci1", "crun", []), (False, "ci1", "crun", []), (False, "ci1", "runc", ["--userns=keep-id"]), (False, "root", "runc", [])])
def test_only_the_leased_gpus_hooks_run(host, folder, precreate, user, runtime, flags):
    def run(request):
        (folder / "calls").write_text("")
        slot = host.container(request, ". /etc/profile; echo $GPUSLOT_SLOT", *flags, user=user, runtime=runtime).stdout.strip()
        return slot, sorted((folder / "calls").read_text().splitlines())

    host.precreate = precreate
    (folder / f"lost-{UUID['slot3']}").touch()
    host.gpuslot("offline", "slot3", "--reason=lost")
    assert run("nvidia") == ("slot4", [f"apply-cuda-memory-limits {UUID['slot4']}", "update-ldcache /usr/lib"])
    assert run("any") == ("slot2", [])


def test_the_spec_is_refreshed_when_any_other_library_has_gone(host, folder):
    def spec_with(version):
        spec = yaml.safe_load(install_libraries(host, folder, "580.10"))
        library = host.write(folder / f"libnvidia-egl-wayland.so.{version}", version)
        spec["containerEdits"]["mounts"].append({"hostPath": str(library), "containerPath": f"/usr/lib/{library.name}", "options": ["ro", "rbind"]})
        return yaml.safe_dump(spec)

    host.write(THEIR_SPEC, spec_with("1.1.18"))
    host.gpuslot("setup")
    (folder / "libnvidia-egl-wayland.so.1.1.18").unlink()
    install_tool(host, folder, f"cp {host.write(folder / 'new.yaml', spec_with('1.1.19'))} $out")
    for _ in range(2):
        host.gpuslot("check")
    assert host.container("slot3", "cat /usr/lib/libnvidia-egl*").stdout == "1.1.19" and len((folder / "runs").read_text().splitlines()) == 1
