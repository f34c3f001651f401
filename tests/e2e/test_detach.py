"""Work that is queued and left: run --detach, wait ID, and what status, cancel and the log make of it."""

import json
import os
import random
import re
import signal
from pathlib import Path

import pytest
from cards import RENDER
from processes import cgroup_of, is_running, kill, processes_with, until
from world import HISTORY, HOSTILE, IMAGE, LEASES, QUEUE, devices, reachable, served


def detach(world, folder, *words, user="ci1", **options):
    return world.run("env", "-C", folder, "gpuslot", "run", "--detach", *words, user=user, **options)


def submit(world, folder, *words, **options):
    return detach(world, folder, *words, **options).stdout.strip()


def story(world, job):
    return [event["event"] for event in world.events("--job", job)]


def test_a_detached_job_waits_runs_fenced_and_is_waited_for(world, folder):
    holder = world.running_job("all", user="ci2")
    job = submit(world, folder, "sh", "-c", "cat; echo $GPUSLOT_JOB $PWD; grep -c gpuslot-job /proc/self/cgroup; echo bad >&2; exit 3")
    assert re.fullmatch("[0-9a-f]{8}", job) and [each["id"][:8] for each in world.waiting()] == [job]
    assert "has not ended" in world.gpuslot("wait", "--wait=0.1", job, code=75).stderr
    waiter = world.spawn("gpuslot", "wait", job, user="ci3")
    holder.communicate()
    assert waiter.wait() == 3 and waiter.stderr.read() == f"gpuslot: {job} ended with exit code 3\n"
    assert re.fullmatch(f"{job}[0-9a-f]{{24}} {folder}\n1\nbad\n", (folder / f"gpuslot-{job}.out").read_text())
    assert story(world, job) == ["queued", "leased", "released"]
    until(lambda: not processes_with("comm", b"gpuslot -d\n"), "every process of the job's to end")


def test_wait_gives_the_first_failure_also_when_the_log_has_forgotten_it(world, folder):
    jobs = [submit(world, folder, "sh", "-c", f"exit {code}") for code in (0, 5, 6)]
    late = submit(world, folder, "--time-limit=0.2", "sleep", "60")
    for _ in range(2):
        world.gpuslot("wait", *jobs, late, code=5)
        world.gpuslot("wait", jobs[0][:6], code=0)
        world.gpuslot("wait", late, code=124)
        HISTORY.write_text("")
    running = submit(world, folder, "sleep", "600")
    assert "no job 000000aa" in world.gpuslot("wait", running, "000000aa", code=1).stderr
    assert "wait --gpu" in world.gpuslot("wait", "slot0", code=2).stderr
    assert "a part of it" in world.gpuslot("run", "sh", "-c", "gpuslot wait $GPUSLOT_JOB", code=2).stderr


def test_a_detached_job_outlives_its_terminal_and_keeps_no_pipe_open(world, folder):
    holder = world.running_job("all")
    world.run("script", "-qec", f"cd {folder}; gpuslot run --detach echo done >id; kill -HUP 0", "/dev/null", user="ci1", code=None)
    world.run("sh", "-c", f"cd {folder}; exec 3>&1; gpuslot run --detach true | cat", user="ci1")
    job = (folder / "id").read_text().strip()
    assert len(world.waiting()) == 2
    holder.communicate()
    world.gpuslot("wait", job)
    assert (folder / f"gpuslot-{job}.out").read_text() == "done\n"


@pytest.mark.parametrize("words, code, cause", [
    (["--gpu=any-3", "true"], 69, "any-3"), (["--gpu=nonesuch", "true"], 69, "nonesuch"), (["--wait=0", "true"], 75, "waited"),
    (["no-such-program"], 127, "No such file"), (["/etc/passwd"], 126, "Permission denied"), ([], 2, "needs a command")])
