"""Discovery, slots, the configuration and the CDI spec."""

import json
import os
import re
import shutil
import tomllib
from pathlib import Path
from unittest.mock import ANY

import pytest
import yaml
from cards import AGENT, PCI, UUID1, described
from world import CONFIG, HOOK, IMAGE, SPEC, devices

STORED = [SPEC, *map(Path, ["/run/gpuslot/inventory.json", "/var/lib/gpuslot/numbers.json"])]
DROP_IN = Path("/etc/containers/containers.conf.d/zz-gpuslot.conf")


def addresses(world):
    return {name: [gpu["pci"] for gpu in slot["gpus"]] for name, slot in world.slots().items()}


def test_list(world):
    assert [re.split("  +", line) for line in world.gpuslot("list", user="outsider").stdout.splitlines()] == [
        ["SLOT", "PCI", "MODEL", "KIND", "VRAM", "ARCH", "RENDER", "CARD", "INDEX", "UUID", "NUMA"],
        ["slot0", PCI["slot0"], ANY, "discrete", "8.0G", "gfx1032", "renderD129", "card2", "1", "-", "-"],
        ["slot1", PCI["slot1"], ANY, "discrete", "16.0G", "gfx1030", "renderD128", "card1", "0", UUID1, "-"]]
    assert world.slots()["slot0"]["gpus"][0].items() >= {
        "pci": "0000:09:00.0", "partition": None, "vendor": "amd", "arch": "gfx1032", "uuid": None,
        "render": "/dev/dri/renderD129", "card": "/dev/dri/card2", "host_index": 1}.items()


def test_list_needs_no_setup_and_the_rest_say_that_they_do(world):
    world.forget()
    assert list(world.slots()) == ["slot0", "slot1"]
    for command in (["status"], ["run", "true"], ["service"]):
        assert "sudo gpuslot setup" in world.gpuslot(*command, code=1).stderr
    assert "sudo gpuslot setup" in world.gpuslot("setup", user="ci1", code=1).stderr
    assert not Path("/var/lib/gpuslot").exists()


def test_a_host_with_no_gpu_is_no_error(world):
    world.fresh("no-gpu")
    assert world.slots() == {} and world.status() == {"slots": [], "waiting": [], "rules": []}
    assert world.gpuslot("list").stdout == "No GPU found.\n"
    assert not SPEC.exists()
    world.gpuslot("cdi", "check")
    world.gpuslot("run", "true", code=69)


def test_setup_is_idempotent_makes_the_group_and_ignores_the_umask(world):
    before = [(path.stat().st_ino, path.read_text()) for path in STORED]
    world.gpuslot("setup")
    assert [(path.stat().st_ino, path.read_text()) for path in STORED] == before
    assert Path("/proc/mounts").read_text().count("/run/gpuslot/twins") == 1

    groups = Path("/etc/group").read_text()
    world.run("groupdel", "gpuslot")
    world.gpuslot("setup")
    assert world.run("getent", "group", "gpuslot").stdout.startswith("gpuslot:")
    Path("/etc/group").write_text(groups)

    world.forget()
    world.gpuslot("setup", umask=0o077)
    world.start_service()
    assert world.agents("any") == [AGENT["slot0"]]


def test_only_the_group_can_reach_the_twins(world):
    world.run("test", "-r", "/run/gpuslot/twins/kfd", user="ci1")
    world.run("test", "-r", "/run/gpuslot/twins/kfd", user="outsider", code=1)


def test_numbers_stay_when_nodes_swap_and_cards_come_and_go(world):
    bmc, second, first = described("two-radeon")["gpus"]
    swapped = [first | {"render": 128, "card": 1}, second | {"render": 129, "card": 2}]
    world.change_hardware({"gpus": swapped}, setup=False)
    assert world.states() == ["missing", "missing"]
    world.reboot()
    assert world.agents("slot0") == [AGENT["slot0"]]

    world.change_hardware({"gpus": [bmc, second]})
    assert world.states() == ["missing", "free"]
    assert world.agents("any") == [AGENT["slot1"]]
    assert world.events("--event=fault")[0]["slots"] == ["slot0"]
    waiter = world.waiting_job("slot0")

    world.change_hardware({"gpus": [bmc, second, first, first | {"pci": "0000:05:00.0", "render": 130, "card": 3}]})
    assert addresses(world) == {"slot0": ["0000:09:00.0"], "slot1": ["0000:0c:00.0"], "slot2": ["0000:05:00.0"]}
    assert waiter.stdout.readline() == "slot0\n"


