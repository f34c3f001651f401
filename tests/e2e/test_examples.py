"""The manual's commands, typed as they are written by a member who may use sudo. tests/vm and tests/install have those that need more."""

import json
import re
import subprocess

import pytest
from cards import AGENT, card_file, described
from manual import PAGES, ROOT, blocks, example
from processes import until
from world import CONFIG, DEBIAN, IMAGE, STANDIN, served


@pytest.fixture
def reader(world, folder):
    """Types a script, and returns what it printed."""
    world.allow_sudo("ci1")
    world.open_nodes_to_all()
    world.write(folder / "Makefile", "check:\n\t@rocminfo | grep -o 'Name: *gfx.*' | tr -d ' '\n")
    return lambda script, **options: world.run("bash", "-ec", f"cd {folder}\n{script}", user="ci1", **options).stdout


@pytest.mark.parametrize("page,start,shows", [
    ("configuration", "gpuslot setup --check", "2 slots ready"),
    ("README", "gpuslot list", "slot1  free"),
    ("README", "podman run", "card2\nrenderD129\n"),
    ("README", "gpuslot run", "Name:gfx1032\n"),
    ("jobs", "gpuslot run --gpu any --name", "Name:gfx1032\n"),
    ("faults", "sudo gpuslot check", "slot1: ok\nslot0: ok"),
    ("troubleshooting", "gpuslot doctor", "No problem found"),
])
def test_a_command(reader, page, start, shows):
    assert shows in reader(example(page, start, USER="ci1", IMAGE=IMAGE))


def test_the_readme_has_the_columns_of_status(world):
    world.hold("any")
    shown = re.search(r"```text\n(.*)", PAGES["README"])[1]
    assert world.gpuslot("status").stdout.splitlines()[0].split() == shown.split()


def test_verify(world, reader):
    world.prepare_verify()
    assert "2 of 2 slots passed" in reader(example("verifying", "sudo gpuslot verify").replace("sudo", f"sudo LD_PRELOAD={STANDIN}"))


def test_every_configuration(world):
    found = [text for page in PAGES.values() for text in re.findall(r"```yaml\n(.*?)```", page, re.S)]
    host = described("two-radeon")
    world.fresh({"gpus": [*host["gpus"], host["gpus"][2] | {"pci": "0000:c1:00.0", "render": 130, "card": 3}]})
    for text in found:
        world.write(CONFIG, text.replace("0-15", "0"))
        world.gpuslot("setup", "--check", user="ci1")
    assert len(found) >= 5


def test_the_readme_and_the_page_on_autopkgtest(world, reader, folder):
    subprocess.run(["give-image", "debian", "ci1"], check=True)
    world.source_package(folder / "probe", "Test-Command: rocm-agents\nDepends: coreutils\n")
    names = {"IMAGE": f"{DEBIAN} --stop-timeout=0", "PKG": "-B probe/"}
    ours = example("README", "autopkgtest", **names)
    assert ours == example("debci", "autopkgtest PKG -- podman+gpuslot", **names)
    for line in (ours, example("debci", "autopkgtest PKG -- podman IMAGE", **names)):
        assert "gfx1032" in reader(line)


def test_a_reservation_a_second_terminal_and_cancel(world, reader):
    first = world.spawn("bash", "-c", example("sharing", "gpuslot run --name"), user="ci1")
    print("echo $GPUSLOT_SLOT", file=first.stdin, flush=True)
    slot = served(first)
    names = {"3f2a91c0": reader(f"gpuslot status | grep -m1 ^{slot}").split()[-1]}
    assert reader(example("jobs", "GPUSLOT_JOB=", **names), input="echo $GPUSLOT_SLOT") == f"{slot}\n"
    reader(example("jobs", "gpuslot cancel", **names))
    assert world.states() == ["free", "free"]


def test_queue_it_and_leave(reader):
    assert reader(example("jobs", "job=$(gpuslot run --detach") + "cat gpuslot-$job.out") == "Name:gfx1032\n"


KERNEL_CLIENT = """import sys, time, jupyter_client
manager = jupyter_client.KernelManager(kernel_name="gpu", transport="ipc")
manager.start_kernel()
client = manager.client()
client.wait_for_ready(60)
client.execute("import os, time\\ntry: os.system('./train'); time.sleep(600)\\nexcept KeyboardInterrupt: time.sleep(0.3); open('saved', 'w')")
while not open("trained", "a+").tell(): time.sleep(0.05)
time.sleep(0.3)
manager.interrupt_kernel()
assert client.get_shell_msg(timeout=60)["content"]["status"] == "ok"
manager.shutdown_kernel()
"""


@pytest.mark.parametrize("habit,gpus", [("an index in a variable", 1), ("nohup", 1), ("tmux", 1), ("a notebook's kernel", 1), ("Slurm", 2)])
def test_what_people_used_to_type(world, reader, folder, habit, gpus):
    [line] = re.findall(rf"^\| {habit}\b.*\| `([^`]*)` \|$", PAGES["jobs"], re.M)
    world.write(folder / "train", "#!/bin/sh\nrocminfo | grep -c '^  Name: *gfx' >>trained\n", 0o755)
    if "kernel" in habit:
        world.write(folder / "kernels/gpu/kernel.json", json.dumps({"argv": line.split(), "display_name": "GPU", "language": "python"}))
        reader(f"JUPYTER_PATH={folder} python3 -", input=KERNEL_CLIENT)
        assert (folder / "saved").exists()
    else:
        reader(f"TMUX_TMPDIR={folder} {line}")
    until(lambda: world.events("--event=released"))
    assert (folder / "trained").read_text() == f"{gpus}\n"