def test_what_cannot_run_fails_before_it_detaches_and_loses_no_file(world, folder, words, code, cause):
    world.running_job("all")
    kept = world.write(folder / "kept", "yesterday\n", 0o666)
    for output in ([], ["--output=kept"], ["--output=new"]):
        result = detach(world, folder, *output, *words, code=code)
        assert cause in result.stderr and not result.stdout
    assert list(folder.iterdir()) == [kept] and kept.read_text() == "yesterday\n" and not world.waiting()


def test_output_replaces_only_the_file_that_it_names(world, folder):
    named = world.write(folder / "a b", "a long line of yesterday's\n", 0o666)
    world.gpuslot("wait", submit(world, folder, "--output", named, "echo", "new"))
    world.gpuslot("wait", submit(world, folder, "--output=/dev/null", "echo", "new"))
    assert list(folder.iterdir()) == [named] and named.read_text() == "new\n"
    assert "--output" in detach(world, "/", "true", code=1).stderr


def test_a_waiter_whose_time_runs_out_says_so_in_its_file(world, folder):
    world.running_job("all")
    job = submit(world, folder, "--wait=1", "true")
    assert "was refused" in world.gpuslot("wait", job, code=75).stderr
    assert "waited 1s" in (folder / f"gpuslot-{job}.out").read_text()


def test_a_job_that_gets_the_pid_of_a_waiters_dead_parent_is_not_joined(world, folder):
    holder = world.running_job("slot0", user="ci2")
    parent, job = world.run("sh", "-c", f"cd {folder}; echo $$; gpuslot run --detach --gpu slot0 true; true", user="ci1").stdout.split()
    script = f"echo {int(parent) - 1} >/proc/sys/kernel/ns_last_pid; setpriv --reuid=ci1 --regid=ci1 --init-groups sleep 600 & echo $!; wait"
    assert world.spawn("sh", "-c", script).stdout.readline().strip() == parent
    until(lambda: Path(f"/proc/{parent}/comm").read_text() == "sleep\n")
    world.gpuslot("acquire", "--gpu=slot1", "--pid", parent, user="ci1")
    holder.communicate()
    world.gpuslot("wait", job)


def test_only_the_owner_and_root_see_a_commands_arguments(world, folder):
    words = ["/bin/sh", "-c", "exec sleep 600", "secret", HOSTILE, ""]
    jobs = [submit(world, folder, "--gpu=slot0", "--time-limit=2h", *words) for _ in range(3)]
    world.hold("slot1")
    for user in ("ci1", "root", "ci2", "outsider"):
        status = world.status(user)
        *commands, container = [each["command"] for each in status["waiting"] + [slot["holders"][0] for slot in status["slots"]]]
        text = world.gpuslot("status", user=user).stdout
        if user in ("ci1", "root"):
            assert container == "sleep 600" and "\x1b" not in text and "secret" in text
            assert {world.run("sh", "-c", f"printf '%s|' {command}").stdout for command in commands} == {"|".join(words) + "|"}
        else:
            assert (commands, container) == (["sh"] * 3, "sleep") and "secret" not in text
        assert re.search(rf" (1h59m|2h) .* {jobs[0]}\n", text) and re.search(rf" 1 .* {jobs[1]}\n.* 2 .* {jobs[2]}\n", text)
    assert "secret" not in world.run("sh", "-c", f"cat {LEASES}/* {QUEUE}/* /var/lib/gpuslot/*.*l /var/lib/gpuslot/jobs.tsv").stdout


