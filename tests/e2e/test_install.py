"""What `cmake --install` puts in place, and the files that a release has stored."""

import grp
import os
import subprocess
from pathlib import Path

from cards import AGENT

UNITS = Path("/usr/local/lib/systemd/system")


def test_systemd_accepts_the_units_and_starts_them_at_boot(world):
    world.write("/etc/systemd/system/debci-worker@.service", "[Service]\nUser=ci1\nExecStart=/bin/true\n")
    units = sorted(path.name for path in UNITS.glob("gpuslot*"))
    report = world.run("systemd-analyze", "verify", *units, "debci-worker@1.service").stderr
    assert "gpuslot" not in report
    assert sorted(path.resolve().name for path in UNITS.glob("*.wants/gpuslot*")) == [
        "gpuslot-check.timer", "gpuslot-setup.path", "gpuslot-setup.service", "gpuslot.socket"]


def test_sysusers_makes_the_group(world, folder):
    (folder / "etc").mkdir()
    world.run("systemd-sysusers", f"--root={folder}", "/usr/local/lib/sysusers.d/gpuslot.conf")
    assert (folder / "etc/group").read_text().startswith(grp.getgrnam("gpuslot").gr_name + ":")


def test_it_works_from_another_prefix(world, folder):
    world.run("cmake", "--install", os.environ["GPUSLOT_BUILD"], "--prefix", folder / "opt")
    assert f"ExecStart={folder}/opt/bin/gpuslot setup" in (folder / "opt/lib/systemd/system/gpuslot-setup.service").read_text()
    world.run(folder / "opt/bin/gpuslot", "setup")
    assert f"{folder}/opt/libexec" in Path("/run/cdi/gpuslot.json").read_text()
    assert world.agents("any") == [AGENT["slot0"]]


def test_installing_over_the_hook_never_leaves_it_absent_or_half_written(world, folder):
    install = f"touch -c -d 2001-01-01 {folder}/libexec/gpuslot/gpuslot-hook; cmake --install {os.environ['GPUSLOT_BUILD']} --prefix {folder}"
    world.run("sh", "-ec", install)
    installer = world.spawn("sh", "-ec", f"for i in $(seq 20); do {install} >/dev/null; done")
    while installer.poll() is None:
        assert subprocess.run([folder / "libexec/gpuslot/gpuslot-hook", "precreate"], input=b"{}", capture_output=True).stdout == b"{}"
    assert installer.returncode == 0 and list(folder.rglob(".*")) == []
    assert f"{folder}/bin/gpuslot" in Path(os.environ["GPUSLOT_BUILD"], "install_manifest.txt").read_text().split()
