"""The recipes in examples/, run by the real tools. Each has two jobs, which call the project's ./run-tests."""

import ctypes
import os
import pwd
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
import yaml
from cards import AGENT
from processes import until
from world import IMAGE

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
CLONE_NEWNET = 0x40000000

# Containers see this folder as /lab/reports.
REPORTS = Path("/run/lab/host/lab/reports")
RUN_TESTS = """#!/bin/sh -e
echo "$GPUSLOT_SLOT: $(rocm-agents)" >"/lab/reports/$1.new"
mv "/lab/reports/$1.new" "/lab/reports/$1.txt"
until [ -e /lab/reports/finish ]; do sleep 0.1; done
"""
ON = {slot: f"{slot}: {agent}\n" for slot, agent in AGENT.items()}


def reports():
    return sorted(path.read_text() for path in REPORTS.glob("*.txt"))


def tool(name):
    path = shutil.which(name, path=f"{os.environ.get('CONDA_TOOLS', '/usr')}/bin:/usr/bin")
    return path or pytest.skip(f"{name} is missing; run: sudo tests/run runners")


def socket_takes_cdi():
    version = subprocess.check_output(["podman", "--version"], text=True).split()[-1]
    return [int(part) for part in version.split(".")[:2]] >= [5, 4]


@pytest.fixture(scope="session", autouse=True)
def private_network(lab):
    """No tool reaches outside. Compose needs podman's events, and a network for each project."""
    assert ctypes.CDLL(None).unshare(CLONE_NEWNET) == 0
    subprocess.run("mkdir /dev/net && mknod -m 666 /dev/net/tun c 10 200", shell=True, check=True)
    config = Path("/etc/containers/containers.conf")
    with_events = config.read_text().replace('events_logger = "none"', 'events_logger = "file"')
    config.write_text(with_events + '[network]\ndefault_rootless_network_cmd = "slirp4netns"\n')


class Project:
    """A checkout. Each runner is a method that starts the jobs of its recipe."""

    def __init__(self, world, folder):
        self.world = world
        self.folder = folder
        self.log = folder.with_suffix(".log")
        self.processes = []

    def start(self, *words, user="ci1"):
        with self.log.open("a") as log:
            options = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            self.processes.append(self.world.spawn("env", "-C", self.folder, *words, user=user, **options))

    def until(self, condition, what):
        until(lambda: condition() or None not in self.exit_codes(), what)
        assert condition(), f"the runner ended before {what}"

    def exit_codes(self):
        return [process.poll() for process in self.processes]

    def finish(self):
        (REPORTS / "finish").touch()
        until(lambda: None not in self.exit_codes(), "the runner to end")
        return set(self.exit_codes())

    def socket(self, user="ci1"):
        path = Path(f"/run/user/{pwd.getpwnam(user).pw_uid}/{self.folder.name}.sock")
        self.world.spawn("podman", "system", "service", "--time=0", f"unix://{path}", user=user)
        until(path.exists, "podman's socket")
        return f"DOCKER_HOST=unix://{path}"

    def podman_compose(self):
        shutil.copy(EXAMPLES / "compose/compose.yaml", self.folder)
        self.start(tool("podman-compose"), "up")

    def docker_compose(self):
        shutil.copy(EXAMPLES / "compose/compose.yaml", self.folder)
        self.start(self.socket(), "gpuslot", "run", "--gpu=any-2", "--",
                   tool("docker-compose"), "up", "--abort-on-container-failure")

    def act(self, workflow, flag, user="ci1"):
        self.start(self.socket(user), "ACT_DISABLE_VERSION_CHECK=1", tool("act"), flag,
                   "--workflows", shutil.copy(EXAMPLES / "github" / workflow, self.folder / f"{user}.yml"),
                   "--platform=self-hosted=-self-hosted", "--pull=false", "--network=none", "--no-cache-server",
                   "--container-daemon-socket=-", user=user)

    def github_step(self):
        self.act("gpu-step.yml", "--concurrent-jobs=2")

    def github_container(self):
        """An account for each runner: a waiting container blocks its owner's `podman info`, which act calls."""
        self.act("gpu-container.yml", "--matrix=suite:unit", user="ci1")
        self.act("gpu-container.yml", "--matrix=suite:integration", user="ci2")

    def gitlab_script(self):
        """Only the job's script, in bash as under the shell executor: gitlab-runner is not packaged."""
        job = yaml.safe_load((EXAMPLES / "gitlab/gitlab-ci.yml").read_text())["test"]
        for suite in job["parallel"]["matrix"][0]["SUITE"]:
            self.start(f"CI_PROJECT_DIR={self.folder}", f"SUITE={suite}", f"CI_JOB_NAME=test: [{suite}]", "bash", "-ec", "\n".join(job["script"]))


