"""`doctor` reads containers.conf as podman does. Each case asks the real podman too."""

import re
from pathlib import Path

import pytest
from cards import described
from world import IMAGE, devices

DISABLED = '[containers]\ncgroups="disabled"\n'
SPLIT = '[containers]\ncgroups = "split"\n'
MAIN = Path("/etc/containers/containers.conf")
DROP_INS = MAIN.with_name("containers.conf.d")


def blamed(world, *env, user="ci1"):
    """The file that `doctor` blames, if any. A container with a GPU must start just if there is none."""
    report = world.run("env", *env, "gpuslot", "doctor", user=user, code=None)
    found = re.search(r'(/\S+): line \d+: with cgroups = "disabled"', report.stdout)
    started = world.run("env", *env, *world.podman_run("--rm", *devices("any"), IMAGE, "true", runtime="runc" if user == "root" else "crun"), user=user, code=None)
    assert (report.returncode, started.returncode != 0) == (int(bool(found)), bool(found)), report.stdout + started.stderr
    return found and Path(found[1])


def test_the_hosts_file_and_its_fix(world):
    text = MAIN.read_text()
    world.undo.append(lambda: MAIN.write_text(text))
    MAIN.write_text(text.replace('cgroups = "split"', 'cgroups="disabled"\ncgroupns="host"'))
    assert blamed(world) == MAIN
    world.run("sh", "-c", re.search("fix: sudo (sed .*)", world.gpuslot("doctor", user="ci1", code=1).stdout)[1])
    assert 'cgroups="enabled"' in MAIN.read_text()
    world.gpuslot("doctor", user="ci1")


def test_the_last_file_wins(world, folder):
    home = f"XDG_CONFIG_HOME={folder}"
    for path, text in ((DROP_INS / "10.conf", DISABLED), (DROP_INS / "20.conf", SPLIT), (folder / "containers/containers.conf", DISABLED),
                       (folder / "containers/containers.conf.d/a.conf", SPLIT), (folder / "containers/containers.conf.d/b.conf", DISABLED)):
        world.write(path, text)
        assert blamed(world, home) == (path if text == DISABLED else None)


def test_variables_and_roots_own_file(world, folder):
    own = world.write(folder / "containers/containers.conf", MAIN.read_text().replace('"split"', '"disabled"'))
    assert blamed(world, f"CONTAINERS_CONF={own}") == own
    # Whether these two count depends on podman's version.
    assert blamed(world, f"CONTAINERS_CONF_OVERRIDE={own}") in (own, None)
    assert blamed(world, f"XDG_CONFIG_HOME={folder}", user="root") in (own, None)


@pytest.mark.parametrize("text,disables", [
    ("\ufeff[containers] # all\r\n  cgroups =  'disabled' # for now\r\n", True), ('containers.cgroups = "disabled"', True),
    ('[Containers]\nCgroups = "disabled"', True), ('[containers]\n# cgroups = "disabled"', False), ('[engine]\ncgroups = "disabled"', False)])
def test_files_as_people_write_them(world, text, disables):
    path = world.write(DROP_INS / "site.conf", text)
    assert blamed(world) == (path if disables else None)


def test_it_is_no_problem_where_no_container_needs_a_cgroup(world):
    world.write(DROP_INS / "site.conf", DISABLED)
    world.configure("isolation: cooperative")
    assert blamed(world) is None
    world.fresh({"gpus": described("two-radeon")["gpus"][:2]})
    world.write(DROP_INS / "site.conf", DISABLED)
    assert "no cgroup of its own" in world.gpuslot("doctor", user="ci1").stdout
    world.container("any", "true")
