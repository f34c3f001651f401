"""The simulated host as the end-to-end tests drive it. They run as root inside tests/lab/lab."""

import contextlib
import json
import os
import select
import shutil
import signal
import subprocess
from pathlib import Path

from cards import described, simulate
from processes import cgroup_of, ignore_earlier_processes, kill, processes_with, services, state_of, until

HOOK = "/usr/local/libexec/gpuslot/gpuslot-hook"
STANDIN = "/usr/local/lib/libkfd-standin.so"
IMAGE = "localhost/probe"
DEBIAN = "localhost/debian"
CONFIG = Path("/etc/gpuslot/config.yaml")
SPEC = Path("/run/cdi/gpuslot.json")
LEASES = Path("/run/gpuslot/leases")
QUEUE = Path("/run/gpuslot/queue")
SOCKET = Path("/run/gpuslot/service.sock")
SERVICE_LOG = Path(os.environ.get("LAB_SCRATCH", "/tmp"), "service.log")
HISTORY = Path("/var/lib/gpuslot/history.jsonl")
GATE = "/usr/local/libexec/gpuslot/debci-pretest"
HOSTILE = "a'b\"c $(touch /tmp/pwned) `id` \\ \x1b[31m \u202e é\nnext"


def devices(*requests):
    return [f"--device=vendor.com/gpu={request}" for request in requests]


def variables(text):
    return dict(line.split("=", 1) for line in text.splitlines() if "=" in line)


def served(job, seconds=60):
    """The slots that a job from World.job has got."""
    assert select.select([job.stdout], [], [], seconds)[0], "the job was not served"
    return job.stdout.readline().strip()


def reachable(pattern="renderD*"):
    """A shell command that lists the nodes which no device cgroup refuses."""
    return f'for node in /run/lab/host/lab/probe/{pattern}; do (: <$node) 2>&1 | grep -q "not permitted" || basename $node; done'


def is_guarded():
    canary = Path("/run/gpuslot/guard-canary")
    return canary.exists() and not os.access(canary, os.R_OK)


def stored(folder=LEASES):
    """The leases or the waiters, as the service has stored them."""
    return [json.loads(path.read_text()) for path in folder.glob("*.json")]


def main_pid(lease):
    return int(lease["holder"]["processes"]["main"].split()[0])


def lease_of(pid):
    """The file of the lease whose main process this is."""
    [path] = [path for path in LEASES.glob("*.json") if main_pid(json.loads(path.read_text())) == pid]
    return path


def stranger(world):
    process = world.spawn("cat", user="outsider")
    until(lambda: Path(f"/proc/{process.pid}/comm").read_text() == "cat\n")
    return process


