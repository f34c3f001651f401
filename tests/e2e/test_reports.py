"""`doctor`, `log`, `metrics`, `snapshot` and `status --watch`."""

import json
import os
import pty
import re
import shutil
import subprocess
import time
from pathlib import Path

import pytest
from cards import AGENT
from processes import until
from world import CONFIG, HOSTILE, IMAGE, SPEC, devices


def findings(world, user="ci1", prefix=()):
    report = world.run(*prefix, "gpuslot", "doctor", user=user, code=None)
    found = re.findall(r"^(problem|note): (.*)\n  fix: (.*)$", report.stdout, re.M)
    assert report.returncode == int(any(level == "problem" for level, _, _ in found)), report
    return {what: fix for _, what, fix in found}


def fix_for(world, words, **options):
    [fix] = [fix for what, fix in findings(world, **options).items() if words in what]
    return fix


def assert_cured_by_its_fix(world, words, user="ci1"):
    fix = fix_for(world, words, user=user)
    world.run("sh", "-ec", fix.replace("sudo ", ""), user="root" if "sudo " in fix else user)
    assert not any(words in what for what in findings(world, user=user))


def test_doctor_starts_with_the_last_refusal_and_finds_no_problem_on_a_good_host(world):
    world.configure("pools: {any: {arch: gfx1032}}\njobs: {isolation: fenced}\nhealth: {probe: rocminfo}")
    note = "note: slot0, slot1: local memory is not cleared between users, as its driver has no cleaner shader for it"
    assert world.gpuslot("doctor").stdout == f"Last refusal: none\n\n{note}\nNo problem found.\n"
    world.gpuslot("run", "--gpu=slot9", "true", user="ci1", code=69)
    assert "'slot9' can never be met" in world.gpuslot("doctor", user="ci1").stdout.splitlines()[0]


def test_doctor_on_groups(world):
    world.undo.append(lambda: subprocess.run(["usermod", "-G", "", "outsider"], check=True))
    assert_cured_by_its_fix(world, "not in the group gpuslot", user="outsider")
    assert_cured_by_its_fix(world, "job outside a container", user="outsider")
    old_login = ["setpriv", "--reuid=ci1", "--regid=ci1", "--clear-groups", "env", "HOME=/nonexistent"]
    assert fix_for(world, "this login is older", user="root", prefix=old_login) == "exec sudo -i -u ci1"


def test_doctor_on_delegation_and_lingering(world):
    undelegated = ["setpriv", "--reuid=ci1", "--regid=ci1", "--init-groups", "env", "HOME=/nonexistent"]
    assert fix_for(world, "no delegated cgroup", user="root", prefix=undelegated) == "sudo loginctl enable-linger ci1"
    os.makedirs("/run/systemd/system")
    world.undo.append(lambda: os.rmdir("/run/systemd/system"))
    assert fix_for(world, "does not linger") == "sudo loginctl enable-linger ci1"
    world.stop_service()
    assert fix_for(world, "is not listening") == "sudo systemctl start gpuslot.socket"


def test_doctor_on_the_spec_and_the_configuration(world):
    world.write(CONFIG, "exclude: 09:00.0")
    assert_cured_by_its_fix(world, "stale")
    world.write(CONFIG, "exclude: 09:00.0\nwait: 1s")
    assert_cured_by_its_fix(world, "changed since the last setup")
    world.write("/etc/cdi/old.json", SPEC.read_text())
    assert_cured_by_its_fix(world, "shadowed by")
    shutil.copy(SPEC, "/run/cdi/a copy.json")
    assert_cured_by_its_fix(world, "neither can be used")
    world.write(CONFIG, "wait: soon")
    assert fix_for(world, "line 1: 'wait'").startswith("sudoedit")
    world.forget()
    assert_cured_by_its_fix(world, "not set up")


def test_doctor_on_podman(world, folder):
    home = Path(world.run("printenv", "HOME", user="ci1").stdout.strip())
    world.write(home / ".config/containers/containers.conf", f'[engine]\nhooks_dir = ["{folder}/my hooks"]\n')
    world.run("chown", "-R", "ci1", home / ".config")
    world.undo.append(lambda: shutil.rmtree(home / ".config"))
    assert_cured_by_its_fix(world, "own hook folders leave out")
    assert world.container("any", "echo $GPUSLOT_SLOT").stdout == "slot0\n"
    world.write(folder / "podman", "#!/bin/sh\necho podman version 3.4.4\n", 0o755)
    assert fix_for(world, "podman 3.4.4 is too old", prefix=["env", f"PATH={folder}:/usr/local/bin"])


def test_doctor_on_selinux(world):
    world.write("/sys/fs/selinux/enforce", "1")
    boolean = world.write("/sys/fs/selinux/booleans/container_use_devices", "0 0")
    assert fix_for(world, "SELinux") == "sudo setsebool -P container_use_devices on"
    boolean.write_text("1 1")
    assert not any("SELinux" in what for what in findings(world))


def test_doctor_on_a_host_index_in_debcis_arguments(world):
    line = 'debci_autopkgtest_args="--timeout=9%s --no-built-binaries"\n'
    conf = world.write("/etc/debci/conf.d/gpu.conf", line % " --env=ROCR_VISIBLE_DEVICES=1")
    assert_cured_by_its_fix(world, "passes a host index")
    assert conf.read_text() == line % ""


def test_doctor_on_a_container_whose_job_has_gone(world):
    world.hold("slot1")
    world.gpuslot("run", "--", *world.podman_run("-d", *devices("any"), IMAGE, "sleep", "600"), user="ci1")
    assert fix_for(world, "though its job has gone", user="ci2").startswith("sudo -i -u ci1 podman rm")
    assert_cured_by_its_fix(world, "though its job has gone")
    assert world.states() == ["free", "leased"]