def test_a_card_with_no_node_in_dev_does_not_break_any(world):
    os.unlink("/dev/dri/renderD129")
    assert "renderD129 does not exist" in world.gpuslot("setup").stderr
    assert world.agents("any") == [AGENT["slot1"]]


def test_kind_and_named_slots(world):
    world.configure("kind: example.org/rocm\nslots:\n  pair: {gpus: [09:00.0, %s]}\n" % UUID1)
    result = world.container([], "rocm-agents", "--device=example.org/rocm=pair")
    assert sorted(result.stdout.splitlines()) == sorted(AGENT.values())
    assert "unresolvable" in world.container("any", "true", code=None).stderr


@pytest.mark.parametrize("host,text,left_out", [
    ("two-radeon", "", []), ("two-radeon", "slots: {one: 0c:00.0}", ["0000:09:00.0"]), ("two-radeon", "exclude: 0c:00.0", ["0000:0c:00.0"]),
    ("partitioned", "exclude: [11:00.0, 9d:00.0/2]", ["0000:11:00.0", "0000:9d:00.0/2"])])
def test_setup_says_which_gpus_the_configuration_leaves_out(world, host, text, left_out):
    world.fresh(host)
    world.write(CONFIG, text)
    for flags in (["--check"], [], ["--check"]):
        _, heading, lines = world.gpuslot("setup", *flags).stdout.partition("The configuration leaves out:\n")
        assert [line.split()[0] for line in lines.splitlines()] == left_out and bool(heading) == bool(left_out)


def test_a_card_that_has_gone_is_not_said_to_be_left_out(world):
    world.change_hardware({"gpus": described("two-radeon")["gpus"][:2]})
    assert "leaves out" not in world.configure("slots: {one: 0c:00.0}").stdout


def test_a_configuration_as_people_save_it(world):
    text = "\ufeffwait: 5m\r\nslots:\r\n  one:\r\n    gpus: 0C:00.0\r\n    memory: 32 GiB\r\n"
    world.write(CONFIG, "").write_bytes(text.encode())
    assert world.slots()["one"]["memory"] == 32 << 30


@pytest.mark.parametrize("text,message", [
    ("wait: 5s\nwiat: 5s", "line 2: unknown key 'wiat'"),
    ("\nexclude: [0d:00.0]", "line 2: '0d:00.0' is no device of this host"),
    ("slots:\n  a: [09:00.0]\n  b: [0e:00.0]", "line 3: '0e:00.0' is no GPU of this host"),
    ("slots:\n  a: [09:00.0\n", "line 3: "),
    ("#" * 300_000, "larger than the limit of 256 KiB"),
], ids=["key", "exclude", "slot", "syntax", "size"])
def test_a_broken_configuration_changes_nothing(world, text, message):
    world.configure("slots: {only: 0c:00.0}")
    before = [path.read_text() for path in STORED]
    assert message in world.configure(text, code=1).stderr
    assert [path.read_text() for path in STORED] == before
    assert CONFIG.read_text() == text
    assert message in world.gpuslot("cdi", "generate", code=1).stderr
    assert "only" in world.gpuslot("list", code=1).stdout


def test_after_a_boot_a_broken_configuration_leaves_the_last_good_one_on_todays_hardware(world):
    world.configure("slots: {only: 0c:00.0}")
    CONFIG.write_text("slots: 5")
    world.lose_run_folder()
    world.change_hardware({"gpus": [described("two-radeon")["gpus"][1] | {"render": 131}]}, setup=False)
    world.gpuslot("setup", code=1)
    world.start_service()
    assert world.container("only", "ls /dev/dri").stdout.split() == ["card1", "renderD131"]


def test_a_broken_first_configuration_hands_out_nothing(world):
    world.forget()
    assert "Nothing was set up" in world.configure("exclued: 09:00.0", code=1).stderr
    assert not SPEC.exists()


