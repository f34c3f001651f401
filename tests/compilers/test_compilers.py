"""gpuslot as the oldest and the newest toolchains build it, with warnings as errors. Each build then serves the lab."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from cards import AGENT, RENDER
from manual import ROOT
from world import HOOK, reachable

OLD_TOOLS = Path(os.environ["OLD_TOOLS"])
UNSTABLE = Path(os.environ["UNSTABLE"])
PROGRAMS = {"src/cli/gpuslot": "/usr/local/bin/gpuslot", "hooks/gpuslot-hook": HOOK,
            "src/service/gpuslot-service": "/usr/local/libexec/gpuslot/gpuslot-service",
            "src/jobs/gpuslot-witness": "/usr/local/libexec/gpuslot/gpuslot-witness",
            "src/probe/gpuslot-probe": "/usr/local/lib/lab-probe/gpuslot-probe"}


def output_of(*words, **options):
    result = subprocess.run(words, capture_output=True, text=True, **options)
    without_progress = re.sub(r"(?m)^\[\d+/\d+\] .*\n", "", result.stdout)
    assert result.returncode == 0, (without_progress + result.stderr)[-8000:]
    return result.stdout


def use_programs(world, build, names):
    """Puts them in the place of the lab's own, until the test ends."""
    world.stop_service()
    for name in names:
        world.mount("--bind", build / name, PROGRAMS[name])
    world.fresh("two-radeon")


def check_a_job_and_a_container(world):
    assert world.gpuslot("run", "--gpu=slot1", "sh", "-c", reachable(), user="ci1").stdout.split() == [RENDER["slot1"]]
    assert world.agents("slot0") == [AGENT["slot0"]]
    assert world.gpuslot("check").stdout.splitlines() == ["slot0: ok", "slot1: ok"]


@pytest.fixture
def old_libraries():
    """The variables that make CMake find conda-forge's libraries. Its libsystemd has no headers, so Debian's serve."""
    folder = OLD_TOOLS.parent / "systemd"
    shutil.copytree("/usr/include/systemd", folder / "include/systemd", dirs_exist_ok=True)
    shutil.copy(OLD_TOOLS / "lib/libsystemd.so.0", folder / "libsystemd.so")
    (folder / "libsystemd.pc").write_text(f"Name: libsystemd\nDescription: -\nVersion: 252\nCflags: -I{folder}/include\n"
                                          f"Libs: -L{folder} -lsystemd\n")
    return os.environ | {"PKG_CONFIG_LIBDIR": f"{folder}:{OLD_TOOLS}/lib/pkgconfig"}


def test_gcc_11_with_glibc_2_34_and_fmt_12_file_by_file_and_with_no_static_library(world, old_libraries):
    """The versions of RHEL 9, but for fmt. Only a build of each file by itself finds a missing #include; it is not optimised."""
    build, compiler = OLD_TOOLS.parent / "build", OLD_TOOLS / "bin/x86_64-conda-linux-gnu-g++"
    assert output_of(compiler, "-dumpversion").startswith("11.")
    assert "#define FMT_VERSION 1202" in (OLD_TOOLS / "include/fmt/base.h").read_text()
    # The libraries are linked by their paths in conda's folder, which members cannot enter, so a copy serves at run time.
    libraries = Path("/usr/local/lib/old-tools")
    output_of("cmake", "-S", ROOT, "-B", build, "-G", "Ninja", "-DBUILD_TESTING=OFF", "-DGPUSLOT_WERROR=ON", "-DGPUSLOT_STATIC_HOOK=OFF",
              "-DCMAKE_UNITY_BUILD=OFF", "-DCMAKE_BUILD_TYPE=None", f"-DCMAKE_CXX_COMPILER={compiler}", f"-DCMAKE_PREFIX_PATH={OLD_TOOLS}",
              f"-DCMAKE_BUILD_RPATH={libraries}", env=old_libraries)
    output_of("cmake", "--build", build, "--parallel", str(os.cpu_count()), "--", "-k0", env=old_libraries)
    needed = re.findall(r"GLIBC_2\.(\d+)", output_of("objdump", "-T", *(build / name for name in PROGRAMS)))
    assert max(map(int, needed)) == 34
    libraries.mkdir()
    world.mount("--bind", OLD_TOOLS / "lib", libraries)
    use_programs(world, build, PROGRAMS)
    check_a_job_and_a_container(world)


def test_debian_unstable(world):
    """Its unit tests run with the unsigned `char` of arm64 and ppc64el. Of its programs, only the static hook runs outside its tree."""
    in_tree = [ROOT / "tests/in-tree", UNSTABLE]
    output_of(*in_tree, "cmake", "-S", "/source", "-B", "/build", "-G", "Ninja", "-DGPUSLOT_WERROR=ON", "-DCMAKE_CXX_FLAGS=-funsigned-char")
    output_of(*in_tree, "cmake", "--build", "/build", "--parallel", str(os.cpu_count()), "--", "-k0")
    assert "[  PASSED  ]" in output_of(*in_tree, "/build/tests/unit-tests", "--gtest_brief=1")
    use_programs(world, UNSTABLE / "build", ["hooks/gpuslot-hook"])
    check_a_job_and_a_container(world)
