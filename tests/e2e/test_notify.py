"""How the operator hears of a fault: `notify`, the journal, `log --follow`, `doctor`, `check` and `status`."""

import http.server
import json
import os
import socket
import threading
import time
from pathlib import Path

import pytest
import yaml
from cards import PCI, amdgpu_says, card_state, use_kfd
from manual import PAGES
from processes import is_running, kill, services, until
from verdicts import fail, lab_state
from world import HOSTILE, SERVICE_LOG, served, stranger


@pytest.fixture
def told(world, folder):
    """Returns a function that gives what `notify` has been told so far: its variables, and its input."""
    script = world.write(folder / "notify", f"""#!/usr/bin/python3
import json, os, sys
print(json.dumps([os.environ["GPUSLOT_" + name] for name in ("EVENT", "SLOT", "MESSAGE")] + [json.load(sys.stdin)]), file=open("{folder}/told", "a"))
""", 0o755)
    (folder / "told").touch()
    world.configure(f"notify: {script}")
    return lambda: [json.loads(line) for line in (folder / "told").read_text().splitlines()]


@pytest.fixture
def journal(world):
    """The lab's own /dev/log. Returns a function that gives the next line, with its priority."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind("/dev/log")
        listener.settimeout(60)
        world.undo.append(Path("/dev/log").unlink)

        def next_line():
            head, _, text = listener.recv(4096).decode().partition(" gpuslot: ")
            return int(head[1:head.index(">")]) % 8, text

        yield next_line


def test_each_event_is_told_once_and_in_order(world, told, journal):
    card_state("slot0", "dead").touch()
    fail(world, "--gpu=slot0")
    for _ in range(2):
        world.gpuslot("check", code=1)
    card_state("slot0", "dead").unlink()
    for _ in range(2):
        world.gpuslot("check")
    world.running_job("slot1")
    use_kfd(stranger(world).pid, queue_on="slot1")
    for _ in range(2):
        world.gpuslot("check")
    world.gpuslot("offline", "slot0", "slot1", f"--reason={HOSTILE}")
    world.gpuslot("online", "slot0")
    until(lambda: len(told()) >= 5)
    assert [row[:2] for row in told()] == [["fault", "slot0"], ["recovered", "slot0"], ["trespass", "slot1"], ["offline", "slot0,slot1"], ["online", "slot0"]]
    assert [row[3] for row in told()] == world.events("--event=fault,recovered,trespass,offline,online")
    assert told()[3][3]["message"] == HOSTILE and "$(touch /tmp/pwned)" in told()[3][2] and told()[3][2].isprintable()
    assert [journal() for _ in range(5)] == list(zip([3, 5, 4, 5, 5], [row[2] for row in told()]))
    assert not Path("/tmp/pwned").exists()


def test_a_command_starts_the_service_for_it(world, told):
    world.stop_service()
    world.gpuslot("drain", "slot1")
    assert until(told)[0][:2] == ["drained", "slot1"] and services()


def test_one_that_hangs_holds_nobody_up_and_is_ended(world, folder):
    world.configure(json.dumps({"notify": f"echo $$ >>{folder}/pids; test $GPUSLOT_EVENT = online || exec sleep 600", "health": {"timeout": "5s"}}))
    world.gpuslot("offline", "slot0")
    hung = int(until(lambda: (folder / "pids").exists() and (folder / "pids").read_text()))
    world.gpuslot("online", "slot0")
    world.gpuslot("run", "--gpu=all", "--wait=0", "true", user="ci1")
    until(lambda: len((folder / "pids").read_text().split()) == 2)
    assert not is_running(hung) and "could not notify the operator: offline: the command timed out after 5s" in SERVICE_LOG.read_text()


def test_a_notice_outlasts_the_service(world, folder):
    world.configure(json.dumps({"notify": f"echo >>{folder}/begun; until test -e {folder}/go; do sleep 0.05; done; echo $GPUSLOT_EVENT >>{folder}/done"}))
    world.gpuslot("offline", "slot0")
    until((folder / "begun").exists)
    world.restart_service()
    until(lambda: len((folder / "begun").read_text()) == 2)
    (folder / "go").touch()
    until((folder / "done").exists)


def manuals_example(word):
    [block] = [block for block in PAGES["faults"].split("```")[1::2] if "notify:" in block and word in block]
    return yaml.safe_load(block.removeprefix("yaml"))["notify"]


def test_the_manuals_examples_for_mail_and_a_web_hook(world, folder):
    world.write("/usr/local/bin/mail", f'#!/bin/sh\n{{ printf "%s\\n" "$@"; cat; }} >{folder}/draft; mv {folder}/draft {folder}/mail\n', 0o755)
    world.configure(json.dumps({"notify": manuals_example("mail")}))
    world.gpuslot("offline", "slot0", "--reason=the fan $(id)")
    until((folder / "mail").exists)
    assert (folder / "mail").read_text().splitlines() == ["-s", "gpuslot: offline slot0", "root", f"offline slot0 ({PCI['slot0']}): the fan $(id)"]

    posted = []

    class Hook(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            posted.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Hook) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        command = manuals_example("curl").replace("https://example.org/hook", f"--noproxy 127.0.0.1 http://127.0.0.1:{server.server_port}/")
        assert "example.org" not in command
        world.configure(json.dumps({"notify": command}))
        world.gpuslot("online", "slot0")
        assert until(lambda: posted)[0]["event"] == "online"


def test_doctor_says_when_the_command_cannot_be_started(world):
    assert "notify cannot be started" in world.configure("notify: /nonexistent/tell").stderr
    assert "problem: notify cannot be started" in world.gpuslot("doctor", code=1).stdout


def test_log_follows_across_a_turnover_and_ends_with_its_reader(world):
    world.gpuslot("offline", "slot0", "--reason=first")
    follower = world.spawn("gpuslot", "log", "--follow", "--json", "--event=offline", "--last=1", user="outsider")
    reasons = lambda count: [json.loads(follower.stdout.readline())["message"] for _ in range(count)]
    assert reasons(1) == ["first"]
    go_on = world.pause(follower, "stop")
    with open("/var/lib/gpuslot/history.jsonl", "a") as log:
        log.write(f'{{"format":1,"event":"resumed","message":"{"x" * 1000}"}}\n' * 2100)
    for reason in ("second", "third"):
        world.gpuslot("offline", "slot0", f"--reason={reason}")
    go_on()
    assert reasons(2) == ["second", "third"] and os.path.getsize("/var/lib/gpuslot/history.jsonl") < 4096
    world.gpuslot("offline", "slot0", "--reason=fourth")
    assert reasons(1) == ["fourth"]
    follower.stdout.close()
    follower.wait(timeout=60)


def test_doctor_check_and_status_name_a_dead_card_even_while_it_is_held(world):
    world.running_job("slot0")
    amdgpu_says("slot0", "GPU reset(1) failed")
    Path(f"/sys/bus/pci/devices/{PCI['slot1']}/driver").unlink()
    for _ in range(2):
        said = world.gpuslot("check", code=1).stdout
        assert "slot0: unhealthy: the kernel says" in said and "slot1: missing" in said
    lines = world.gpuslot("doctor", user="ci1", code=1).stdout.splitlines()
    assert any(line.startswith(f"problem: slot0 ({PCI['slot0']}) is unhealthy: the kernel says") for line in lines)
    report = json.loads(world.gpuslot("doctor", "--json", user="ci1", code=1).stdout)
    assert not report["ok"] and report["last_refusal"] is None
    assert {"severity": "problem", "what": f"slot1 ({PCI['slot1']}) is missing: no driver is bound to it", "fix": "sudo gpuslot setup"} in report["findings"]


def test_status_says_since_when_however_often_the_probe_fails(world):
    card_state("slot0", "dead").touch()
    world.gpuslot("check", code=1)
    since = world.slot("slot0")["since"]
    time.sleep(1.1)
    world.gpuslot("check", code=1)
    world.reboot()
    assert f"slot0: unhealthy since {since}, for " in world.gpuslot("status", user="outsider").stdout and world.slot("slot1")["since"] is None


def test_under_the_guard_doctor_names_run(world):
    world.configure("unleased: deny")
    assert "this shell has none\n  fix: gpuslot run -- COMMAND" in world.gpuslot("doctor", user="ci1", code=None).stdout
    assert "this shell has none" not in world.gpuslot("run", "gpuslot", "doctor", user="ci1", code=None).stdout


def test_foreign_use_of_a_free_card_is_logged_and_added_up(world):
    world.stop_service()
    users = [stranger(world) for _ in range(2)]
    entries = [use_kfd(user.pid, queue_on="slot0") for user in users]
    for _ in range(2):
        world.gpuslot("check")
    time.sleep(1)
    going_on = json.loads(world.gpuslot("report", "--json").stdout)["total"]["foreign_gpu_seconds"]
    kill(users[0].pid)
    until(lambda: world.events("--event=foreign-end"))
    (entries[1] / "queues/0/gpuid").unlink()
    world.gpuslot("check")
    events = world.events("--event=foreign,foreign-end")
    assert [(event["event"], event["user"], event["slot"]) for event in events] == [("foreign", "outsider", "slot0")] * 2 + [("foreign-end", "outsider", "slot0")] * 2
    [row] = json.loads(world.gpuslot("report", "--json").stdout)["rows"]
    assert (row["user"], row["jobs"], row["gpu_seconds"]) == ("outsider", 0, 0)
    assert 1 <= going_on <= row["foreign_gpu_seconds"] + 0.1 and row["foreign_gpu_seconds"] == pytest.approx(events[2]["held_seconds"], abs=0.5)
    assert "NO LEASE" in world.gpuslot("report").stdout


@pytest.mark.parametrize("seen_by", ["status", "pick"])
def test_a_report_or_a_pick_that_sees_foreign_use_has_it_logged(world, seen_by):
    use_kfd(stranger(world).pid, queue_on="slot0")
    world.status(user="ci1") if seen_by == "status" else served(world.job("any"))
    assert len(until(lambda: world.events("--event=foreign"))) == 1


def test_the_reason_comes_before_any_noise(mixed, folder):
    mixed.gpuslot("check")
    lab_state(mixed, "nvidia-banner")
    lab_state(mixed, "dead-nvidia1")
    code, said = fail(mixed, "--gpu=0000:17:00.0")
    assert code == 42 and said.splitlines() == ["gpuslot: slot3 (0000:17:00.0) is faulty: the built-in probe failed: cuDevicePrimaryCtxRetain gives error 999"]

    mixed.configure(json.dumps({"health": {"probe": {"amd": "for n in $(seq 30); do printf '%0900d\\n!!!!\\n' $n; done; echo no queue; false"}}}))
    outputs = [fail(mixed, "--gpu=slot2")[1]] + [mixed.gpuslot(command, code=None).stdout for command in ("check", "status", "doctor", "log")]
    for text in outputs:
        assert "the probe failed with exit status 1" in text and max(map(len, text.splitlines())) < 500
    assert "the probe failed" in outputs[0].splitlines()[0] and outputs[0].endswith("no queue\n")
