"""`gpuslot run CMD` behaves as CMD does. Each scene is played with and without it, and what was seen must be the same."""

import os
import pty
import re
import select
import signal
import termios
import time

import pytest
from processes import cgroup_of, state_of, until

# It prints the signals that it has had since it was last asked. Python's handlers would merge two that come close together.
COUNTER = """#!/usr/bin/python3
import os, signal, sys
reader, writer = os.pipe2(os.O_NONBLOCK)
signal.set_wakeup_fd(writer)
for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP, signal.SIGCHLD}: signal.signal(number, lambda *_: None)
signal.pthread_sigmask(signal.SIG_SETMASK, [])
if sys.argv[1:]: os.getpgrp() == os.getpid() or os.setpgid(0, 0)
print(os.getpid(), flush=True)
for line in sys.stdin:
    os.write(writer, b"\\0")
    print(*filter(None, os.read(reader, 999)), flush=True)
"""
NO_CLONE3 = """#!/usr/bin/python3
import ctypes, os, signal, struct, sys
code = b"".join(struct.pack("HBBI", *each) for each in [(0x20, 0, 0, 0), (0x15, 0, 1, 435), (6, 0, 0, 0x50000 | 38), (6, 0, 0, 0x7FFF0000)])
text, libc = ctypes.create_string_buffer(code), ctypes.CDLL(None)
assert libc.prctl(38, 1, 0, 0, 0) == 0 and libc.prctl(22, 2, struct.pack("HP", 4, ctypes.addressof(text)), 0, 0) == 0
os.execvp(sys.argv[1], sys.argv[1:])
"""
RUN = "/usr/local/bin/gpuslot run --"
OURS = r"^(GPUSLOT_\w+|\w+_VISIBLE_DEVICES|DRI_PRIME|VGL_DISPLAY|_)=.*\n"
STATE = "grep -E '^(Sig(Blk|Ign)|Umask|NoNewPrivs|Cpus_allowed):' /proc/self/status"

# Lines for bash, in which $RUN stands before the command.
COMMANDS = {
    "a status": "$RUN sh -c 'echo out; echo error >&2; exit 7'",
    "death by a signal": "exec $RUN sh -c 'kill -USR1 $$'",
    "no such program": "$RUN no-such-program 2>/dev/null",
    "a file that cannot be run": "$RUN /etc/passwd 2>/dev/null",
    "arguments": "$RUN printf '[%s]' '' -- -x 'a b' $'\\xff\\n'| od -c",
    "the environment": "A=$'\\xff' B= $RUN env | cat -v | sort",
    "limits": "ulimit -n 99 -c 0 -s 2048 -t 500; nice -n 3 $RUN sh -c 'cat /proc/self/limits; nice'",
    "ignored and blocked signals": f"env --ignore-signal=INT,CHLD,PIPE --block-signal=USR2 $RUN {STATE}",
    "the usual signals": f"$RUN {STATE}",
    "a umask that allows nothing": f"umask 777; $RUN {STATE}",
    "descriptors": "$RUN ls /proc/self/fd 3</dev/null 77>&1",
    "closed streams": "$RUN sh -c 'test -e /dev/fd/0; echo $?; test -e /dev/fd/2; echo $?' <&- 2>&-",
    "a stream that it closes": "mkfifo fifo; $RUN sh -c 'exec >&-; cat fifo >&2' | { cat; echo closed >fifo; }; rm fifo",
    "input that it leaves unread": "seq 3 | { $RUN sh -c 'read line; echo $line'; cat; }",
    "a pipe with no reader": "$RUN yes | head -1; echo ${PIPESTATUS[*]}",
    "no child of ours": "$RUN python3 -c 'import os; os.wait()' 2>&1 | tail -1",
    "no PATH": "env -u PATH $RUN echo found",
    "an empty PATH": "env PATH= $RUN here",
    "a PATH with an empty entry": "env PATH=/nowhere: $RUN here",
    "a PATH with a file that cannot be run": "env PATH=/etc:/usr/bin $RUN passwd --help | head -1",
    "no clone3": "./no-clone3 $RUN sh -c 'exit 3'",
}


