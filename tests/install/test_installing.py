"""The commands of docs/installing.md, typed in a copy of the checkout. The lab has no systemd; tests/vm covers the units."""

import os
import platform
import re
import shutil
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


def test_from_source_and_its_removal(world, reader):
    options = "-DCMAKE_BUILD_TYPE=None"
    reader(without_systemd(example("installing", "sudo packaging/dependencies")).replace("-G Ninja", f"-G Ninja {options}"))
    check_it_works(world)
    reader(without_systemd(example("installing", "sudo systemctl stop")))
    check_it_has_gone(world)
    assert [path for path in Path("/usr/local").rglob("*gpuslot*") if not path.is_dir()] == []


@pytest.fixture(scope="module")
def built():
    """Where the first test that needs the .deb keeps it for the next."""
    folder = Path(os.environ["LAB_SCRATCH"], "packages")
    folder.mkdir()
    return folder


def test_the_debian_package_and_its_removal(world, reader, folder, built):
    world.write("/etc/apt/apt.conf.d/yes", 'APT::Get::Assume-Yes "true"; APT::Install-Recommends "false";')
    assert "2 slots ready" in reader(example("installing", "sudo apt-get install"))
    shutil.copy(next(folder.glob("gpuslot/build/packages/gpuslot_*.deb")), built / "gpuslot.deb")
    check_it_works(world)
    reader("sudo apt-get purge gpuslot")
    check_it_has_gone(world)


def files_of(tree):
    """The modes of an unpacked package's files, by paths that leave out each distribution's own habits."""
    habits = [(r"^lib/", "usr/lib/"), (r"\.gz$", ""), ("vendor-completions", "site-functions"), (r"^usr/share/doc/gpuslot[^/]*/(docs/)?", "doc/")]
    found = {}
    for path in tree.rglob("*"):
        name = str(path.relative_to(tree))
        for pattern, replacement in habits:
            name = re.sub(pattern, replacement, name)
        # Debian enables units by script, and has its own names for the licence and the changelog.
        if not path.is_dir() and not re.search(r"\.wants/|\.build-id|lintian|licenses/|^doc/(copyright|changelog|man/)", name):
            found[name] = oct(path.stat().st_mode & 0o777)
    return found


def acts_of(script):
    """The units, paths and commands of ours that a package's scripts name."""
    script = re.sub(r"# Automatically added.*?# End automatically added section|^ *#[^\n]*", "", script, flags=re.S | re.M)
    paths = re.findall(r"\b(?:etc|run|usr/libexec)/[\w/.*{},-]*gpuslot[\w/.*-]*", script)
    return {*paths, *re.findall(r"gpuslot[\w-]*\.(?:service|socket)|gpuslot setup", script)}


def test_the_rpm_without_static_libraries_is_like_the_deb_and_can_be_removed(world, reader, folder, built):
    """Debian's rpm builds it and installs it in the lab. That says nothing of Fedora's macros or package names."""
    world.write(Path("~ci1/.rpmmacros").expanduser(), "%optflags -O0\n")
    reader("packaging/package rpm-without-static")
    [package] = folder.glob(f"gpuslot/build/packages/gpuslot-[0-9]*.{platform.machine()}.rpm")
    assert (built / "gpuslot.deb").exists(), "run this after the test of the Debian package"
    world.run("sh", "-ec", f"cd {folder}; mkdir rpm; rpm2cpio {package} | cpio --quiet -idD rpm; dpkg-deb -x {built}/gpuslot.deb deb; "
                           f"dpkg-deb -e {built}/gpuslot.deb scripts")
    assert len(files_of(folder / "deb")) > 50 and files_of(folder / "rpm") == files_of(folder / "deb")
    scripts = {"rpm": world.run("rpm", "-qp", "--scripts", package).stdout,
               "deb": "".join((folder / "scripts" / name).read_text() for name in ("postinst", "prerm", "postrm"))}
    # Only dpkg has a purge, and debhelper's part of its scripts handles the socket.
    assert acts_of(scripts["rpm"]) ^ acts_of(scripts["deb"]) == {"run/gpuslot/*.json", "run/gpuslot", "run/gpuslot/twins", "usr/libexec/gpuslot", "gpuslot.socket"}

    assert "2 slots ready" in world.run("rpm", "--install", "--nodeps", "--force-debian", package).stdout
    assert "libstdc++" in world.run("ldd", "/usr/libexec/gpuslot/gpuslot-hook").stdout
    check_it_works(world)
    container = world.hold("slot0")
    world.run("rpm", "--erase", "--force-debian", "gpuslot")
    check_it_has_gone(world)
    assert world.remove(container).stderr == ""