class World:
    def __init__(self):
        ignore_earlier_processes()
        self.processes = []
        self.podman_users = set()
        self.undo = []
        self.service = None
        self.precreate = True

    def command(self, user, words):
        if any("podman" in str(word) for word in words):
            self.podman_users.add(user)
        return ["as-user", user, *map(str, words)]

    def run(self, *words, user="root", code=0, **options):
        """Runs a command to its end. It must exit with `code`, unless that is None."""
        options.setdefault("input", "")
        result = subprocess.run(self.command(user, words), capture_output=True, text=True, timeout=300, **options)
        assert code in (None, result.returncode), f"{words} gave {result.returncode}:\n{result.stdout}{result.stderr}"
        return result

    def spawn(self, *words, user="root", **options):
        options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        process = subprocess.Popen(self.command(user, words), text=True, start_new_session=True, **options)
        self.processes.append(process)
        return process

    def gpuslot(self, *words, **options):
        return self.run("gpuslot", *words, **options)

    def podman_run(self, *words, runtime="crun"):
        # conda-forge's crun is built without the calls that a container with ids of its own needs.
        if "LAB_PODMAN" in os.environ and any(str(word).startswith(("--userns", "--gidmap")) for word in words):
            runtime = "runc"
        no_precreate = [] if self.precreate else ["--hooks-dir=/nonexistent"]
        return ["podman", f"--runtime={runtime}", *no_precreate, "run", *words]

    def container(self, request, script, *flags, user="ci1", runtime=None, image=IMAGE, **options):
        """Runs a shell script in a container that asks for one or several GPUs."""
        requests = [request] if isinstance(request, str) else request
        # Rootful crun needs CAP_SYS_RESOURCE, which a build machine may lack.
        runtime = runtime or ("runc" if user == "root" else "crun")
        words = self.podman_run("--rm", *flags, *devices(*requests), image, "sh", "-ec", script, runtime=runtime)
        return self.run(*words, user=user, **options)

    def agents(self, request, *flags, **options):
        return sorted(self.container(request, "rocm-agents", *flags, **options).stdout.splitlines())

    def hold(self, request, *flags, user="ci1", runtime="crun"):
        """Starts a container that keeps its GPU, and returns its id."""
        words = self.podman_run("-d", *flags, *devices(request), IMAGE, "sleep", "600", runtime=runtime)
        return self.run(*words, user=user).stdout.strip()

    def remove(self, container, user="ci1"):
        return self.run("podman", "rm", "-f", "-t0", container, user=user)

    def job(self, *requests, user="ci1", flags=()):
        """Starts `gpuslot run` on a command that prints its slots, then lives until its input closes."""
        options = [f"--gpu={request}" for request in requests]
        return self.spawn("gpuslot", "run", *options, *flags, "--", "sh", "-c", "echo $GPUSLOT_SLOT; exec cat", user=user)

    def shell(self, *prefix, user="ci1"):
        """A shell that the test types into, one line at a time."""
        process = self.spawn(*prefix, "sh", user=user)

        def type_line(line):
            process.stdin.write(f"{{ {line}; }} 2>&1; echo \"== $?\"\n")
            process.stdin.flush()
            lines = []
            while not (line := process.stdout.readline()).startswith("== "):
                assert line, "the shell has ended"
                lines.append(line.strip())
            return int(line[3:]), lines

        process.type = type_line
        return process

    def running_job(self, *requests, **options):
        job = self.job(*requests, **options)
        job.slots = job.stdout.readline().strip()
        assert job.slots, job.stderr.read()
        return job

    def waiting_job(self, *requests, **options):
        ahead = len(self.waiting())
        job = self.job(*requests, **options)
        until(lambda: len(self.waiting()) > ahead, "the job to join the queue")
        return job

    def status(self, user="root"):
        return json.loads(self.gpuslot("status", "--json", user=user).stdout)

    def slot(self, name, **options):
        return next(slot for slot in self.status(**options)["slots"] if slot["name"] == name)

    def states(self, **options):
        return [slot["state"] for slot in self.status(**options)["slots"]]

    def waiting(self):
        return self.status()["waiting"]

    def jobs(self, *flags, user="ci1"):
        return json.loads(self.gpuslot("jobs", "--json", *flags, user=user).stdout)["jobs"]

    def submit(self, folder, *words, user="ci1"):
        """Returns the id of a detached job that is submitted in this folder."""
        return self.run("env", "-C", folder, "gpuslot", "run", "--detach", *words, user=user).stdout.strip()

    def slots(self, *flags):
        return {slot["name"]: slot for slot in json.loads(self.gpuslot("list", "--json", *flags).stdout)["slots"]}

    def events(self, *flags, user="root"):
        return [json.loads(line) for line in self.gpuslot("log", "--json", *flags, user=user).stdout.splitlines()]

    def refusal(self, **options):
        return self.events("--event=refused", **options)[-1]

    def metric(self, name):
        self.events("--last=1")  # Only a member's report waits until the log is written.
        text = self.gpuslot("metrics", user="outsider").stdout
        [value] = [line.rpartition(" ")[2] for line in text.splitlines() if line.startswith(f"gpuslot_{name} ")]
        return float(value)

    def pause(self, process, how):
        """Stops a process group or freezes its cgroup, and returns a function that lets it go on."""
        if how == "stop":
            os.killpg(process.pid, signal.SIGSTOP)
            until(lambda: state_of(process.pid) == "T")
            return lambda: os.killpg(process.pid, signal.SIGCONT)
        cgroup = cgroup_of(process.pid)
        (cgroup / "cgroup.freeze").write_text("1")
        until(lambda: "frozen 1" in (cgroup / "cgroup.events").read_text())
        return lambda: (cgroup / "cgroup.freeze").write_text("0")

    def write(self, path, text, mode=0o644):
        """Writes a file for the length of the test."""
        path = Path(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(mode)
        self.undo.append(lambda: path.unlink(missing_ok=True))
        return path

    def allow_sudo(self, user):
        self.write("/etc/sudoers.d/lab", f"Defaults !fqdn, !log_allowed\n{user} ALL=(ALL) NOPASSWD: ALL\n", 0o440)

    def open_nodes_to_all(self):
        """As they are to a worker in the group render."""
        for node in ["/dev/kfd", *Path("/dev/dri").iterdir()]:
            os.chmod(node, 0o666)

    def prepare_verify(self):
        """Root's containers use runc, and every container has the stand-in preloaded."""
        shutil.copy(STANDIN, "/run/lab/host/lab")
        stock = Path("/etc/containers/containers.conf")
        text = stock.read_text()
        self.undo.append(lambda: stock.write_text(text))
        stock.write_text(text.replace("[engine]\n", 'env = ["LD_PRELOAD=/lab/libkfd-standin.so"]\n[engine]\nruntime = "runc"\n'))
        self.podman_users.add("ci1")

    def source_package(self, tree, tests):
        """A Debian source tree that is named as its folder, with this text in debian/tests/control."""
        maintainer = "gpuslot <gpuslot@example.org>"
        self.write(tree / "debian/changelog", f"{tree.name} (1) unstable; urgency=low\n\n  * Test.\n\n -- {maintainer}  Thu, 01 Jan 2026 00:00:00 +0000\n")
        self.write(tree / "debian/control", f"Source: {tree.name}\nMaintainer: {maintainer}\n\nPackage: {tree.name}\nArchitecture: all\n")
        self.write(tree / "debian/tests/control", tests)
        return tree

    def mount(self, *words):
        subprocess.run(["mount", *map(str, words)], check=True)
        self.undo.append(lambda: subprocess.run(["umount", "-l", words[-1]], check=True))

    def configure(self, text, code=0):
        self.write(CONFIG, text)
        return self.gpuslot("setup", code=code)

    def change_hardware(self, host, setup=True):
        simulate.simulate(described(host) if isinstance(host, str) else host)
        if setup:
            self.gpuslot("setup")

    def start_service(self, *prefix):
        """As on a host with no systemd. One that a request of root's has started gives way to it."""
        earlier = self.service_pid()
        with SERVICE_LOG.open("a") as log:
            self.service = self.spawn(*prefix, "gpuslot", "service", stderr=log)
        until(lambda: (pid := self.service_pid()) != earlier and pid and (prefix or pid == self.service.pid), "the service")

    def trace_service(self, trace, *options):
        """Starts it again under strace, which follows its workers too."""
        self.stop_service()
        self.start_service("strace", "-f", "-o", trace, *options)

    def service_pid(self):
        with contextlib.suppress(FileNotFoundError):
            return int(json.loads(Path("/run/gpuslot/service.json").read_text())["process"].split()[0])

    def stop_service(self):
        """Kills it, however it was started."""
        for pid in services():
            with contextlib.suppress(ProcessLookupError):
                kill(pid)
        if self.service:
            self.service.kill()
            self.service.wait()

    def restart_service(self, change=None):
        """`change` may alter each stored lease meanwhile."""
        self.stop_service()
        for path in LEASES.glob("*.json") if change else []:
            lease = json.loads(path.read_text())
            change(lease)
            path.write_text(json.dumps(lease))
        self.start_service()

    def lose_run_folder(self):
        self.stop_service()
        until(lambda: not processes_with("comm", b"gpuslot-log\n"), "the log to be written")
        Path("/run/gpuslot/guard/link").unlink(missing_ok=True)
        until(lambda: not is_guarded(), "the kernel to detach the guard")
        subprocess.run(["umount", "-l", "/run/gpuslot/twins", "/run/gpuslot/guard"], capture_output=True)
        for folder in ("/run/gpuslot", "/run/cdi"):
            shutil.rmtree(folder, ignore_errors=True)

    def reboot(self):
        simulate.start_kernel_log()
        self.lose_run_folder()
        self.gpuslot("setup")
        self.start_service()

    def forget(self):
        simulate.start_kernel_log()
        self.lose_run_folder()
        for folder in ("/var/lib/gpuslot", "/etc/gpuslot", "/etc/containers/containers.conf.d"):
            shutil.rmtree(folder, ignore_errors=True)
        for records in Path(os.environ.get("LAB_SCRATCH", "/nonexistent")).glob("home/*/.local/state/gpuslot"):
            shutil.rmtree(records, ignore_errors=True)
        for refusal in Path("/run/user").glob("*/gpuslot-refusal.json"):
            refusal.unlink()

    def fresh(self, host):
        self.forget()
        self.change_hardware(host)
        self.start_service()

    def close(self):
        for process in [each for each in self.processes if each is not self.service]:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        for user in sorted(self.podman_users):
            self.run("podman", "rm", "--all", "--force", "--time=0", user=user, code=None)
        for pid in processes_with("comm", b"gpuslot -d\n"):  # Detached jobs have left the process groups above.
            with contextlib.suppress(ProcessLookupError):
                kill(pid)
        # What a job has left behind, but for podman's pause process.
        for cgroup in [Path(found) for found, _, _ in os.walk("/sys/fs/cgroup") if "/gpuslot-job-" in found]:
            with contextlib.suppress(OSError):
                for pid in (cgroup / "cgroup.procs").read_text().split():
                    if Path(f"/proc/{pid}/comm").read_text() != "catatonit\n":
                        os.kill(int(pid), signal.SIGKILL)
        self.stop_service()
        until(lambda: not processes_with("comm", b"gpuslot-log\n"), "the log to be written")
        for step in reversed(self.undo):
            step()
        # Each command has had a cgroup. Thousands of them would slow every later test.
        for session in Path("/sys/fs/cgroup").glob("*/session.*"):
            for found, _, _ in os.walk(session, topdown=False):
                with contextlib.suppress(OSError):
                    os.rmdir(found)
