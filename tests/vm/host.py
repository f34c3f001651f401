"""The guest as a GPU host with the package, as the tests drive it."""

import json
from shlex import quote

from machine import GPU_ADDRESSES, Machine, until

IMAGE = "localhost/probe"
PACKAGE = "/srv/share/gpuslot.deb"
CONFIG = "/etc/gpuslot/config.yaml"
PCI = {f"slot{number}": address for number, address in enumerate(GPU_ADDRESSES)}
TRIGGERS = "gpuslot.socket gpuslot-check.timer gpuslot-setup.path"

# /probe has a mode 0666 copy of every DRM node, so only a device cgroup can refuse one.
FLAGS = "--network=none --volume=/srv/probe:/probe:dev"
OPENS = 'for node in {}/*; do [ ! -c $node ] || ! (: <>$node) 2>/dev/null || basename $node; done'


def run_command(engine, request, flags):
    """The start of a command line for a container, which asks for a GPU unless `request` is None."""
    common = FLAGS.removesuffix(":dev") if engine == "docker" else FLAGS
    return f"{engine} run {common} {flags} " + (f"--device=vendor.com/gpu={request}" if request else "")


def variables(text):
    return dict(line.split("=", 1) for line in text.splitlines() if "=" in line)


class Host(Machine):
    def boot(self, kernel_options=""):
        self.start(kernel_options)
        self.settle()
        self.run("mkdir -p /srv/probe; mount -t tmpfs -o mode=755 probe /srv/probe")
        self.copy_nodes()

    def reboot(self, kernel_options=""):
        self.shut_down()
        self.boot(kernel_options)

    def settle(self):
        """Waits until udev and systemd have nothing left to do."""
        if self.succeeds("test -d /run/systemd/system"):
            self.run("udevadm settle --timeout=600")
            until(lambda: not self.output("systemctl list-jobs --no-legend"), "systemd's jobs")

    def copy_nodes(self):
        self.run("rm -f /srv/probe/*; cp -a /dev/dri/{card,render}* /srv/probe; chmod 666 /srv/probe/*")

    def install(self, package=PACKAGE):
        result = self.run(f"dpkg --install {package}")
        self.settle()
        return result

    def add_worker(self, user):
        self.run(f"usermod -aG gpuslot {user}; loginctl enable-linger {user}")
        self.settle()

    def give_image(self, user):
        self.run(f"podman import --quiet /srv/probe.tar {IMAGE}", user=user)

    def configure(self, text):
        self.write(CONFIG, text)
        self.run("gpuslot setup")

    def nodes(self, slot):
        """The DRM nodes of a slot's GPU, as the kernel has them."""
        return sorted(self.output(f"ls /sys/bus/pci/devices/{PCI[slot]}/drm | grep -E '^(card|renderD)'").split())

    def slots(self):
        return {slot["name"]: slot for slot in json.loads(self.output("gpuslot status --json"))["slots"]}

    def states(self):
        return [slot["state"] for slot in self.slots().values()]

    def events(self, event):
        return [json.loads(line) for line in self.output(f"gpuslot log --json --event={event}").splitlines()]

    def once(self, request, script, flags="", engine="podman", **options):
        """Runs a script in a new container."""
        return self.run(f"{run_command(engine, request, flags)} --rm {IMAGE} sh -ec {quote(script)}", **options)

    def hold(self, request, flags="", engine="podman", user="root"):
        """Starts a container that keeps its GPU."""
        name = self.output(f"{run_command(engine, request, flags)} -d --stop-timeout=0 {IMAGE} sleep 9999", user=user)
        return Container(self, name, engine, user)


class Container:
    def __init__(self, host, name, engine="podman", user="root"):
        self.host, self.name, self.engine, self.user = host, name, engine, user

    def command(self, verb, rest="", **options):
        return self.host.run(f"{self.engine} {verb} {self.name} {rest}", user=self.user, **options)

    def output(self, script):
        return self.command("exec", f"sh -ec {quote(script)}").stdout.strip()

    def opens(self):
        """The nodes that the device cgroup lets it open. It must be able to open just those in its own /dev/dri too."""
        allowed, own = self.output(f"{OPENS.format('/probe')}; echo -; {OPENS.format('/dev/dri')}").split("-")
        assert own.split() == allowed.split()
        return allowed.split()