@pytest.mark.parametrize("damage,message", [
    (lambda: CONFIG.symlink_to("/nonexistent"), "is a link to '/nonexistent', which does not exist"),
    (lambda: (CONFIG.parent.rmdir(), CONFIG.parent.symlink_to("/nonexistent")), "'/etc/gpuslot' is a link to"),
    (lambda: CONFIG.symlink_to(CONFIG), "Too many levels"), (lambda: os.mkfifo(CONFIG), "is a pipe"),
    (lambda: CONFIG.symlink_to("/etc"), "Is a directory"),
], ids=["link", "folder", "loop", "pipe", "directory"])
def test_a_configuration_that_cannot_be_read_is_not_an_empty_one(world, damage, message):
    world.configure("exclude: 09:00.0")
    CONFIG.unlink()
    damage()
    world.undo.append(lambda: CONFIG.parent.is_symlink() and CONFIG.parent.unlink())
    assert message in world.gpuslot("setup", code=1).stderr
    world.gpuslot("run", "--gpu=09:00.0", "true", code=69)
    assert "exclude" in Path("/var/lib/gpuslot/last-good-config.yaml").read_text()


@pytest.mark.parametrize("full", ["/run/gpuslot", "/run/cdi"])
def test_a_setup_that_fails_leaves_the_working_state(world, full):
    world.forget()
    os.makedirs(full)
    world.mount("-t", "tmpfs", "-o", "size=1m,mode=755", "small", full)
    world.gpuslot("setup")
    world.start_service()
    state = [*STORED, Path("/var/lib/gpuslot/last-good-config.yaml")]
    before = [path.read_text() for path in state], sorted(Path("/run/gpuslot").rglob("*"))
    world.run("sh", "-c", f"cat /dev/zero >{full}/filler", code=1)
    assert "No space left" in world.configure("exclude: 09:00.0", code=1).stderr
    os.unlink(f"{full}/filler")
    assert ([path.read_text() for path in state], sorted(Path("/run/gpuslot").rglob("*"))) == before
    assert world.agents("any") == [AGENT["slot0"]]


def test_damaged_numbers_are_never_overwritten(world):
    numbers = Path("/var/lib/gpuslot/numbers.json")
    numbers.write_text('{"format": 2}')
    assert str(numbers) in world.gpuslot("setup", code=1).stderr
    assert numbers.read_text() == '{"format": 2}'


def test_the_spec(world):
    spec = json.loads(world.gpuslot("cdi", "generate", user="outsider").stdout)
    assert spec == json.loads(SPEC.read_text()) == yaml.safe_load(world.gpuslot("cdi", "generate", "--format=yaml").stdout)
    assert spec == yaml.safe_load((Path(__file__).parents[2] / "cdi/examples/two-radeon.yaml").read_text())
    edits = {device["name"]: device["containerEdits"] for device in spec["devices"]}
    assert sorted(edits) == sorted(["slot0", "slot1", "0000:09:00.0", "09:00.0", "0000:0c:00.0", "0c:00.0", UUID1, "any",
                                    "any-2", "gfx1030", "gfx1032", "amd", "all"])
    assert [Path(node["path"]).name for node in spec["containerEdits"]["deviceNodes"]] == ["kfd", "renderD129", "card2", "renderD128", "card1"]


def test_an_engine_that_reads_only_etc_cdi_finds_the_spec_and_no_stale_one(world):
    # podman 5.5.0 to 5.5.2 are such engines. `tests/run podman5` runs this on one of them.
    link = Path("/etc/cdi/gpuslot.json")
    if not re.search(r" 5\.5\.[012]$", world.run("podman", "--version").stdout):
        assert not link.is_symlink()
        world.write("/usr/local/sbin/podman", f'#!/bin/sh\n[ "$1" != --version ] || exec echo podman version 5.5.1\nexec {shutil.which("podman")} "$@"\n', 0o755)
        world.gpuslot("setup")
    directory = SPEC.parent.stat().st_mtime_ns
    assert link.readlink() == SPEC
    made = link.lstat().st_ctime_ns
    world.gpuslot("setup")
    assert (link.lstat().st_ctime_ns, SPEC.parent.stat().st_mtime_ns) == (made, directory)
    assert world.agents("slot1") == [AGENT["slot1"]]
    world.lose_run_folder()
    assert "unresolvable CDI devices" in world.container("slot1", "true", code=None).stderr
    world.reboot()
    # With the link beside it, this copy would make each name unresolvable.
    copy = world.write("/etc/cdi/copy.json", SPEC.read_text())
    world.gpuslot("setup")
    assert not link.is_symlink() and world.agents("slot1") == [AGENT["slot1"]]
    copy.rename(link)
    world.gpuslot("setup")
    assert not link.is_symlink() and link.exists()
    link.unlink()


