"""The commands of docs/installing.md, typed in a copy of the checkout. The lab has no systemd; tests/vm covers the units."""

import subprocess
from pathlib import Path

import pytest
from cards import AGENT
from manual import ROOT, example
from world import SPEC, STANDIN


def without_systemd(script):
    return "".join(line for line in script.splitlines(True) if "systemctl" not in line)


@pytest.fixture
def reader(world, folder):
    """Types a script on a host that has no gpuslot yet. Optimising would only make the builds slower."""
    world.allow_sudo("ci1")
    world.forget()
    saved = folder / "installed.tar"
    subprocess.run(f"find /usr/local -name '*gpuslot*' -prune | tar -cPf {saved} --remove-files -T -", shell=True, check=True)
    world.undo.append(lambda: subprocess.run(["tar", "-xPf", saved], check=True))
    files = subprocess.run("git -c safe.directory='*' ls-files -z | tar --null -T - -c | base64", shell=True, cwd=ROOT, check=True,
                           capture_output=True, text=True).stdout

    def type_in(script, input=""):
        typing = world.spawn("env", "DEB_BUILD_OPTIONS=noopt", "bash", "-ec", f"cd {folder}/gpuslot\n{script}", user="ci1", stderr=subprocess.STDOUT)
        output = typing.communicate(input)[0]
        assert typing.returncode == 0, output
        return output

    world.run("mkdir", folder / "gpuslot", user="ci1")
    type_in("base64 -d | tar -x; git init -q; git add -f .", files)
    return type_in


def check_it_works(world):
    world.start_service()
    assert world.agents("any") == [AGENT["slot0"]]
    world.prepare_verify()
    assert "2 of 2 slots passed" in world.run("env", f"LD_PRELOAD={STANDIN}", "gpuslot", "verify", "--user=ci1").stdout


def check_it_has_gone(world):
    assert not SPEC.exists() and world.run("sh", "-c", "command -v gpuslot", code=None).stdout == ""
    world.container([], "true")


def test_from_source_with_shared_libraries_and_its_removal(world, reader):
    """As one file for each library, since the package is built file by file."""
    options = "-DGPUSLOT_STATIC_HOOK=OFF -DCMAKE_BUILD_TYPE=None -DCMAKE_UNITY_BUILD=ON -DCMAKE_UNITY_BUILD_BATCH_SIZE=0"
    reader(without_systemd(example("installing", "sudo packaging/dependencies")).replace("-G Ninja", f"-G Ninja {options}"))
    assert "libstdc++" in world.run("ldd", "/usr/local/libexec/gpuslot/gpuslot-hook").stdout
    check_it_works(world)
    reader(without_systemd(example("installing", "sudo systemctl stop")))
    check_it_has_gone(world)
    assert [path for path in Path("/usr/local").rglob("*gpuslot*") if not path.is_dir()] == []


def test_the_debian_package_and_its_removal(world, reader):
    world.write("/etc/apt/apt.conf.d/yes", 'APT::Get::Assume-Yes "true"; APT::Install-Recommends "false";')
    assert "2 slots ready" in reader(example("installing", "sudo apt-get install"))
    check_it_works(world)
    reader("sudo apt-get purge gpuslot")
    check_it_has_gone(world)