@pytest.mark.parametrize("line", COMMANDS.values(), ids=COMMANDS)
def test_a_command(world, folder, line):
    world.write(folder / "here", "echo a script with no interpreter\n", 0o755)
    world.write(folder / "no-clone3", NO_CLONE3, 0o755)

    def play(prefix):
        result = world.run("bash", "-c", f"cd {folder}; RUN='{prefix}'; {line}", user="ci1", code=None)
        return result.returncode, re.sub(OURS, "", result.stdout, flags=re.M), result.stderr

    assert play(RUN) == play("/usr/bin/env")


@pytest.mark.parametrize("start", ["env -u PATH", "env PATH=", "env PATH=/nowhere:", "./no-clone3 env PATH=."])
def test_a_detached_job_finds_its_program_as_execvp_does(world, folder, start):
    world.write(folder / "no-clone3", NO_CLONE3, 0o755)
    world.write(folder / "true", "exit 0\n", 0o755)
    job = world.run("sh", "-c", f"cd {folder}; umask 777; {start} {RUN.replace('--', '-d -o /dev/null --')} true", user="ci1")
    world.gpuslot("wait", job.stdout.strip())


def to_each_in_cgroup(pid, number):
    """As systemd stops a unit: its main process first."""
    members = [int(each) for procs in cgroup_of(pid).rglob("cgroup.procs") for each in procs.read_text().split()]
    for each in sorted(members, key=lambda member: member != pid):
        os.kill(each, number)


def to_own_cgroup_alone(pid, number):
    """As Slurm before 25.05 signals a task."""
    for each in (cgroup_of(pid) / "cgroup.procs").read_text().split():
        os.kill(int(each), number)


WAYS = {"to the process": os.kill, "to the group": os.killpg, "to the cgroup": to_each_in_cgroup, "to one cgroup": to_own_cgroup_alone}
# SIGTSTP is left to the scenes at a terminal: the kernel drops a pending SIGCONT when it comes.
SIGNALS = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGWINCH, signal.SIGCONT, signal.SIGRTMIN + 1]


@pytest.mark.parametrize("prefix,own_group", [("", False), (RUN, False), (f"{RUN} {RUN}", False), (RUN.replace("--", "--no-fence"), False), (RUN, True)],
                         ids=["alone", "in a job", "in a nested job", "with no fence", "in a group of its own"])
def test_each_signal_comes_once(world, folder, prefix, own_group):
    counter = world.write(folder / "counter", COUNTER, 0o755)

    def take():
        print(file=process.stdin, flush=True)
        return [int(each) for each in process.stdout.readline().split()]

    for way, send in WAYS.items():
        if (own_group and "cgroup" in way) or ("no-fence" in prefix and way == "to one cgroup"):
            continue
        process = world.spawn(*prefix.split(), counter, *["own"] * own_group, user="ci1")
        process.stdout.readline()
        seen = []
        for number in SIGNALS:
            send(process.pid, number)
            seen += until(take, f"signal {number} {way}")
        time.sleep(0.1)
        assert seen + take() == SIGNALS, way
        process.communicate()


def test_a_signal_for_all_that_is_named_gpuslot_reaches_the_command(world):
    job = world.running_job("slot0")
    world.run("pkill", "-u", "ci1", "-f", "gpuslot")
    assert job.wait() == -signal.SIGTERM


@pytest.mark.parametrize("then,status", [(signal.SIGCONT, 0), (signal.SIGKILL, -signal.SIGKILL)])
def test_run_stops_with_its_command_and_goes_on_when_that_alone_does(world, then, status):
    job = world.running_job("slot0")
    command = world.slot("slot0")["holders"][0]["pid"]
    os.kill(command, signal.SIGSTOP)
    until(lambda: state_of(job.pid) == "T")
    os.kill(job.pid, signal.SIGCONT)
    until(lambda: state_of(command) != "T")
    os.kill(command, signal.SIGSTOP)
    until(lambda: state_of(job.pid) == "T")
    os.kill(command, then)
    assert job.communicate(timeout=60) == ("", "") and job.returncode == status and world.states() == ["free", "free"]


