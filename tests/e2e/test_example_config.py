"""The example configuration that is installed."""

import re
from pathlib import Path

import yaml
from cards import AGENT
from world import CONFIG

EXAMPLE = Path("/usr/local/share/gpuslot/config.example.yaml")
NO_CHANGE = "setup would change nothing.\n"


def uncommented():
    return re.sub(r"(?m)^#", "", EXAMPLE.read_text())


def test_it_is_no_configuration_even_when_copied(world):
    assert not CONFIG.exists()
    world.write(CONFIG, EXAMPLE.read_text())
    assert yaml.safe_load(CONFIG.read_text()) is None and world.gpuslot("setup", "--check").stdout == NO_CHANGE


def test_it_has_every_key(world):
    def accepted(text):
        world.write(CONFIG, text)
        return set(re.split(", | and ", world.gpuslot("setup", "--check", code=1).stderr.split("the keys here are ")[1].strip()))

    example = yaml.safe_load(uncommented())
    assert set(example) == accepted("x: 1")
    slots, pools = (set().union(*example.pop(name).values()) for name in ("slots", "pools"))
    assert slots | set(example["defaults"]) == accepted("slots: {a: {x: 1}}") and pools == accepted("pools: {a: {x: 1}}")
    sections = {name: keys for name, keys in example.items() if isinstance(keys, dict)}
    assert {name: set(keys) for name, keys in sections.items()} == {name: accepted(f"{name}: {{x: 1}}") for name in sections}


def test_it_shows_the_real_defaults(world):
    defaults, examples = uncommented().split("# The rest are examples")
    assert re.findall(r"(?m)^(\w+):", examples) == ["slots", "pools"]
    world.write(CONFIG, defaults)
    result = world.gpuslot("setup", "--check")
    assert (result.stdout, result.stderr) == (NO_CHANGE, "")


def test_all_of_it_works(world):
    assert world.configure(uncommented()).stderr == ""
    assert world.agents("left") == [AGENT["slot0"]] and world.agents("big") == [AGENT["slot1"]]
