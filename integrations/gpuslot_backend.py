"""What gpuslot's backends for autopkgtest have in common. Each wraps a stock backend, and relays its protocol."""

import contextlib
import json
import os
import re
import select
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NoReturn
from urllib.parse import quote, unquote

GPUSLOT = str(Path(sys.argv[0]).resolve().with_name("gpuslot"))
TESTBED_FAILURE = 16
TIMED_OUT = 124
# The options of autopkgtest that take no value.
FLAGS = r"-[BUdqsV]+|--(no-.*|apt-upgrade|debug|quiet|shell|shell-fail|validate)"
ENDING_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM)
# Its input ends when we do. It then lets the stock backend tidy up, and kills the rest of that backend's process group.
KILL_ORPHANS = 'read line; while kill -0 "$0"; do sleep 0.2; done; kill -KILL 0'
# Goes before each command for the testbed, and leaves a test's exit code in the file $0. Only a test's command names a
# file for its standard error. autopkgtest takes 255 for a failure of the testbed. At a timeout it kills the
# command first and this script a moment later, in which that death must not be noted.
NOTE_EXIT_CODE = f"""
    read -r state <"$0"; [ "$state" != faulty ] || exit 255
    case $* in *-stderr*) ;; *) exec "$@" ;; esac
    echo {TIMED_OUT} >"$0"; "$@"; code=$?; [ $code = 0 ] || sleep 0.5; echo $code >"$0"; exit $code"""


def say(message: str) -> None:
    with contextlib.suppress(OSError):  # the log's reader may have gone before us
        print(f"gpuslot: {message}", file=sys.stderr, flush=True)


def fail(message: str) -> NoReturn:
    say(message)
    sys.exit(TESTBED_FAILURE)


def take_options(arguments: list[str], *names: str) -> tuple[list[str], list[str]]:
    """Returns the options with these names, each as NAME=VALUE, and the other arguments."""
    taken: list[str] = []
    others: list[str] = []
    rest = iter(arguments)
    for argument in rest:
        name, equals, value = argument.partition("=")
        if name in names:
            value = value if equals else next(rest, "")
            if not value and name != "--qemu-options":
                fail(f"{name} needs a value")
            taken.append(f"{name}={value}")
        else:
            others.append(argument)
    return taken, others


def autopkgtests_arguments() -> list[str]:
    """Those before the backend's, and after the program's own name."""
    words = Path(f"/proc/{os.getppid()}/cmdline").read_text(errors="replace").split("\0")
    start = next((place + 1 for place, word in enumerate(words) if Path(word).name == "autopkgtest"), 0)
    return words[start : words.index("--")] if "--" in words else []


def package_name() -> str:
    """The last argument that is no option and no option's value. With none, autopkgtest tests its working folder."""
    words = autopkgtests_arguments()
    named = [word for before, word in zip(["="] + words, words) if not word.startswith("-")
             and (not before.startswith("-") or "=" in before or re.fullmatch(FLAGS, before))]
    sources = [word for word in named if not word.endswith(".deb")] or named or ["."]
    return Path(sources[-1]).absolute().resolve().name.partition("_")[0]


def read_command_line(stock_backend: str, usage: str | None) -> tuple[list[str], list[str]]:
    """Returns the options for gpuslot, and the arguments for the stock backend."""
    options, arguments = take_options(sys.argv[1:], "--gpu", "--gpus", "--min-vram", "--wait", "--name", "--time-limit")
    if "--probe" in arguments:
        arguments.remove("--probe")
        options.append("--probe")
    if not arguments or arguments[0] in ("-h", "--help"):
        print(usage, file=sys.stdout if arguments else sys.stderr)
        sys.exit(0 if arguments else 2)
    if not shutil.which(stock_backend):
        fail(f"{stock_backend} is not on PATH. Fix: sudo apt-get install autopkgtest")
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if not any(option.startswith("--name=") for option in options):
        options.append(f"--name={package_name() or 'autopkgtest'}")
    return ["--verbose", *options], arguments


def introduce(description: str, hardware: list[str]) -> None:
    say(f"this job has {description}")
    for line in hardware:
        say(line if line.isprintable() else ascii(line)[1:-1])


def wait_for_input(process: "subprocess.Popen[bytes]", event: int = select.POLLIN) -> bool:
    """Returns false if the process ends before our input has this event, or closes."""
    pidfd = os.pidfd_open(process.pid)
    events = select.poll()
    events.register(pidfd, select.POLLIN)
    events.register(sys.stdin, event)
    ready = dict(events.poll())
    os.close(pidfd)
    return pidfd not in ready