class Terminal:
    """An interactive bash of ci1's."""

    def __init__(self, world, folder):
        self.ours, theirs = pty.openpty()
        self.shown = ""
        world.spawn("env", "--default-signal", "-C", folder, "PS1=prompt>", "TERM=dumb", "setsid", "-wc", "bash", "--norc", "--noediting", "-i",
                    user="ci1", stdin=theirs, stdout=theirs, stderr=theirs)
        os.close(theirs)
        world.undo.append(lambda: os.close(self.ours))
        self.type("", "prompt>")

    def type(self, keys, awaited):
        """Returns what is shown up to the awaited text."""
        os.write(self.ours, keys.encode())
        while not (found := re.search(awaited, self.shown)):
            assert select.select([self.ours], [], [], 60)[0], f"after {keys!r} it shows no {awaited!r}: {self.shown!r}"
            self.shown += os.read(self.ours, 65536).decode()
        seen, self.shown = self.shown[:found.end()], self.shown[found.end():]
        return seen


READS = "sh -c 'read a; echo got-$a; read a; echo got-$a'"
RAW = """import os, signal, termios, tty
before = termios.tcgetattr(0); tty.setraw(0); print("raw", 1, flush=True); os.read(0, 1); termios.tcsetattr(0, 0, before)
signal.raise_signal(signal.SIGTSTP); print("back", 1); input()
"""
STATUS = ("echo status-$?\n", "status-0")
# What is typed, and what must then be shown. A shell that is being stopped may still read one byte, hence the space before `fg`.
SCENES = {
    "timeout reads": [("$RUN timeout 50 head -1\nline\n", "line\r\n(.|\n)*line\r\nprompt>"), STATUS],
    "Ctrl-C": [(f"$RUN {READS}\n1\n", "got-1"), ("\x03", "prompt>"), ("echo status-$?\n", "status-130")],
    "Ctrl-C under timeout": [(f"$RUN timeout 50 {READS}\n1\n", "got-1"), ("\x03", "prompt>"), ("echo status-$?\n", "status-130")],
    "Ctrl-Z": [(f"$RUN {READS}\n1\n", "got-1"), ("\x1a", "Stopped(.|\n)*prompt>"), (" fg\n2\n", "got-2\r\nprompt>"), STATUS],
    "Ctrl-Z under timeout in a pipeline": [(f"$RUN timeout 50 {READS} | cat\n1\n", "got-1"), ("\x1a", "Stopped(.|\n)*prompt>"),
                                           (" fg\n2\n", "got-2\r\nprompt>"), STATUS],
    "a pager beside timeout": [("$RUN timeout 50 sh -c 'sleep 0.3; echo; until test -e done; do sleep 0.02; done' | "
                                "sh -c 'read a; read a </dev/tty; echo got-$a; touch done'; rm done\n1\n", "got-1\r\nprompt>"), STATUS],
    "it stops itself": [("$RUN python3 raw.py\n", "raw 1"), ("\x1a", "Stopped(.|\n)*prompt>"), ("fg\n", "back 1"), ("\n", "prompt>"), STATUS],
    "it reads in the background": [(f"set -b; $RUN {READS} &\n", "Stopped"), ("fg\n1\n2\n", "got-2\r\nprompt>"), STATUS],
    "a shell": [("PS1=inner: $RUN bash --norc --noediting\n", "\ninner:"), (f"{READS}\n1\n", "got-1"), ("\x1a", "Stopped(.|\n)*inner:"),
                (" fg\n2\n", "got-2\r\ninner:"), ("exit\n", "prompt>"), STATUS],
    "it changes the terminal": [("$RUN stty -echoe intr ^T\n", "prompt>"), STATUS],
}


@pytest.mark.parametrize("scene", SCENES.values(), ids=SCENES)
def test_at_a_terminal(world, folder, scene):
    world.write(folder / "raw.py", RAW)
    world.open_nodes_to_all()

    def play(prefix):
        terminal = Terminal(world, folder)
        terminal.type(f"RUN='{prefix}'\n", "prompt>")
        assert "gpuslot:" not in "".join(terminal.type(keys, awaited) for keys, awaited in scene)
        return termios.tcgetattr(terminal.ours)

    assert play(RUN) == play("/usr/bin/env") and world.states() == ["free", "free"]
