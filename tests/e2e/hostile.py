"""A member who sends the service any sequence of messages. usage: hostile.py SEED COUNT TARGETS FILE

TARGETS is JSON, with the ids, pids and nodes of other users. FILE has messages from the fuzzer, one on each line. It prints each offer that it gets, and after each fence the
nodes that the fenced process can reach."""

import array
import contextlib
import json
import os
import random
import signal
import socket
import subprocess
import sys
from pathlib import Path

signal.signal(signal.SIGTERM, lambda *_: None)  # It may cancel its own waiter.
dice = random.Random(int(sys.argv[1]))
targets = json.loads(sys.argv[3])
own_ids = [f"{number:032x}" for number in range(1, 9)]
# In the fuzzer's messages, these ids are the other user's.
fuzzed = Path(sys.argv[4]).read_bytes().replace(b"a" * 32, targets["ids"][0].encode()).replace(b"b" * 32, targets["ids"][1].encode()).splitlines()
own_cgroup = Path("/sys/fs/cgroup" + Path("/proc/self/cgroup").read_text().rpartition("0::")[2].strip())


def new_child():
    """A shell, as a rule alone in a cgroup that could be a job's or a container's."""
    child = subprocess.Popen(["sh"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    if dice.random() < 0.8:
        cgroup = own_cgroup / f"{dice.choice(['gpuslot-job-', 'libpod-'])}{child.pid}-a"
        with contextlib.suppress(OSError):
            cgroup.mkdir()
            (cgroup / "cgroup.procs").write_text(str(child.pid))
    return child


def any_id():
    return dice.choice(own_ids if dice.random() < 0.6 else [*targets["ids"], "", "../x"])


def any_ask():
    kind = dice.choice([0, 1, 2, 2, 2, 3])
    ask = {"id": any_id(), "kind": kind, "is_run": kind == 2 and dice.random() < 0.5, "container": dice.choice(["c", "user.slice", *targets["ids"]]),
           "requests": [dice.choice(["any", "any", "all", "slot0", "slot1", "slot2", "slot3"])], "wait": dice.choice([0, 50, 100000])}
    extras = {"may_join": True, "named_job": any_id(), "inherited_job": any_id(), "time_limit": dice.choice([0, 1, -5]), "idle_limit": 1,
              "exclusive": True, "standby": True, "even_offline": True, "gives_back": True, "only_watches": True, "in_use": targets["gpus"],
              "allocation": {"scheduler": "slurm", "gpus": targets["gpus"], "sharing_job": "7"}, "words": 1 << 31, "name": "\x1b[2J", "uid": 0,
              "vram": 1 << 30, "goes_first": True, "is_detached": True, "after": [{"id": any_id()[:24], "uid": dice.choice([0, os.getuid()])}]}
    return ask | {key: value for key, value in extras.items() if dice.random() < (0.5 if key == "may_join" else 0.12)}


def any_take(offer):
    return {"type": "take", "offer": offer, "fence": dice.randrange(4), "kept_nodes": targets["nodes"]}


def any_message():
    message = dice.choice([
        *[any_ask() | {"type": "ask"}] * 6, any_take(dice.randrange(50)), {"type": "put-off"}, {"type": "present"}, {"type": "begin", "id": any_id()},
        {"type": "give-up", "asked": any_ask(), "why": "x", "signal": dice.choice([0, 9])}, {"type": "attach", "id": any_id()},
        {"type": "finish", "id": any_id(), "exit_code": dice.choice([0, 1]), "has_leftovers": dice.random() < 0.5},
        {"type": "await-container", "container": any_id(), "starting_lease": any_id()}, {"type": "find-jobs"},
        {"type": "examine", "id": any_id(), "has_failed": True}, {"type": "check-slot", "slot": dice.choice(["slot0", "slot1", "slot2"])},
        {"type": "hold", "id": any_id(), "gpus": targets["gpus"], "inside": any_id()}, *[{"type": "cancel", "ids": [any_id()]}] * 3,
        {"type": "cancel-foreign"}, {"type": "step-out", "is_in_schedulers_job": dice.random() < 0.5}, {"type": "reclaim", "gpus": ["0000:09:00.0"]},
        {"type": "change", "id": any_id(), "goes_first": dice.random() < 0.5, "time_limit": dice.choice([None, 1, 10**7]), "adds_time": dice.random() < 0.5},
        {"type": "sync", "looks_for_foreign_use": dice.random() < 0.2}])
    if dice.random() < 0.05:
        message = message | {dice.choice(list(message)): dice.choice([None, -1, 1 << 70, "", [], {}, "x" * 5000])}
    return message


class Client:
    def __init__(self):
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.socket.connect("/run/gpuslot/service.sock")
        self.socket.settimeout(0.002)
        self.child = new_child()

    def send(self, message):
        pid = self.child.pid if dice.random() < 0.75 else dice.choice([*targets["pids"], 1])
        with contextlib.suppress(OSError), open(os.pidfd_open(pid) if dice.random() < 0.95 else os.open("/dev/null", 0), closefd=True) as passed:
            self.socket.sendmsg([message if isinstance(message, bytes) else json.dumps(message).encode()], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", [passed.fileno()]))])

    def read(self):
        with contextlib.suppress(OSError):
            while text := self.socket.recv(1 << 20):
                reply = json.loads(text)
                if reply["type"] == "offer":
                    print(json.dumps({"offered": reply["lease"]["held"]["slots"]}), flush=True)
                    self.send(any_take(reply["number"]))
                if reply["type"] == "taken":
                    print(f"echo $({targets['reachable']})", file=self.child.stdin, flush=True)
                    print(json.dumps({"reaches": self.child.stdout.readline().split()}), flush=True)

    def close(self):
        self.socket.close()
        self.child.kill()
        self.child.wait()


clients = [Client() for _ in range(6)]
messages = [*fuzzed, *(any_message() for _ in range(int(sys.argv[2])))]
dice.shuffle(messages)
for message in messages:
    index = dice.randrange(len(clients))
    if dice.random() < 0.15:
        clients[index].close()
        clients[index] = Client()
    clients[index].send(message)
    clients[index].read()
for client in clients:
    client.close()
