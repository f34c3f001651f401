"""A pytest plugin for every suite that runs in the lab."""

import os
import signal
import struct
import subprocess
import tempfile
from pathlib import Path

import pytest
from world import SERVICE_LOG, World


@pytest.fixture(scope="session", autouse=True)
def lab():
    if "LAB_SCRATCH" not in os.environ:
        pytest.exit("these tests would change this host; run them with: sudo tests/run e2e", 2)
    subprocess.run(["give-image", "probe", "root", "ci1", "ci2", "ci3", "outsider"], check=True)


@pytest.fixture(scope="session", autouse=True)
def ordinary_signals():
    """`nohup`, or `&` in a script, starts us with signals ignored. The programs under test would inherit that, but not a handler."""
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


@pytest.fixture(scope="session", autouse=True)
def no_inherited_width():
    """Tables would be cut to COLUMNS. Python's readline module may set it without os.environ showing that."""
    os.environ.pop("COLUMNS", None)
    os.unsetenv("COLUMNS")


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    report = (yield).get_result()
    if report.failed and SERVICE_LOG.exists():
        report.sections.append(("the service's log", SERVICE_LOG.read_text(errors="replace")[-2000:]))
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"a test that cannot run fails in CI: {report.longrepr[2]}"


@pytest.fixture(autouse=True)
def no_endless_wait():
    signal.signal(signal.SIGALRM, lambda *_: pytest.fail("the test hangs"))
    signal.alarm(int(os.environ.get("TEST_PATIENCE", "300")))
    yield
    signal.alarm(0)


@pytest.fixture
def world():
    """The host "two-radeon", newly set up, with the service running."""
    SERVICE_LOG.unlink(missing_ok=True)
    made = World()
    made.fresh("two-radeon")
    yield made
    made.close()


@pytest.fixture(params=["precreate", "prestart-alone"])
def either(world, request):
    """The same, once with podman's precreate stage and once without."""
    world.precreate = request.param == "precreate"
    return world


@pytest.fixture
def mixed(world):
    """The host "every-vendor" instead."""
    world.fresh("every-vendor")
    return world


@pytest.fixture
def folder():
    """A folder that every user can write to."""
    path = Path(tempfile.mkdtemp(dir=f"{os.environ['LAB_SCRATCH']}/tmp"))
    path.chmod(0o777)
    return path


@pytest.fixture
def hung(folder):
    """Whoever looks into this directory cannot be killed, as in a hung driver, until `release` is called."""
    fuse = os.open("/dev/fuse", os.O_RDWR)
    (folder / "hung").mkdir()
    subprocess.run(["mount", "-i", "-t", "fuse", "-o", f"fd={fuse},rootmode=40000,user_id=0,group_id=0,allow_other", "hung", folder / "hung"], pass_fds=[fuse], check=True)
    request = os.read(fuse, 1 << 20)
    os.write(fuse, struct.pack("<IiQII56x", 80, 0, struct.unpack_from("<Q", request, 8)[0], 7, 31))
    server = subprocess.Popen(["python3", "-c", "import os\nwhile True: os.read(0, 1 << 20)"], stdin=fuse)
    os.close(fuse)

    class Hung:
        path, release = folder / "hung", server.kill

    yield Hung
    server.kill()
    server.wait()
    subprocess.run(["umount", "-l", folder / "hung"], check=True)