def test_podman_loads_the_yaml_spec(world):
    SPEC.unlink()
    world.gpuslot("cdi", "generate", "--output", world.write("/etc/cdi/gpuslot.yaml", ""))
    assert Path("/etc/cdi/gpuslot.yaml").read_text().startswith("cdiVersion:")
    assert world.agents("0c:00.0") == [AGENT["slot1"]]


@pytest.mark.parametrize("change,message", [
    (lambda spec: spec["devices"][1].update(colour="red"), "unknown field 'colour'"),
    (lambda spec: spec["devices"][1].update(containerEdits={}), "no edits"),
    (lambda spec: spec["devices"][1].update(name="a,b"), "a name has only"),
    (lambda spec: spec["devices"][1].update(name="slot0"), "defined twice"),
    (lambda spec: spec.update(cdiVersion="9.0.0"), "cdiVersion"),
], ids=["field", "edits", "name", "twice", "version"])
def test_cdi_check_explains_what_podman_will_not_load(world, change, message):
    assert "ok, 13 devices" in world.gpuslot("cdi", "check").stdout
    spec = json.loads(SPEC.read_text())
    change(spec)
    SPEC.write_text(json.dumps(spec))
    assert "unresolvable" in world.container("slot0", "true", code=None).stderr
    assert message in world.gpuslot("cdi", "check", SPEC, code=1).stdout


def test_cdi_check_finds_clashes_and_a_stale_spec(world):
    copy = shutil.copy(SPEC, "/run/cdi/copy.json")
    assert "neither can be used" in world.gpuslot("cdi", "check", code=1).stdout
    os.unlink(copy)
    world.write(CONFIG, "exclude: 09:00.0")
    assert "stale" in world.gpuslot("cdi", "check", code=1).stderr


@pytest.mark.parametrize("configured", [False, True], ids=["default", "configured"])
def test_precreate_keeps_the_operators_hook_folders(world, folder, configured):
    theirs = {"version": "1.0.0", "hook": {"path": "/bin/sh", "args": ["sh", "-c", f"cat >{folder}/ran"]},
              "when": {"always": True}, "stages": ["prestart"]}
    hooks = folder / 'my "hooks"' if configured else Path("/usr/share/containers/oci/hooks.d")
    world.write(hooks / "theirs.json", json.dumps(theirs))
    if configured:
        world.write(DROP_IN.with_name("site.conf"), f"[engine]\nhooks_dir = [\n  '{hooks}', # ours\n]\n")
        assert "overrides the hook folders" in world.gpuslot("doctor", code=1).stdout
        world.gpuslot("setup")
    assert world.container("any", "echo $GPUSLOT_SLOT").stdout == "slot0\n"
    assert (folder / "ran").exists()


def test_podman_6_keeps_a_users_own_hook_folders(world, folder):
    """By its rules: of the drop-ins with one name only the last counts, and all come after the user's main file."""
    for users in ("rootful", "rootless"):
        drop_in = tomllib.loads(Path(f"/etc/containers/containers.{users}.conf.d/{DROP_IN.name}").read_text())
        assert drop_in == {"engine": {"hooks_dir": ["/run/gpuslot/hooks.d", {"append": True}]}}
    world.write(folder / "podman", "#!/bin/sh\necho podman version 6.0.0\n", 0o755)
    world.write(folder / "containers/containers.conf", '[engine]\nhooks_dir = ["/mine"]\n')
    doctor = ["env", f"PATH={folder}:/usr/local/bin", f"XDG_CONFIG_HOME={folder}", "gpuslot", "doctor"]
    assert "hook folders" not in world.run(*doctor, user="ci1").stdout
    world.write(folder / "containers/containers.conf.d" / DROP_IN.name, "")
    assert 'hooks_dir = ["/mine","/run/gpuslot/hooks.d"]' in world.run(*doctor, user="ci1").stdout
    world.configure("precreate: false")
    assert not list(Path("/etc/containers").glob(f"*/{DROP_IN.name}"))


