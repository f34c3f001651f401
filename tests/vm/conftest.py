import os
import shutil
import tempfile
from pathlib import Path

import pytest
from host import CONFIG, Host
from machine import CACHE

HERE = Path(__file__).parent


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    report = (yield).get_result()
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"a test that cannot run fails in CI: {report.longrepr[2]}"


@pytest.fixture(scope="session")
def share():
    """The guests' /srv/share. Their disks lie beside it."""
    if not CACHE.exists():
        pytest.exit("run these tests with: sudo tests/run vm", 2)
    with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        folder = Path(scratch) / "share"
        folder.mkdir()
        shutil.copy(HERE / "guest/agent.py", folder)
        shutil.copy(next(CACHE.glob("builder/root/out/gpuslot_*.deb")), folder / "gpuslot.deb")
        shutil.copy(next(CACHE.glob("builder/root/last-release/gpuslot_*.deb")), folder / "last-release.deb")
        os.link(CACHE / "testbed/image.tar", folder / "testbed.tar")
        yield folder


@pytest.fixture
def new_host(share, request):
    """A guest of the test's own, without the package and yet to be booted."""
    made = Host(share.parent / f"{request.node.originalname}.qcow2", share)
    yield made
    made.cut_power()
    made.disk.unlink()


@pytest.fixture(scope="session")
def installed(share, worker_id):
    made = Host(share.parent / f"shared-{worker_id}.qcow2", share)
    try:
        made.boot()
        made.install()
        made.add_worker("ci1")
        for user in ("root", "ci1"):
            made.give_image(user)
        yield made
    finally:
        made.cut_power()


@pytest.fixture
def host(installed):
    """The guest that most tests share, with the package, the rootless worker ci1, and three free slots."""
    assert installed.states() == ["free"] * 3
    yield installed
    for user in ("root", "ci1"):
        installed.run("podman rm --all --force --time=0", user=user)
    installed.run(f"rm -f {CONFIG}; gpuslot setup; gpuslot online all")
    # Or `any` would pass over the slots whose holders were killed just now.
    installed.run("shred --iterations=0 --zero --exact /run/gpuslot/last-holders")


@pytest.fixture(params=["root", "ci1"], ids=["rootful", "rootless"])
def user(request):
    return request.param


@pytest.fixture(params=["crun", "runc"])
def engine(request):
    return f"podman --runtime={request.param}"