def test_cancel_takes_many(world, folder):
    stubborn = ["sh", "-c", "trap '' TERM; echo on; sleep 600"]
    first, theirs = submit(world, folder, *stubborn), submit(world, folder, "--name=b", *stubborn, user="ci2")
    a, b, c, d, e = (submit(world, folder, f"--name={name}", "touch", "ran") for name in "abcde")
    other = submit(world, folder, "--name=b", "touch", "ran", user="ci2")

    def left(*words, **options):
        result = world.gpuslot("cancel", *words, **{"user": "ci1"} | options)
        status = world.status()
        left.said = result.stdout + result.stderr
        return [each["id"][:8] for each in [holder for slot in status["slots"] for holder in slot["holders"]] + status["waiting"]]

    assert left("--name=b") == [first, theirs, a, c, d, e, other]
    assert left(a, "000000aa", other, c, code=1) == [first, theirs, d, e, other] and "000000aa" in left.said and "belongs to ci2" in left.said
    assert left("--user=ci2", code=1) == [first, theirs, d, e, other] and "sudo gpuslot cancel --user ci2" in left.said
    assert left(code=2) == left("--user=nonesuch", code=2) == left("--name", "") == left("--waiting", first) and left.said == "nothing to cancel\n"
    assert left("--waiting") == [first, theirs, other]
    assert left("--waiting", "--user=ci2", user="root") == [first, theirs]
    assert (folder / f"gpuslot-{other}.out").read_text() == "gpuslot: the job was cancelled while it waited, by root\n"
    last = submit(world, folder, "touch", "ran", user="ci3")
    assert left("--all", user="root") == [] and not (folder / "ran").exists()
    assert [story(world, job) for job in (b, last)] == [["queued", "cancelled"]] * 2
    assert "was cancelled by ci1" in world.gpuslot("wait", b, code=143).stderr


def test_all_means_ones_own_and_containers_too(world, folder):
    world.hold("slot0", "--init")
    theirs = world.running_job("slot1", user="ci2")
    submit(world, folder, "true")
    world.spawn(*world.podman_run("--rm", *devices("any"), IMAGE, "/bin/echo", "secret"), user="ci1")
    until(lambda: [each["command"] for each in world.waiting()] == ["true", "echo"])
    assert len(world.gpuslot("cancel", "--all", user="ci1").stdout.splitlines()) == 3
    assert world.states() == ["free", "leased"] and theirs.poll() is None


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGTERM, signal.SIGKILL])
def test_a_waiter_that_is_hung_up_on_or_killed_leaves_one_line(world, number):
    holder = world.running_job("all")
    waiter = world.waiting_job("any", user="ci3", flags=["--name=lost"])
    [job] = [each["id"] for each in world.waiting()]
    waiter.send_signal(number)
    assert waiter.wait() == -number
    world.gpuslot("wait", job, user="ci3", code=128 + number)
    holder.communicate()
    world.gpuslot("check")
    [event] = world.events("--user=ci3")
    assert (event["event"], event["name"]) == ("lost", "lost") and ("killed" if number == signal.SIGKILL else number.name) in event["message"]


def test_a_waiter_under_nohup_stays(world):
    holder = world.running_job("all")
    waiter = world.spawn("nohup", "gpuslot", "run", "printenv", "GPUSLOT_SLOT", user="ci1")
    until(world.waiting)
    waiter.send_signal(signal.SIGHUP)
    holder.communicate()
    assert served(waiter) and not world.events("--event=lost")


def test_after_a_power_cut_the_log_shows_the_lost_jobs(world, folder):
    done = submit(world, folder, "true")
    world.gpuslot("wait", done)
    running, waiting = (submit(world, folder, "--gpu=all", "sleep", "601") for _ in range(2))
    command = until(lambda: processes_with("cmdline", b"sleep\x00601\x00"))
    world.events()
    ours = [world.service.pid, *processes_with("comm", b"gpuslot -d\n"), *command]
    for pid in ours:
        os.kill(pid, signal.SIGSTOP)
    kill(*ours)
    for _ in range(2):
        world.reboot()
    assert [(event["id"][:8], event["message"]) for event in world.events("--event=lost")] == [
        (running, "the host was restarted while it ran"), (waiting, "the host was restarted while it waited")]
    assert "restarted" in world.gpuslot("wait", done, waiting, code=137).stderr