def test_twins_carry_the_real_nodes_label(world):
    label = b"system_u:object_r:dri_device_t:s0\0"
    os.setxattr("/dev/dri/renderD128", "security.selinux", label)
    world.gpuslot("setup")
    assert os.getxattr("/run/gpuslot/twins/renderD128", "security.selinux") == label


@pytest.mark.parametrize("user", ["root", "ci1"])
def test_podman_build_is_not_affected(world, folder, user):
    world.write(folder / "Containerfile", f"FROM {IMAGE}\nRUN true\n")
    world.run("podman", "--runtime=runc", "build", "--no-cache", "--network=none", folder, user=user)


def test_precreate_can_be_turned_off(world):
    assert DROP_IN.exists()
    world.configure("precreate: false")
    assert not DROP_IN.exists()
    assert world.container("any", "echo [$GPUSLOT_SLOT]; rocm-agents").stdout.splitlines() == ["[]", AGENT["slot0"]]


@pytest.mark.parametrize("text", ['{ "a":1.50 }\n', "not json", "", '{"process": {"env": ["A=gpuslot-hook"]}}'])
def test_precreate_returns_a_configuration_with_no_gpu_byte_for_byte(world, text):
    world.forget()
    assert world.run(HOOK, "precreate", input=text, user="outsider").stdout == text


@pytest.mark.parametrize("wants_gpu", [False, True])
def test_precreate_needs_memory_in_proportion_to_its_input(world, wants_gpu):
    hook = {"path": HOOK, "args": ["gpuslot-hook", "prestart", "--gpu", "any"]} if wants_gpu else {"path": "/not-gpuslot-hook"}
    bulk = "[" + "{}," * 5_000_000 + "{}]"
    text = f'{{"hooks": {json.dumps({"prestart": [hook]})}, "linux": {{"seccomp": {bulk}}}}}'
    output = world.run("prlimit", f"--as={128 << 20}", HOOK, "precreate", input=text, code=int(wants_gpu)).stdout
    assert output == ("" if wants_gpu else text)
    assert ["past the limit of 100000 values" in event["message"] for event in world.events("--event=refused")] == [True] * wants_gpu


def test_podman_works_with_the_hook_gone(world):
    os.rename(HOOK, HOOK + ".gone")
    world.undo.append(lambda: os.rename(HOOK + ".gone", HOOK))
    world.run("podman", "run", "--rm", IMAGE, "true", user="ci1")
    assert world.run("podman", "run", "--rm", *devices("any"), IMAGE, "true", user="ci1", code=None).returncode != 0


@pytest.mark.parametrize("words", [["lsit"], ["run"], ["run", "--wait=soon", "true"], ["run", "--gpu=any-0", "true"],
                                   ["acquire"], ["acquire", "--pid=0"], ["cdi"], ["cdi", "generate", "--format=xml"],
                                   ["offline", "any"], ["log", "--event=x"], ["log", "-n", "-1"]], ids=" ".join)
def test_wrong_usage(world, words):
    assert world.gpuslot(*words, code=2).stderr.startswith("gpuslot: ")


def test_setup_check_says_what_would_change_and_changes_nothing(world, folder):
    def check(*flags, **options):
        return world.gpuslot("setup", "--check", *flags, user="outsider", **options)

    assert check().stdout == "setup would change nothing.\n"
    before = [path.read_text() for path in STORED]
    world.running_job("slot0")
    result = check("--config", world.write(folder / "new.yaml", "wait: 10m\nslots: {big: {gpus: 0c:00.0, time_limit: 6h}}"))
    assert result.stdout.splitlines() == [
        "setup would:", "  remove slot slot0: 0000:09:00.0", "  remove slot slot1: 0000:0c:00.0", "  add slot big: 0000:0c:00.0, time_limit 6h0m",
        "  change wait: from 200s to 10m", "  write /run/cdi/gpuslot.json", "The configuration leaves out:", ANY]
    assert "holds a GPU that would be in no slot" in result.stderr
    assert f"{folder}/bad.yaml: line 1: 'wait'" in check("--config", world.write(folder / "bad.yaml", "wait: soon"), code=1).stderr
    assert "No such file" in check("--config", folder / "none.yaml", code=1).stderr
    world.gpuslot("setup", "--config", folder / "new.yaml", code=2)
    assert [path.read_text() for path in STORED] == before
