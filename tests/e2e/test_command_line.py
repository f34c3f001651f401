"""What a new user types first: help, slips, other tools' habits, and counts."""

import re

import pytest
from test_manual import commands
from world import IMAGE, devices

HIDDEN = {"acquire", "release", "verdict", "env", "service", "admit"}
SHOW = ("sh", "-c", "echo $GPUSLOT_SLOT")


def refusal(world, line, code=2):
    result = world.gpuslot(*line.split(), user="ci1", code=code)
    assert result.stderr.count("\n") == 1, result.stderr
    return result.stderr


def granted(world, options, *prefix):
    return world.run(*prefix, "gpuslot", "run", *options.split(), *SHOW, user="ci1").stdout.strip()


def examples(world, *path):
    return re.findall(r"^  (.*)", re.split(r"\nExamples?:\n", world.gpuslot(*path, "--help").stdout)[1], re.M)


def test_the_first_screen_fits_and_keeps_services_and_scripts_for_help_all(world):
    screen = world.gpuslot(code=2).stdout
    assert screen == world.gpuslot("--help").stdout == world.gpuslot("-h").stdout
    assert len(screen.splitlines()) < 24
    names = set(world.gpuslot("complete").stdout.split())
    listed = re.findall(r"^(Use|Operate|Integrate|) +(\S+(?:, \S+)?)  ", screen, re.M)
    assert [group for group, _ in listed if group] == ["Use", "Operate", "Integrate"]
    assert {name for _, row in listed for name in row.split(", ")} == names - {"help"}
    everything = world.gpuslot("--help-all").stdout
    assert sorted(re.findall(r"^  (\S+)", everything, re.M)) == sorted([*names, *HIDDEN])
    assert max(map(len, (screen + everything).splitlines())) <= 80


def test_every_command_has_an_example_that_parses(world, folder):
    lines = set(re.findall(r"^  (gpuslot .*)", world.gpuslot("help").stdout, re.M))
    for path in commands(world)[1:]:
        own = examples(world, *path)
        assert own and all(f"gpuslot {' '.join(path)}" in line and len(line) <= 78 for line in own), path
        lines.update(own)
    # They are run for real. With no setup and no rights, each ends as soon as its words have been read.
    world.forget()
    start = f'cd {folder}; sudo() {{ [ $1 = reboot ] || "$@"; }}; gpuslot() {{ command gpuslot "$@" >/dev/null; echo "exit $?" >&2; }}'

    def parses(line):
        return re.search(r"^exit (\d+)$", world.run("sh", "-c", f"{start}; {line}", user="outsider").stderr, re.M)[1] != "2"

    assert not parses("sudo gpuslot offline") and not parses('eval "$(gpuslot acquire --gpus two --pid $$)"')
    assert [line for line in sorted(lines) if not parses(line)] == []


def test_did_you_mean(world):
    for line, meant in {
        "stauts": "'gpuslot status'", "STATUS": "'gpuslot status'", "stat --json": "'gpuslot status'", "help lsit": "'gpuslot list'",
        "queue": "'gpuslot status'", "ps -a": "'gpuslot status'", "squeue": "'gpuslot status'", "ls": "'gpuslot list'",
        "submit job.sh": "'gpuslot run --detach'", "sbatch": "'gpuslot run --detach'", "srun true": "'gpuslot run'",
        "kill 12": "'gpuslot cancel'", "scancel": "'gpuslot cancel'", "version": "'gpuslot --version'", "--status": "'gpuslot status'",
        "generate": "'gpuslot cdi generate'", "cdi genrate": "'gpuslot cdi generate'", "slurm": "'gpuslot export slurm' or 'gpuslot sync slurm'",
        "status --jsno": "'--json'", "status -f": "'--watch'", "log --sinse=2h": "'--since'", "export slurm --nod n1": "'--node'",
        "acquire --pdi 1": "'--pid'", "snapshot -output x": "'--output'", "--helpall": "'--help-all'",
    }.items():
        assert refusal(world, line).endswith(f"; did you mean {meant}?\n"), line


def test_what_is_like_nothing_gets_no_guess(world):
    assert refusal(world, "python train.py") == "gpuslot: 'python' is not a command. See: gpuslot --help\n"
    assert refusal(world, "cdi kill") == "gpuslot: 'kill' is not a command. See: gpuslot cdi --help\n"
    assert refusal(world, "list --gres") == "gpuslot: '--gres' is not an option of list. See: gpuslot list --help\n"
    assert "'--gpus' goes after the name of a command" in refusal(world, "--gpus 2 run true")
    assert "'\\x1b[31m' is not a command" in refusal(world, "\x1b[31m")


def test_a_mistyped_option_of_run_starts_nothing(world, folder):
    for options, said in {
        "--gups 2": "mean '--gpus'?", "--gups=2": "mean '--gpus'?", "-gpus 2": "mean '--gpus'?", "--gres=gpu:2": "mean '--gpus'?",
        "\u2014gpus 2": "mean '--gpus'?", "\u2013-probe": "mean '--probe'?", "--prob": "mean '--probe'?", "-verbose": "mean '--verbose'?",
        "--time 1h --": "mean '--time-limit'?", "-J x": "mean '--name'?", "--gpus 1 --frobnicate --": "'--frobnicate' is not an option of run",
        "-vx": "'-vx' is not", "- gpus": "'-' is not", "-2": "'-2' is not",
        "--name --gpus 2": "--name needs a value", "--name --": "--name needs a value", "--name= --probe": "--name needs a value",
        "--gpus": "not 'touch'",
    }.items():
        assert said in refusal(world, f"run {options} touch {folder}/ran"), options
    assert not (folder / "ran").exists() and world.events("--event=leased,refused") == []