@pytest.fixture
def project(world, folder):
    for user in ("ci1", "ci2"):
        world.run("podman", "tag", IMAGE, "registry.example.com/rocm-ci", user=user)
    world.write(folder / "run-tests", RUN_TESTS, 0o755)
    REPORTS.mkdir()
    REPORTS.chmod(0o777)
    world.undo.append(lambda: shutil.rmtree(REPORTS))
    made = Project(world, folder)
    made.log.touch()
    yield made
    print(made.log.read_text())


OVER_THE_SOCKET = ["docker_compose", "github_container"]
RUNNERS = ["podman_compose", "github_step", "gitlab_script"] + (OVER_THE_SOCKET if socket_takes_cdi() else [])


@pytest.mark.parametrize("runner", RUNNERS)
def test_concurrent_jobs_get_different_gpus(world, project, runner):
    getattr(project, runner)()
    project.until(lambda: len(reports()) == 2, "both jobs ran")
    assert reports() == [ON["slot0"], ON["slot1"]]
    assert project.finish() == {0}
    assert world.states() == ["free", "free"]


@pytest.mark.parametrize("runner", [runner for runner in RUNNERS if runner != "docker_compose"])
def test_jobs_take_turns_on_the_last_gpu(world, project, runner):
    world.running_job("slot0", user="ci3")
    getattr(project, runner)()
    project.until(lambda: reports() and world.waiting(), "one job ran and one waited")
    assert reports() == [ON["slot1"]]
    assert project.finish() == {0}
    assert reports() == [ON["slot1"], ON["slot1"]]


if socket_takes_cdi():

    def test_docker_compose_waits_for_both_gpus(world, project):
        other = world.running_job("slot0", user="ci3")
        project.docker_compose()
        project.until(world.waiting, "it waited")
        assert world.states() == ["leased", "free"]
        other.stdin.close()
        project.until(lambda: len(reports()) == 2, "both jobs ran")
        assert reports() == [ON["slot0"], ON["slot1"]]

else:

    @pytest.mark.parametrize("runner", OVER_THE_SOCKET)
    def test_a_request_that_the_socket_drops_fails_the_job(project, runner):
        getattr(project, runner)()
        assert 0 not in project.finish()
        assert "can't open '/dev/gpuslot.env'" in project.log.read_text()
        assert not reports()


def test_a_cancelled_gitlab_job_frees_its_gpu(world, project):
    project.gitlab_script()
    project.until(lambda: len(reports()) == 2, "both jobs ran")
    # podman passes signals on only once it has finished starting the container.
    until(lambda: len(world.run("podman", "ps", "-q", user="ci1").stdout.split()) == 2, "podman to list both")
    os.killpg(project.processes[0].pid, signal.SIGTERM)
    until(lambda: world.states().count("free") == 1, "one GPU to be free")


def test_actionlint_accepts_the_workflows(world):
    world.run(tool("actionlint"), EXAMPLES / "github/gpu-step.yml", EXAMPLES / "github/gpu-container.yml")
