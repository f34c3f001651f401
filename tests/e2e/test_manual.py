"""The man pages and the shells' completion."""

import os
import pty
import re
import select
from pathlib import Path

import pytest

CASES = [("gpuslot st", "status"), ("gpuslot export h", "htcondor"), ("gpuslot log --sin", "--since"),
         ("gpuslot run --gpu am", "amd"), ("gpuslot run --gpu=0000:0c", "0000:0c:00.0"), ("gpuslot offline --reason x sl", "slot"),
         ("gpuslot run --gpus a", "--gpus all"), ("gpuslot --help-", "--help-all"),
         ("gpuslot cdi generate --format y", "yaml"), ("gpuslot run --gpu=any -- autopkgtest-virt-podman+", "podman+gpuslot")]
SHELLS = {"bash": (["bash", "--norc", "-i"], ". /usr/share/bash-completion/bash_completion"),
          "zsh": (["zsh", "-f", "-i"], "autoload compinit; compinit -u -D; unsetopt auto_list")}


def commands(world, *path):
    below = world.gpuslot("complete", *path).stdout.split() if path else re.findall(r"^  (\S+)", world.gpuslot("--help-all").stdout, re.M)
    return [path, *(each for name in below for each in commands(world, *path, name))]


def test_the_man_page_has_every_command_and_option(world):
    page = world.run("man", "--warnings", "--no-hyphenation", "--no-justification", "gpuslot", env=os.environ | {"MANWIDTH": "400"})
    assert page.stderr == "" and ("export", "slurm") in commands(world)
    source = Path("/usr/local/share/man/man1/gpuslot.1").read_text().replace("\\-", "-")
    for path in commands(world)[1:]:
        assert re.search(rf'^\.TP\n\.B[RI]? "?{" ".join(path)}\b', source, re.M), path
        assert [option for option in world.gpuslot("complete", *path, "-").stdout.split() if option not in page.stdout] == []


def test_help_describes_every_command(world):
    for path in commands(world):
        assert world.gpuslot("help", *path).stdout == world.gpuslot(*path, "--help").stdout
    assert "'lsit' is not a command" in world.gpuslot("help", "lsit", code=2).stderr


def test_the_page_of_the_configuration_has_every_key(world):
    page = Path("/usr/local/share/man/man5/gpuslot.yaml.5").read_text()
    for text in ("x: 1", "health: {x: 1}", "slots: {a: {x: 1}}", "pools: {a: {x: 1}}", "queue: {x: 1}", "jobs: {x: 1}"):
        keys = world.configure(text, code=1).stderr.split("the keys here are ")[1].split(". ")[0].replace(" and", ",").split(", ")
        assert len(keys) > 1 and [key for key in keys if f".B {key}\n" not in page and f".BR {key} " not in page] == []


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes(world, folder, shell):
    """Each line is typed into the real shell, and after the tab turned into a command that writes it down."""
    words, start = SHELLS[shell]
    terminal, theirs = pty.openpty()
    process = world.spawn(*words, user="ci1", stdin=theirs, stdout=theirs, stderr=theirs)

    def enter(keys):
        (folder / "done").unlink(missing_ok=True)
        os.write(terminal, f"{keys}; echo >{folder}/done\n".encode())
        while not (folder / "done").exists():
            assert process.poll() is None
            if select.select([terminal], [], [], 0.02)[0]:
                os.read(terminal, 65536)

    enter(f"{start}; bindkey -e")
    ended = world.submit(folder, "false")
    world.gpuslot("wait", ended, code=1)
    job = world.submit(folder, "sleep", "600")
    ids = [(f"gpuslot {words}", job) for words in ("change ", "wait ", f"cancel {job[:6]}", f"run --after {job[:6]}")]
    for typed, expected in [*CASES, *ids, ("gpuslot retry ", ended), (f"gpuslot jobs {ended[:6]}", ended)]:
        enter(f"{typed}\t\x01echo '\x05' >{folder}/line")
        assert expected in (folder / "line").read_text().replace("\\", "") and (folder / "line").read_text().strip("\n") != typed
    os.close(terminal)
    os.close(theirs)