def test_one_day_on_a_shared_host(world, reader, folder):
    """Ann is ci1, Bob ci2 and the CI ci3. Half an hour passes in two seconds."""
    world.configure(re.search(r"```yaml\n(.*?)```", PAGES["sharing"], re.S)[1].replace("30m", "2s"))
    world.write(folder / "train", "#!/bin/sh\necho rate $1; until test -e done; do sleep 0.05; done; test $1 != 2 -o -e mended\n", 0o755)
    world.write(folder / "plot", "#!/bin/sh\necho plotted\n", 0o755)
    queue, shell, status, change, nightly, evening = blocks("sharing")
    for slot in AGENT:
        card_file(slot, "gpu_busy_percent").write_text("90\n")
    reader(queue)
    bob = world.spawn("bash", "-c", shell, user="ci2")
    until(lambda: [each["name"] for each in world.waiting()] == ["debugging", "plot"])
    seen = world.run("sh", "-c", status, user="ci2").stdout
    assert "./train 3" in reader(status) and "train" in seen and "train 3" not in seen and "in 5h59m" in seen
    assert "has a time limit of 3h" in reader(change)
    (folder / "done").touch()
    for slot in AGENT:
        card_file(slot, "gpu_busy_percent").write_text("0\n")
    until(lambda: not world.waiting())
    assert world.run("bash", "-c", f"cd {folder}; {nightly}", user="ci3").stdout.count("gfx") == 2
    assert bob.wait() == 124 and re.search("warning: .* idle limit.*\n.*was ended at its idle limit", bob.stderr.read())
    (folder / "mended").touch()
    said = reader(evening)
    assert re.search(r"sweep +failed +1 .*train 2", said) and re.search(r"ci2 +1 .*\([1-9]\d+%\)", said)
    world.gpuslot("wait", world.jobs()[-1]["id"])
    assert [(job["command"], job["state"]) for job in world.jobs()] == [
        ("./train 1", "passed"), ("./train 2", "failed"), ("./train 3", "passed"), ("./train 4", "cancelled"), ("./plot", "passed"), ("./train 2", "passed")]


def test_every_link_leads_somewhere():
    pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
    links = [(page, *link.partition("#")[::2]) for page in pages for link in re.findall(r"\]\((?!https:)([^)]*)\)", page.read_text())]
    assert len(links) > 50
    for page, path, anchor in links:
        target = page.parent / path if path else page
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.M) if anchor else []
        assert target.exists() and anchor in ["", *(re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings)], (page, path, anchor)


def test_acquire_and_a_container_that_names_its_job(world, reader):
    acquire, release = example("jobs", 'eval "$(gpuslot acquire').splitlines()
    container = example("jobs", "podman run --annotation", IMAGE=f"{IMAGE} rocm-agents")
    assert reader(f"{acquire}\n{container}{release}\ngpuslot status").splitlines()[0] == AGENT["slot0"]
    assert [(event["event"], bool(event.get("nested"))) for event in world.events()] == [
        ("leased", False), ("leased", True), ("released", True), ("released", False)]


def test_requests(world, reader):
    host = described("two-radeon")
    world.fresh({"gpus": [card | {"gfx": 110000} for card in host["gpus"][1:]]})
    slot = "sh -c 'echo $GPUSLOT_SLOT'"
    assert reader(example("requests", "podman run", IMAGE=f"{IMAGE} {slot}", COMMAND=slot)) == "slot0\nslot0,slot1\n"


def test_operating(world, reader, folder):
    offline, online = example("operating", "sudo gpuslot offline").splitlines()
    drain, resume = example("operating", "sudo gpuslot drain").replace("sudo reboot", "true").splitlines()
    for line, states in ((offline, ["free", "offline"]), (online, ["free"] * 2), (drain, ["drained"] * 2), (resume, ["free"] * 2)):
        reader(line)
        assert world.states() == states
    assert "fan" in reader(example("operating", "gpuslot log"))
    snapshot, listing, _ = example("operating", "gpuslot snapshot").splitlines()
    reader(snapshot)
    assert reader(listing) == reader("gpuslot list")


def test_the_schedulers_files(world, reader):
    gres, condor = world.write("/etc/slurm/gres.conf", ""), world.write("/etc/condor/config.d/50-gpuslot.conf", "")
    printed = reader(example("schedulers", "sudo gpuslot export slurm"))
    assert "GresTypes=gpu" in printed and "ConstrainDevices=yes" in printed and gres.read_text().count("Name=gpu") == 2
    reader(example("schedulers", "sudo gpuslot export htcondor").splitlines()[0])
    assert "MACHINE_RESOURCE_INVENTORY_GPUs" in condor.read_text()
    inside = example("schedulers", 'eval "$(gpuslot env)"', IMAGE=f"{IMAGE} rocm-agents")
    assert reader("SLURM_JOB_ID=7 SLURM_JOB_GPUS=0 bash -e", input=inside) == AGENT["slot1"] + "\n", "Slurm counts by the nodes' names"
