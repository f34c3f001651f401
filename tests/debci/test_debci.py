"""Debian's debci workers and RabbitMQ in the lab, over loopback, with the configuration from docs/debci.md."""

import io
import re
import subprocess
import tarfile
from pathlib import Path

import pytest
from cluster import free_port
from cards import card_state
from manual import example
from processes import until

PACKAGES = [f"package{number}" for number in range(20)]
# A test fails if its card gives no answer. One waits half way, for the card to hang.
TEST = """Test-Command: echo $GPUSLOT_SLOT >/sync/{name}; while test -e /sync/pause-{name}; do sleep 0.1; done; timeout 20 rocm-agents | grep gfx
Depends: coreutils
"""


@pytest.fixture
def archive(world, folder):
    """An archive of source packages, which the testbeds get as a volume."""
    for name in PACKAGES:
        tree = world.source_package(folder / "archive" / name, TEST.format(name=name))
        world.write(tree / "debian/source/format", "3.0 (native)\n")
        subprocess.run(["dpkg-source", "-b", name], cwd=folder / "archive", check=True, capture_output=True)
    subprocess.run("dpkg-scansources . >Sources", shell=True, cwd=folder / "archive", check=True)
    return world.write(folder / "sources.list", "deb-src [trusted=yes] file:/sync/archive ./\n")


@pytest.fixture
def broker(world, folder):
    port = free_port()
    settings = {"HOME": folder, "RABBITMQ_NODENAME": "lab@localhost", "RABBITMQ_NODE_IP_ADDRESS": "127.0.0.1", "RABBITMQ_NODE_PORT": port,
                "RABBITMQ_DIST_PORT": free_port(), "ERL_EPMD_PORT": free_port(), "ERL_EPMD_ADDRESS": "127.0.0.1", "RABBITMQ_LOG_BASE": folder,
                "RABBITMQ_MNESIA_BASE": folder / "mnesia", "RABBITMQ_ENABLED_PLUGINS_FILE": folder / "plugins",
                "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "-kernel inet_dist_use_interface {127,0,0,1}"}
    world.spawn("env", *(f"{name}={value}" for name, value in settings.items()), "/usr/lib/rabbitmq/bin/rabbitmq-server", user="ci3",
                stdout=subprocess.DEVNULL)
    url = f"amqp://127.0.0.1:{port}"
    until(lambda: world.run("amqp-declare-queue", f"--url={url}", "--durable", "--queue=debci_results", code=None).returncode == 0, "RabbitMQ", 120)
    return url


def test_a_card_that_hangs_and_recovers_fails_no_package_and_loses_no_job(world, folder, archive, broker):
    subprocess.run(["give-image", "debian", "ci1"], check=True)
    world.run("podman", "tag", "localhost/debian", "autopkgtest/debian:unstable", user="ci1")
    world.run("sh", "-c", example("debci", "sudo ln -s").replace("sudo ", ""))
    volumes = f"--volume={folder}:/sync --volume={archive}:/etc/apt/sources.list --stop-timeout=0"
    world.write("/etc/debci/conf.d/gpuslot.conf", example("debci", "debci_backend=") + f"debci_amqp_server={broker}\n"
                f'export debci_gpuslot_podman_args="{volumes}"\n')
    hung = folder / "hung"
    world.configure(f"health: {{timeout: 10s, recover: 'rm $(cat {hung})'}}")

    (folder / "pause-package3").touch()
    log = open(folder / "workers.log", "w")
    workers = [world.spawn("debci", "worker", user="ci1", stdout=log, stderr=log) for _ in range(3)]
    queue = f"debci-tests-{world.run('dpkg', '--print-architecture').stdout.strip()}-gpuslot"
    world.run("debci", "amqp", "declare-queue", user="ci1")
    for number, name in enumerate(PACKAGES, 1):
        world.run("amqp-publish", f"--url={broker}", "--persistent", f"--routing-key={queue}", f"--body={name} unstable run-id:{number}")

    results = {}

    def collect(count):
        assert [worker.poll() for worker in workers] == [None] * 3, Path(log.name).read_text()
        message = subprocess.run(["amqp-get", f"--url={broker}", "--queue=debci_results"], capture_output=True).stdout
        if message:
            with tarfile.open(fileobj=io.BytesIO(message)) as tar:
                files = {Path(member.name).name: tar.extractfile(member).read() for member in tar if member.isfile()}
                name = Path(tar.getnames()[0]).parent.name
            assert name not in results
            results[name] = int(files["exitcode"]), subprocess.run(["zcat"], input=files["log.gz"], capture_output=True).stdout.decode()
            assert results[name][0] == (16 if name == "package3" else 0), results[name][1]
        return len(results) >= count

    slot = until(lambda: collect(99) or (folder / "package3").exists() and (folder / "package3").read_text().strip(), "package3", 300)
    hung.write_text(str(card_state(slot, "hung")))
    card_state(slot, "hung").touch()
    (folder / "pause-package3").unlink()
    until(lambda: collect(10) and "package3" in results, "ten results", 600)
    assert f"gpuslot: {slot} (" in results["package3"][1] and "is faulty" in results["package3"][1]
    # Nobody runs `check`: the service starts the recovery command once the holder has gone.
    until(lambda: world.events("--event=recovered"), "the card to come back")
    assert not card_state(slot, "hung").exists()
    until(lambda: collect(20), "the other results", 600)

    assert sorted(results) == sorted(PACKAGES)
    statuses = re.findall(r" (pass|fail|tmpfail|neutral)\b", Path(log.name).read_text())
    assert sorted(statuses) == ["pass"] * 19 + ["tmpfail"]
    events = [event for event in world.events(f"--slot={slot}") if event["event"] != "released" and not event.get("nested")]
    fault = next(place for place, event in enumerate(events) if event["event"] == "fault")
    assert events[fault]["name"] == "package3" and [event["event"] for event in events[fault + 1:fault + 4]] == ["recovery", "recovered", "leased"]