def test_exclusive_takes_every_share_and_is_not_starved(world):
    world.configure("defaults: {shares: 2}")
    sharer = world.running_job("slot0")
    world.gpuslot("run", "--exclusive", "--gpu=slot0", "--wait=0", "true", user="ci2", code=75)
    assert world.gpuslot("run", "--exclusive", "printenv", "GPUSLOT_SLOT").stdout == "slot1\n"
    whole = world.waiting_job("slot0", user="ci2", flags=["--exclusive"])
    assert "reserved" in world.gpuslot("run", "--gpu=slot0", "--wait=0", "true", code=75).stderr
    sharer.communicate()
    assert served(whole) == "slot0"
    world.gpuslot("run", "--gpu=slot0", "--wait=0", "true", code=75)
    job = world.slot("slot0")["holders"][0]["id"]
    world.run("env", f"GPUSLOT_JOB={job}", "gpuslot", "run", "--wait=0", "--gpu=slot0", "true", user="ci2")
    whole.communicate()
    assert [world.running_job("slot0").slots for _ in range(2)] == ["slot0"] * 2


def test_a_loop_of_detached_jobs_runs_in_its_order(world, folder):
    loop = "for i in $(seq 40); do gpuslot run --detach --gpu slot0 --output /dev/null sh -c \"echo $i >>order\"; done"
    world.run("sh", "-ec", f"cd {folder}; gpuslot wait $({loop})", user="ci1")
    assert (folder / "order").read_text().split() == [str(number) for number in range(1, 41)]


def test_a_thousand_jobs_of_three_users_run_once_each_and_in_order(world, folder):
    world.fresh("eight-instinct")
    dice = random.Random(24)
    gate = world.running_job("all")
    shells = {user: world.shell(user=user) for user in ("ci1", "ci2", "ci3")}
    record = world.write(folder / "ran", "", 0o666)
    script = world.write(folder / "job", f'#!/bin/sh\nread -r lease <{LEASES}/$GPUSLOT_JOB.json; printf "%s\\n" "$lease" >>{record}\n', 0o755)
    users = {}
    for _ in range(1000):
        user = dice.choice(list(shells))
        code, [job] = shells[user].type(f"gpuslot run --detach --output /dev/null {script}")
        assert code == 0
        users[job] = user
    pids = {each["id"][:8]: each["pid"] for each in world.waiting()}
    assert list(pids) == list(users)
    victims = dice.sample(list(users), 120)

    def strike(some):
        for job in some:
            if dice.random() < 0.5:
                shells[users[job]].type(f"gpuslot cancel --waiting {job}")
            elif any(QUEUE.glob(f"{job}*")) and is_running(pids[job]):
                os.kill(pids[job], dice.choice([signal.SIGKILL, signal.SIGHUP]))

    strike(victims[:60])
    gate.stdin.close()
    strike(victims[60:])
    world.gpuslot("wait", *(job for job in users if job not in victims))
    world.gpuslot("wait", *users, code=None)
    since = [(lease["id"][:8], lease["since"]) for lease in map(json.loads, record.read_text().splitlines())]
    ran = dict(since)
    assert len(ran) == len(since) and set(users) - set(victims) <= set(ran) and not set(ran) & set(victims[:60])
    # Those that find GPUs free at one moment start side by side, so a job can be ahead of at most seven earlier ones.
    starts = [ran[job] for job in users if job in ran]
    assert max(sum(earlier > start for earlier in starts[:place]) for place, start in enumerate(starts)) < 8
    ends = [event["id"][:8] for event in world.events("--event=released,lost,cancelled")]
    assert set(users) <= set(ends) and all(ends.count(job) == 1 for job in set(users) - set(victims[60:]))
    assert world.states() == ["free"] * 8 and not world.waiting()