def test_log_and_its_filters(world):
    world.gpuslot("run", "--gpu=slot0", "sleep", "0.2", user="ci1")
    world.gpuslot("run", "--gpu=slot1", "true", user="ci2")
    world.gpuslot("offline", "slot1", "--reason=fan")

    def kinds(*flags):
        return [(event["event"], event["slots"][0]) for event in world.events(*flags, user="outsider")]

    assert kinds("--user=ci1") == [("leased", "slot0"), ("released", "slot0")]
    assert kinds("--slot=slot1") == kinds("--slot=0C:00.0") == [("leased", "slot1"), ("released", "slot1"), ("offline", "slot1")]
    assert kinds("--event=released", "-n1") == [("released", "slot1")]
    assert len(kinds("--since=1h")) == 5 and kinds("--since=0") == []
    assert world.events("--event=released")[0]["held_seconds"] >= 0.2
    assert re.match(r"\S+Z leased    slot0 \(0000:09:00.0\), job \w{8} \(sleep\) of ci1\n", world.gpuslot("log").stdout)


def test_metrics(world):
    holder = world.running_job("slot0")
    waiter = world.waiting_job("slot0")
    world.gpuslot("run", "--gpu=slot0", "--wait=200ms", "true", code=75)
    assert [world.metric(f'slot_state{{slot="slot0",state="{state}"}}') for state in ("leased", "free")] == [1, 0]
    assert world.metric("queue_length") == world.metric('refusals_total{code="75"}') == 1
    busy = world.metric('slot_busy_seconds_total{slot="slot0"}')
    holder.communicate()
    waiter.communicate()
    assert world.metric('slot_busy_seconds_total{slot="slot0"}') >= busy >= 0.2
    assert world.metric("wait_seconds_sum") >= 0.2 and world.metric("wait_seconds_count") == 2


def test_hostile_text_stays_text_everywhere(world, folder):
    world.gpuslot("offline", "slot0", "--reason", HOSTILE)
    world.configure(json.dumps({"health": {"probe": ["sh", "-c", "printf 'bad \\033]0;x\\007 \\377\\233'; exit 1"]}}))
    program = folder / "a\x1b[2J\n"
    program.symlink_to("/bin/cat")
    world.spawn("gpuslot", "run", program)
    until(lambda: world.slot("slot1")["holders"])
    world.gpuslot("run", "--wait=0", "true", code=75)
    outputs = [world.gpuslot("check", "slot0", code=1).stdout]
    assert world.slot("slot0")["reason"].partition("\nalso unhealthy")[0] == world.events("--event=offline")[0]["message"] == HOSTILE
    for command in ("status", "status --json", "log", "log --json", "doctor", "metrics"):
        outputs.append(world.gpuslot(*command.split(), code=None).stdout)
    assert all(outputs) and not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]", "".join(outputs))
    checked = subprocess.run([os.environ["PROMTOOL"], "check", "metrics"], input=outputs[-1], text=True, capture_output=True)
    assert (checked.returncode, checked.stderr) == (0, "")
    assert 'reason="a\'b\\"c' in outputs[-1]


@pytest.mark.parametrize("variable,coloured", [("NO_COLOR=", True), ("NO_COLOR=1", False)])
def test_watch_redraws_a_terminal(world, variable, coloured):
    ours, theirs = pty.openpty()
    world.spawn("env", variable, "gpuslot", "status", "--watch", stdout=theirs)
    assert (b"\x1b[32mfree" in os.read(ours, 65536)) == coloured
    world.gpuslot("offline", "slot0")
    until(lambda: b"offline" in os.read(ours, 65536))


def test_watch_gives_a_pipe_one_plain_report_for_each_change(world):
    watch = world.spawn("gpuslot", "status", "--watch", "--json", user="outsider")

    def states():
        return [slot["state"] for slot in json.loads(watch.stdout.readline())["slots"]]

    assert states() == ["free", "free"]
    holder = world.spawn("sleep", "infinity")
    world.gpuslot("acquire", "--gpu=slot1", "--pid", holder.pid)
    assert states() == ["free", "leased"]
    time.sleep(1.2)  # in which the lease's age changes, and nothing else
    world.gpuslot("release", "--pid", holder.pid)
    assert states() == ["free", "free"]
    assert "\x1b" not in world.gpuslot("status").stdout


@pytest.mark.parametrize("host", ["two-radeon", "partitioned", "mixed", "no-gpu"])
def test_a_snapshot_reads_back_elsewhere_and_loads_in_the_lab(world, folder, host):
    world.fresh(host)
    if host == "two-radeon":
        world.configure("exclude: 02:00.0\nslots: {right: 0c:00.0}")
    listed = world.gpuslot("list", "--json").stdout
    snapshot = folder / "snapshot.json"
    world.gpuslot("snapshot", "--output", snapshot, user="outsider")
    world.fresh("eight-instinct")
    assert world.gpuslot("list", "--json", "--snapshot", snapshot, user="outsider").stdout == listed
    world.fresh(json.loads(snapshot.read_text()))
    assert world.gpuslot("list", "--json").stdout == listed
    if host == "two-radeon":
        assert world.agents("right") == [AGENT["slot1"]]


@pytest.mark.parametrize("text", ["", "{}", '{"format": 1}', '{"format": 1, "files": [[1]], "links": []}'])
def test_a_file_that_is_no_snapshot_is_named(world, folder, text):
    assert "bad.json" in world.gpuslot("list", "--snapshot", world.write(folder / "bad.json", text), code=1).stderr
