"""Whatever a member sends to the service, other users and root come to no harm."""

import json
import os
import shutil
from pathlib import Path

import pytest
from processes import is_running, until
from world import main_pid, reachable, stored

# It notes every signal that can be noted, and runs each line of its input.
VICTIM = """
import signal, subprocess, sys
signal.pthread_sigmask(signal.SIG_BLOCK, set(signal.valid_signals()) - {signal.SIGCHLD})
print(flush=True)
for line in sys.stdin:
    print(sorted(signal.sigpending()), *subprocess.run(line, shell=True, capture_output=True, text=True).stdout.split(), flush=True)
"""


def victim(world, user, *prefix):
    process = world.spawn(*prefix, "python3", "-c", VICTIM, user=user)
    process.stdout.readline()

    def ask(line):
        print(line, file=process.stdin, flush=True)
        return process.stdout.readline().strip()

    process.ask = ask
    return process


@pytest.mark.parametrize("seed,user,guard", [(1, "ci2", "allow"), (2, "root", "allow"), (3, "ci2", "deny"), (4, "root", "deny")])
def test_no_sequence_of_messages_reaches_another_users_processes_or_gpu(world, folder, seed, user, guard):
    world.fresh("eight-instinct")
    gpus = [slot["gpus"][0] for slot in world.slots().values()]
    slots = {f"slot{number}": {"gpus": [gpu["pci"]]} | ({"users": ["ci3"]} if number == 1 else {}) for number, gpu in enumerate(gpus)}
    world.configure(json.dumps({"unleased": guard, "slots": slots, "health": {"probe": "true"}}))
    inside, outside = victim(world, user, "gpuslot", "run", "--gpu=slot0", "--"), victim(world, user)
    waiter = world.waiting_job("slot0", user=user)
    [theirs] = stored()
    node = Path(gpus[0]["render"])
    targets = {"ids": [theirs["id"], world.waiting()[0]["id"]], "pids": [main_pid(theirs), inside.pid, outside.pid, waiter.pid, world.service.pid],
               "gpus": theirs["held"]["gpus"], "nodes": [f"{node} 226:{node.name[7:]}"], "reachable": reachable()}
    reached_before = outside.ask(reachable())

    script = shutil.copy(Path(__file__).with_name("hostile.py"), folder)
    corpus = Path(os.environ.get("FUZZ_CORPUS", Path(__file__).parents[1] / "fuzz/inputs/service"))
    (folder / "fuzzed").write_bytes(b"\n".join({line: None for path in sorted(corpus.iterdir()) for line in path.read_bytes().split(b"\n") if line}))
    with (folder / "seen").open("w") as output:
        hostile = world.spawn("python3", script, seed, 1200, json.dumps(targets), folder / "fuzzed", user="ci1", stdout=output)
    while hostile.poll() is None:
        world.gpuslot("run", "--gpu=slot1", "--wait=0", "true", user="ci3")
    assert hostile.returncode == 0, hostile.stderr.read()

    seen = [json.loads(line) for line in (folder / "seen").read_text().splitlines()]
    offered = [slot for each in seen for slot in each.get("offered", [])]
    reached = [each["reaches"] for each in seen if "reaches" in each]
    assert len(offered) > 8 and len(reached) > 3 and not {"slot0", "slot1"} & set(offered)
    assert guard == "allow" or not any(node.name in nodes for nodes in reached)
    world.gpuslot("check", code=None)
    assert inside.ask(reachable()) == f"[] {node.name}" and outside.ask(reachable()) == reached_before
    assert is_running(world.service.pid) and [each["pid"] for each in world.waiting() if each["user"] == user and each["kind"] != "probe"] == [waiter.pid]
    world.gpuslot("cancel", "--user=ci1")
    until(lambda: world.states() == ["leased"] + ["free"] * 7)
    assert inside.ask("true") == outside.ask("true") == "[]"


def test_nobody_joins_a_job_that_another_member_has_taken_for_their_process(either):
    worker = either.shell(user="ci2")
    worker.type("true")
    either.gpuslot("acquire", "--gpu=slot1", f"--pid={worker.pid}", user="ci1")
    assert worker.type("gpuslot run --wait=0 printenv GPUSLOT_SLOT") == (0, ["slot0"])


def test_naming_a_process_of_roots_job_gives_no_share_of_that_job(world):
    world.running_job("slot0", user="root")
    [pid] = [holder["pid"] for holder in world.slot("slot0")["holders"]]
    world.gpuslot("acquire", "--gpu=slot0", "--wait=0", f"--pid={pid}", user="ci1", code=75)