def test_a_detached_job_waits_as_one_process_and_its_command_inherits_nothing_of_the_wait(world, folder):
    script = "ls /proc/self/fd; exec grep -E 'SigBlk|SigIgn' /proc/self/status"
    gate = world.running_job("all")
    job = submit(world, folder, "--output=later", "bash", "-c", script)
    [pid] = [waiter["pid"] for waiter in world.waiting()]
    assert Path(f"/proc/{pid}/task/{pid}/children").read_text() == "" and not list(cgroup_of(pid).glob("gpuslot-job-*"))
    gate.communicate()
    world.gpuslot("wait", job)
    assert (folder / "later").read_text() == world.run("bash", "-c", script, user="ci1").stdout


@pytest.mark.parametrize("offset", [5000, -30])
def test_a_job_in_a_time_namespace_has_its_place_by_the_hosts_clock(world, folder, offset):
    world.running_job("all")
    first = submit(world, folder, "true")
    shifted = world.run("unshare", "--time", f"--boottime={offset}", "--fork", "gpuslot", "run", "--detach", "--wait=25", "--output=/dev/null", "true").stdout.strip()
    last = submit(world, folder, "true")
    assert [waiter["id"][:8] for waiter in world.waiting()] == [first, shifted, last]


def test_wait_and_report_tell_the_truth_after_the_log_has_turned_over(world, folder):
    killed = submit(world, folder, "--gpu=all", "sleep", "600")
    [holder] = world.slot("slot0")["holders"]
    cancelled, late = submit(world, folder, "true"), submit(world, folder, "--wait=0.2", "true")
    world.gpuslot("cancel", cancelled)
    world.gpuslot("wait", late, code=75)
    (cgroup_of(holder["pid"]).parent / "cgroup.kill").write_text("1")
    for _ in ("before", "after"):
        assert [world.gpuslot("wait", job, code=None).returncode for job in (killed, cancelled, late)] == [137, 143, 75]
        assert json.loads(world.gpuslot("report", "--json").stdout)["total"].items() >= {"jobs": 1, "failures": 1, "refusals": 1}.items()
        for path in HISTORY.parent.glob("history*.jsonl"):
            path.write_text("")


def test_wait_has_the_status_of_a_job_that_ends_on_a_full_disk(world):
    world.mount("-t", "tmpfs", "-o", "size=1m,mode=755", "small", "/var/lib/gpuslot")
    world.gpuslot("setup")
    world.run("sh", "-c", "cat /dev/zero >/var/lib/gpuslot/filler", code=1)
    script = 'for i in $(seq 900); do gpuslot run true; done; gpuslot wait $(gpuslot run --detach --output /dev/null sh -c "exit 7")'
    world.run("sh", "-c", script, user="ci2", code=7)


@pytest.mark.parametrize("line", ["$RUN python3 - <train.py", "cat train.py | $RUN python3 /dev/stdin", "$RUN python3 <(cat train.py)",
                                  "$RUN sh -c 'python3 /dev/fd/7' 7<train.py", "$RUN python3 - <<END\nprint('trained')\nEND"])
def test_a_descriptor_that_the_command_names_reaches_the_job(world, folder, line):
    holder = world.running_job("all", user="ci2")
    world.write(folder / "train.py", "print('trained')\n")
    job = world.run("bash", "-c", f"cd {folder}; RUN='gpuslot run -d -o out'; {line}", user="ci1").stdout.strip()
    holder.communicate()
    world.gpuslot("wait", job)
    assert (folder / "out").read_text() == "trained\n"


def test_a_named_descriptor_that_cannot_reach_the_job_is_refused_at_once(world, folder):
    assert "is not open" in detach(world, folder, "cat", "/dev/fd/9", code=2).stderr
    assert "names the terminal" in world.run("script", "-qec", f"cd {folder}; gpuslot run -d python3 -", "/dev/null", user="ci1", code=2).stdout
    assert not world.events() and not list(folder.glob("*.out"))


