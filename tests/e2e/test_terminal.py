"""What the commands show on a terminal."""

import re
import unicodedata

import pytest
from processes import until
from world import IMAGE, devices, served


def on_terminal(world, columns, command):
    text = world.run("script", "-qec", f"stty cols {columns}; gpuslot {command}", "/dev/null").stdout
    return re.sub(r"\x1b\[\d+m", "", text).splitlines()


def width(line):
    return sum(2 if unicodedata.east_asian_width(character) == "W" else 1 for character in line)


@pytest.mark.parametrize("host", ["two-radeon", "every-vendor", "partitioned"])
def test_status_and_list_fit_a_terminal_and_a_pipe_loses_nothing(world, host):
    world.fresh(host)
    reason = "the fan " + "rattles " * 30
    world.gpuslot("offline", "slot1", "--reason", reason)
    long_name = "試験" * 30
    world.running_job("slot0", flags=["--name=rocblas-tests", "--time-limit=3h"])
    world.waiting_job("slot0", flags=[f"--name={long_name}"])
    ids = [world.slot("slot0")["holders"][0]["id"][:8], world.waiting()[0]["id"][:8]]
    for columns in (80, 97, 130):
        status, slots = on_terminal(world, columns, "status"), on_terminal(world, columns, "list")
        assert max(map(width, status + slots)) <= columns
        text = "\n".join(status)
        assert all(word in text for word in [*ids, "rocblas", "ci1", "sh -c", "試験試験"]) and text.count("rattles") == 30
        assert {name: slot["gpus"][0]["pci"] for name, slot in world.slots().items()}.items() <= {(line.split()[0], line.split()[1][:12]) for line in slots if line}
    piped = world.gpuslot("status").stdout
    assert long_name in piped and reason.strip() in piped and "ISOLATION" in piped and "..." not in piped
    assert on_terminal(world, 400, "list") == world.gpuslot("list").stdout.splitlines()


def screen_of(world, folder, command, rows=24):
    """What a terminal of 80 columns shows once the command has drawn the queue."""
    tmux = ["tmux", "-S", folder / "tmux"]
    world.run(*tmux, "new-session", "-d", "-x80", f"-y{rows}", command, user="ci1")
    try:
        for _ in range(2):  # The first may be half drawn.
            screen = until(lambda: "waiting" in (text := world.run(*tmux, "capture-pane", "-p", user="ci1").stdout).lower() and text)
        return screen.splitlines()
    finally:
        world.run(*tmux, "kill-server", user="ci1")
        (folder / "tmux").unlink()


def test_a_sweep_leaves_every_gpu_in_view_and_its_commands_can_be_told_apart(world, folder):
    world.fresh("eight-instinct")
    for seed in range(40):
        world.submit(folder, "-o/dev/null", "sh", "-c", "sleep 600", "train.py", "--config=experiments/large.yaml", f"--seed={seed}")
    for command in ("gpuslot status --watch", "watch gpuslot status"):
        screen = screen_of(world, folder, command)
        assert [line.split()[0] for line in screen if line.startswith("slot")] == [f"slot{number}" for number in range(8)]
        assert all(line.endswith("ID") for line in screen if line.startswith(("SLOT", "WAITING")))
        assert sorted(map(int, re.findall(r"seed=(\d+)", "\n".join(screen))[:12])) == list(range(12))
    assert "and 21 more" in screen_of(world, folder, "gpuslot status --watch")
    assert re.findall(r"seed=(\d+)", world.run("env", "COLUMNS=80", "gpuslot", "jobs", user="ci1").stdout) == [str(seed) for seed in range(40)]


def test_many_holders_of_a_slot_become_one_row_on_a_short_screen(world, folder):
    for slot in ["slot0"] * 5 + ["slot1"]:
        world.running_job(slot, flags=["--vram=1G"])
    world.waiting_job()
    screen = screen_of(world, folder, "gpuslot status --watch", rows=6)
    assert "5 holders" in screen[1] and screen[2].startswith("slot1") and "1 waiting" in screen


def test_a_job_and_its_container_are_one_row(world):
    served(world.spawn("gpuslot", "run", *world.podman_run("--rm", *devices("any"), IMAGE, "sh", "-c", "echo; sleep 600"), user="ci1"))
    [row] = [line for line in world.gpuslot("status").stdout.splitlines() if line.startswith("slot0")]
    assert re.search(r"job \w{8} \(podman\) with container \w{12}", row)


def test_the_log_has_local_time_on_a_terminal_and_since_takes_a_time_of_day(world):
    world.gpuslot("run", "true")
    [event] = world.events("--event=leased")
    local = world.run("env", "TZ=<+0530>-5:30", "date", f"-d@{event['unix_time']}", "+%F %T").stdout.strip()
    assert world.run("env", "TZ=<+0530>-5:30", "script", "-qec", "gpuslot log", "/dev/null").stdout.startswith(f"{local} leased")
    assert world.gpuslot("log").stdout.startswith(event["time"])
    assert world.run("env", "TZ=<+0530>-5:30", "gpuslot", "log", f"--since={local[11:16]}").stdout.count("\n") == 2


@pytest.mark.parametrize("columns", [60, 80])
def test_help_wraps_between_words(world, columns):
    for command in ("run --help", "change --help", "--help-all"):
        lines = on_terminal(world, columns, command)
        assert max(map(len, lines)) <= columns and " ".join(lines).split() == " ".join(on_terminal(world, 400, command)).split()