class Session:
    """The stock backend, from its start to its end. This process must hold the lease."""

    def __init__(self) -> None:
        self.received: list[int] = []
        self.backend: "subprocess.Popen[bytes] | None" = None
        self.failure = 0  # the exit code of the last test that failed
        self.is_faulty = False  # the host is to blame
        self.is_card_faulty = False
        self.told: set[str] = set()

    def tell(self, lines: list[str]) -> None:
        """Each verdict has the kernel's messages from the start of the lease, and the log needs each of them once."""
        for line in lines:
            if line not in self.told:
                say(line)
        self.told.update(lines)

    def get_verdict(self, exit_code: int) -> list[int]:
        """Returns the processes that have the GPU open, and so have kept it from being probed."""
        command = [GPUSLOT, "verdict", f"--pid={os.getpid()}", f"--exit-code={exit_code}"]
        result = subprocess.run([*command, "--json"], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, check=False)
        if result.stdout:
            verdict = json.loads(result.stdout)
            self.tell([*verdict["faults"], *verdict["trespass"], *(f"kernel: {line}" for line in verdict["kernel"]), *verdict["notes"]])
            self.is_card_faulty = bool(verdict["faults"])
            self.is_faulty = verdict["faulty"]
            return list(verdict["working"])
        return []

    def stop(self, number: int, _frame: object) -> None:
        self.received.append(number)
        if self.backend:
            self.backend.terminate()

    def judge_test(self, code_file: Path, errors: Path) -> bool:
        """Returns whether to fail the request that copies the test's errors. A test also fails by writing any, and on a
        dead GPU it may skip, with 77."""
        noted = code_file.read_text().strip()
        exit_code = int(noted) if noted.isdigit() else 0
        code = exit_code or int(errors.exists() and errors.stat().st_size > 0)
        self.failure = code or self.failure
        working = self.get_verdict(code)
        if working and code == TIMED_OUT:
            # autopkgtest has given the test up, but has not ended what it ran in the testbed.
            for pid in working:
                with contextlib.suppress(OSError):
                    os.kill(pid, signal.SIGKILL)
            time.sleep(1)
            self.get_verdict(code)
        # The test may be allowed to write errors, and a trespasser is no reason to throw a pass away.
        self.is_faulty = self.is_faulty and (self.is_card_faulty or exit_code != 0)
        code_file.write_text("faulty\n" if self.is_faulty else "")
        # After a timeout, autopkgtest would ignore that and blame the package. Its next command fails instead.
        return self.is_faulty and code != TIMED_OUT

    def relay(self, backend: "subprocess.Popen[bytes]", code_file: Path) -> None:
        """autopkgtest takes an answer other than "ok" for a failure of the testbed, which is no package's fault."""
        assert backend.stdin and backend.stdout
        requests = open(sys.stdin.fileno(), "rb", buffering=0, closefd=False)
        answer = backend.stdout.readline()
        while answer:
            os.write(sys.stdout.fileno(), answer)
            if not wait_for_input(backend):
                return
            request = requests.readline()
            if not request:
                return backend.terminate()
            backend.stdin.write(request)
            answer = backend.stdout.readline()
            words = [unquote(word) for word in request.decode().split()]
            if words == ["print-execute-command"] and answer.startswith(b"ok "):
                wrapper = ",".join(quote(word, safe="") for word in ("sh", "-c", NOTE_EXIT_CODE, str(code_file)))
                answer = b"ok " + wrapper.encode() + b"," + answer[3:]
            elif len(words) == 3 and words[0] == "copyup" and words[1].endswith("-stderr") and self.judge_test(code_file, Path(words[2])):
                cause = b"is faulty" if self.is_card_faulty else b"had a trespasser"
                answer = b"the GPU " + cause + b"; this is not the package's fault\n"

    def run(self, command: list[str], kill_orphans: bool = False) -> int:
        """Returns the stock backend's status. With `kill_orphans`, what it leaves running is killed even if we have been."""
        for number in ENDING_SIGNALS:
            signal.signal(number, self.stop)
        # In a group of its own, so that a signal to ours cannot cut it off half way through a start.
        backend = self.backend = subprocess.Popen(["setpriv", "--pdeathsig=TERM", *command], bufsize=0, process_group=0,
                                                  stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        if kill_orphans:
            self.orphan_killer = subprocess.Popen(["sh", "-c", KILL_ORPHANS, str(backend.pid)], process_group=backend.pid,
                                                  stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        if self.received:
            backend.terminate()
        with tempfile.NamedTemporaryFile(prefix="gpuslot-backend.") as code_file:
            try:
                self.relay(backend, Path(code_file.name))
            except BrokenPipeError:
                backend.terminate()
        status = backend.wait()
        if self.received:
            return 128 + self.received[0]
        return status if status >= 0 else 128 - status

    def await_group(self, seconds: float) -> None:
        """For what the stock backend has left running. That is killed after this long."""
        assert self.backend
        deadline = time.monotonic() + seconds
        with contextlib.suppress(ProcessLookupError, PermissionError):
            while time.monotonic() < deadline:
                os.killpg(self.backend.pid, 0)
                time.sleep(0.05)
            os.killpg(self.backend.pid, signal.SIGKILL)