@pytest.mark.parametrize("loop", ["seq 20 | while read n; do $RUN cat; done", "seq 20 >list; while read n; do $RUN cat -; done <list"])
def test_a_loop_that_reads_loses_no_line(world, folder, loop):
    jobs = world.run("bash", "-c", f"cd {folder}; RUN='gpuslot run -d -o /dev/null'; {loop}", user="ci1").stdout.split()
    assert len(jobs) == 20
    world.gpuslot("wait", *jobs)


AROUND = {"fenced": "as-user ci1 gpuslot run", "not fenced": "as-user ci1 gpuslot run --no-fence", "nested": "as-user ci1 gpuslot run gpuslot run",
          "no delegated cgroup": "setpriv --reuid=ci1 --regid=ci1 --init-groups gpuslot run"}


@pytest.mark.parametrize("end", ["exit", "cancel"])
@pytest.mark.parametrize("around", AROUND.values(), ids=AROUND)
def test_inside_a_job_it_queues_jobs_of_their_own_which_outlive_the_first(world, folder, around, end):
    shell = world.shell(*around.replace("run", "run --gpu=slot0").split(), user="root")
    script = world.write(folder / "job", f"until test -e {folder}/go; do sleep 0.02; done; {reachable()}\n")
    jobs = [shell.type(f"gpuslot run -d -o {folder}/{name} sh {script}")[1][0] for name in ("first", "second")]
    assert world.slot("slot1")["holders"][0]["id"][:8] == jobs[0] and [each["id"][:8] for each in world.waiting()] == jobs[1:]
    if end == "cancel":
        world.gpuslot("cancel", world.slot("slot0")["holders"][0]["id"], user="ci1")
    assert "has left" not in shell.communicate()[1]
    until(lambda: [each["id"][:8] for each in world.slot("slot0")["holders"]] == jobs[1:])
    (folder / "go").touch()
    world.gpuslot("wait", *jobs)
    assert [(folder / name).read_text().strip() for name in ("first", "second")] == [RENDER["slot1"], RENDER["slot0"]]


def test_each_job_of_a_chain_has_a_whole_limit_and_lets_a_waiter_in(world, folder):
    world.configure("defaults: {time_limit: 1h}")
    link = world.write(folder / "link", f"""#!/bin/sh -e
        echo $1 $(grep -o gpuslot-job /proc/self/cgroup) >>{folder}/done
        test $1 != 3 || gpuslot run -d --gpu=slot0 -o /dev/null sh -c 'echo other >>{folder}/done'
        test $1 = 20 || gpuslot run -d --gpu=slot0 -o /dev/null $0 $(($1 + 1))""", 0o755)
    submit(world, folder, "--gpu=slot0", "--time-limit=1m", link, "1")
    until(lambda: len(world.events("--event=released")) == 21)
    links = [f"{number} gpuslot-job" for number in range(1, 21)]
    assert (folder / "done").read_text().splitlines() == [*links[:3], "other", *links[3:]]
    assert not any(event.get("nested") for event in world.events())


def test_a_member_cannot_detach_out_of_roots_job(world, folder):
    shell = world.shell("gpuslot", "run", "--gpu=slot1", "setpriv", "--reuid=ci1", "--regid=ci1", "--init-groups", user="root")
    assert shell.type(f"gpuslot wait $(gpuslot run -d -o {folder}/out printenv GPUSLOT_SLOT)") == (0, [])
    assert (folder / "out").read_text() == "slot1\n"


def test_wait_gives_the_fault_code_and_names_the_fault(world, folder):
    world.configure(f"health: {{probe: [test, '!', -e, {folder}/dead]}}")
    job = submit(world, folder, "--fault-code=42", "sh", "-c", "touch dead; exit 1")
    assert re.search("exit code 42: its command gave 1, and slot0 .* is faulty", world.gpuslot("wait", job, code=42).stderr)
    HISTORY.write_text("")
    world.gpuslot("wait", job, code=42)