@pytest.mark.parametrize("options", [[], ["--"], ["-vv", "--name", "-x", "--gpus=1"]], ids=" ".join)
def test_the_commands_own_words_are_left_alone(world, options):
    words = ["--gups", "--help", "--gpu", "1", "--", "[a,b]", "--name"]
    assert world.gpuslot("run", *options, "printf", "%s\\n", *words, user="ci1").stdout.split() == words


def test_gpus_counts(world):
    for options in ("--gpus 2", "--gpus=2", "--gpus all", "--gpus ALL", "--gpus 2 --gpu amd", "--gpu any --gpus all"):
        assert granted(world, options) == "slot0,slot1", options
    assert granted(world, "--gpus 1") in ("slot0", "slot1")
    assert granted(world, "--gpu GFX1030 --gpus 1") == granted(world, "--gpu gfx1030 --gpus all") == "slot1"
    assert granted(world, "--gpus all", "gpuslot", "run", "--gpu=slot1") == "slot1"
    assert "'any-3' can never be met: there are 2 slots" in refusal(world, "run --gpus 3 true", code=69)
    assert "'gfx90a' can never be met" in refusal(world, "run --gpu gfx90a --gpus all true", code=69)
    assert "'bgi' can never be met" in refusal(world, "run --gpu bgi --gpus 2 true", code=69)


def test_gpus_counts_from_a_configured_pool(world):
    world.configure("slots: {a: {gpus: ['09:00.0'], users: [ci2]}, b: {gpus: ['0c:00.0']}}\npools: {both: {slots: [a, b]}}")
    assert world.gpuslot("run", "--gpu=both", "--gpus=2", *SHOW, user="ci2").stdout == "a,b\n"
    assert granted(world, "--gpu both --gpus all") == "b"
    assert "or --gpu b for a card" in refusal(world, "run --gpu 1 true")


def test_acquire_and_wait_take_gpus(world):
    world.gpuslot("wait", "--gpus", "all", "--wait=0", user="ci1")
    shell = world.shell()
    assert shell.type('eval "$(gpuslot acquire --gpus 0 --pid $$)"')[0] == 2
    assert shell.type('eval "$(gpuslot acquire --gpus 1 --pid $$)"')[0] == 0
    assert sorted(world.states()) == ["free", "leased"]
    world.gpuslot("wait", "--gpus=1", "--wait=0", user="ci2")
    world.gpuslot("wait", "--gpus=2", "--wait=0", user="ci2", code=75)


def test_a_number_is_refused_with_both_spellings(world):
    for options, said in {
        "--gpu 1": "--gpus 1 for a count, or --gpu slot1 for a card", "--gpu 0": "--gpus 1 for a count, or --gpu slot0 for a card",
        "--gpu 0,1": "--gpus 2 for a count, or --gpu slot0,slot1 for", "--gpu 0 --gpu=1": "--gpus 2 for a count, or --gpu slot0,slot1 for",
        "--gpus 0": "--gpus 1 for a count, or --gpu slot0 for a card", "--gpus 0,1": "--gpus 2 for a count, or --gpu slot0,slot1 for",
        "--gpus device=0": "Fix: --gpu slot0.", '--gpus "device=0,1"': "Fix: --gpu slot0,slot1.", "--gpus count=2": "Fix: --gpus 2 for",
        "--gpus slot1": "Fix: --gpu slot1.", "--gpus device=": "a count from 1", "--gpus -1": "a count from 1", "--gpus 99999999999": "a count from 1",
        "--gpus 2 --gpu slot0": "--gpu slot0 already says", "--gpus 2 --gpu any-2": "already says", "--gpus 1 --gpu gfx1030,gfx1032": "already says",
        "--gpus 1 --gpus 2": "--gpus",
    }.items():
        for line in (f"run {options} true", f"wait {options}"):
            assert said in refusal(world, line), line
    assert world.events("--event=leased") == []


def test_a_slot_that_is_called_by_a_number_is_still_served(world):
    world.configure("slots: {'1': {gpus: ['09:00.0']}, '2': {gpus: ['0c:00.0']}}")
    assert granted(world, "--gpu 2") == "2" and granted(world, "--gpus 2") == "1,2"


def test_podman_refuses_a_number_before_any_hook(world):
    said = world.run("podman", "run", "--rm", *devices("1"), IMAGE, "true", user="ci1", code=126).stderr
    assert "unresolvable CDI devices" in said and world.events("--event=leased,refused") == []


def test_the_qemu_backend_counts_cards_for_virtual_machines(world):
    world.fresh("passthrough")
    world.write("/usr/local/bin/autopkgtest-virt-qemu", "#!/bin/sh\n[ $1 = --help ] || echo \"slots $GPUSLOT_SLOT\" >&2\n", 0o755)
    for count, slots in (("1", 1), ("2", 2), ("all", 2)):
        said = world.run("autopkgtest-virt-qemu+gpuslot", "--gpus", count, "image.img", user="ci1").stderr
        assert len(re.search(r"^slots (.*)", said, re.M)[1].split(",")) == slots and said.count("driver vfio-pci") == slots
