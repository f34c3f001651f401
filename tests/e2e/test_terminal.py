"""status and list on a terminal."""

import re
import unicodedata

import pytest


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
