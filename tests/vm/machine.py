"""A QEMU machine with a throw-away disk, and commands in it."""

import json
import os
import socket
import subprocess
import time
from pathlib import Path

CACHE = Path(os.environ.get("GPUSLOT_VM", "/nonexistent"))
PATIENCE = int(os.environ.get("TEST_PATIENCE", "900"))
GPU_ADDRESSES = ["0000:00:05.0", "0000:00:06.0", "0000:00:07.0"]
HARDWARE = ["-device", "bochs-display,addr=4", *(word for address in GPU_ADDRESSES for word in ("-device", f"virtio-gpu-pci,addr={address[8:]}"))]

# With a thread for each CPU, Debian 12's QEMU can run stale code after the kernel has patched itself, and the guest dies with "Oops: int3".
EMULATION = "tcg,thread=single"


def until(condition, what):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(1)
    return result


class Machine:
    def __init__(self, disk, share, image=CACHE / "guest/disk"):
        self.disk, self.share, self.qemu = disk, share, None
        self.kernel = ""  # or "-6.1", for Debian 12's
        self.console = CACHE / f"console-{disk.stem}.log"
        subprocess.run(["qemu-img", "create", "-q", "-f", "qcow2", "-F", "raw", "-b", image, disk], check=True)

    def emulator(self, kernel_options):
        """The start of QEMU's command line: the kind of machine, and what it boots."""
        return ["qemu-system-x86_64", "-kernel", CACHE / f"guest/kernel{self.kernel}", "-initrd", CACHE / f"guest/initrd{self.kernel}",
                "-append", f"console=ttyS0 {kernel_options}"]

    def become(self, user):
        return [] if user == "root" else ["runuser", "-u", user, "--"]

    def start(self, kernel_options="", hardware=HARDWARE):
        ours, theirs = socket.socketpair()
        self.qemu = subprocess.Popen([
            "setpriv", "--pdeathsig=KILL", *self.emulator(f"root=/dev/vda rw quiet panic=-1 mitigations=off {kernel_options}"),
            "-accel", EMULATION, "-m", "3G", "-smp", "2",
            "-nodefaults", "-no-reboot", "-display", "none", "-nic", "none", "-serial", f"file:{self.console}", *hardware,
            "-drive", f"file={self.disk},if=virtio,cache=unsafe",
            "-virtfs", f"local,path={self.share},mount_tag=share,security_model=none,readonly=on",
            "-chardev", f"socket,id=agent,fd={theirs.fileno()}",
            "-device", "virtio-serial-pci,addr=8", "-device", "virtserialport,chardev=agent,name=agent",
        ], stdin=subprocess.DEVNULL, pass_fds=[theirs.fileno()])
        theirs.close()
        ours.settimeout(PATIENCE)
        self.channel = ours.makefile("rw")
        ours.close()
        assert self.channel.readline() == '"ready"\n', f"the guest did not start:\n{self.last_words()}"

    def last_words(self):
        return self.console.read_text(errors="replace")[-10000:]

    def cut_power(self):
        if self.qemu:
            self.qemu.terminate()
            self.qemu.wait()
            self.qemu = None

    def shut_down(self):
        self.run("systemd-run --on-active=1 --timer-property=AccuracySec=1 systemctl poweroff")
        self.await_end()

    def await_end(self):
        self.qemu.wait(PATIENCE)
        self.qemu = None

    def run(self, script, user="root", code=0, input=""):
        """Runs a bash script to its end. It must exit with `code`, unless that is None."""
        login = "" if user == "root" else "cd; export XDG_RUNTIME_DIR=/run/user/$UID; "
        words = ["timeout", "-k10", str(PATIENCE - 30), *self.become(user), "bash", "-ec", login + script]
        print(json.dumps([words, input]), file=self.channel, flush=True)
        answer = self.channel.readline()
        assert answer, f"the guest has gone:\n{self.last_words()}"
        result = subprocess.CompletedProcess(script, *json.loads(answer))
        print(f"{user}$ {script}\n{result.stdout}{result.stderr}")
        assert code in (None, result.returncode), f"`{script}` gave {result.returncode}:\n{result.stdout}{result.stderr}"
        return result

    def output(self, script, **options):
        return self.run(script, **options).stdout.strip()

    def succeeds(self, script, **options):
        return self.run(script, code=None, **options).returncode == 0

    def write(self, path, text, **options):
        self.run(f"mkdir -p $(dirname {path}); cat >{path}", input=text, **options)
