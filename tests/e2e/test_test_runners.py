"""A GPU for each test, with the real ctest and pytest-xdist."""

import re

import pytest
from manual import PAGES
from processes import until
from world import served

# Each test notes its slot, and holds a lock on it while the other test runs.
HOLD = "flock -n {0}/$1 sh -c 'touch {0}/at-$0; until [ $(ls {0}/at-* | wc -l) -ge 2 ]; do sleep 0.05; done' $1"


def test_exclusive_waits_for_a_gpu_that_no_sibling_has(world):
    world.fresh("eight-instinct")
    world.running_job("slot2", "slot3")
    inside = ["env", f"GPUSLOT_JOB={world.slot('slot2')['holders'][0]['id']}", "gpuslot", "run", "--exclusive"]

    def sibling(*flags):
        return world.spawn(*inside, *flags, "sh", "-c", "echo $GPUSLOT_SLOT; exec cat", user="ci1")

    first, second = sibling(), sibling()
    assert sorted([slot := served(first), served(second)]) == ["slot2", "slot3"]
    assert "are in use inside it" in world.run(*inside, "--wait=0", "true", user="ci1", code=75).stderr
    assert "can never be met inside" in world.run(*inside, "--gpu=any-3", "true", user="ci1", code=69).stderr
    both = sibling("--gpu=all")
    until(world.waiting)
    last = sibling()
    until(lambda: len(world.waiting()) == 2)
    world.gpuslot("run", "--gpu=any-6", "--wait=0", "true", user="ci2")
    first.communicate()
    assert len(world.slot(slot)["holders"]) == 1
    second.communicate()
    assert served(both) == "slot2,slot3"
    both.communicate()
    assert served(last) == "slot2"


@pytest.mark.parametrize("flags", [["--no-fence"], []], ids=["not fenced", "fenced"])
def test_ctest_gives_each_test_a_gpu_of_its_architecture(world, folder, flags):
    """As ROCm's libraries do, a test takes the id for the place of its GPU among those that the runtime offers."""
    world.write(folder / "test", """#!/bin/bash
id=CTEST_RESOURCE_GROUP_0_${CTEST_RESOURCE_GROUP_0^^}; id=${!id#id:}
[[ $(rocminfo | awk '$1 == "Name:" && /gfx/ && !/amdgcn/ {print $2}' | sed -n "$((${id%%,*} + 1))p") == "$1" ]] && """ + HOLD.format(folder), 0o755)
    world.write(folder / "CTestTestfile.cmake", "".join(
        f'add_test({arch}-{turn} {folder}/test {arch})\nset_tests_properties({arch}-{turn} PROPERTIES RESOURCE_GROUPS "1,{arch}:1")\n'
        for arch in ("gfx1030", "gfx1032") for turn in range(2)))
    [recipe] = re.findall(r"sh -ec '(gpuslot export ctest.*)'", PAGES["jobs"])
    assert "100% tests passed, 0 tests failed out of 4" in world.gpuslot("run", "--gpu=all", *flags, "sh", "-ec", f"cd {folder}; {recipe}").stdout


def test_the_recipe_for_xdist_gives_each_worker_a_gpu(world, folder):
    world.write(folder / "hold", "#!/bin/sh\n" + HOLD.format(folder), 0o755)
    world.write(folder / "test_gpu.py", f"import os, pytest\n@pytest.mark.parametrize('turn', range(4))\ndef test(turn):\n    assert os.system('{folder}/hold $GPUSLOT_SLOT') == 0\n")
    [recipe] = re.findall(r"gpuslot run .* pytest .*", PAGES["jobs"])
    assert "4 passed" in world.run("sh", "-ec", f"cd {folder}; {recipe}", user="ci1").stdout
    assert sorted(path.name for path in folder.glob("at-*")) == ["at-slot0", "at-slot1"]
