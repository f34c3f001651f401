"""Runs in the guest: takes a line of JSON with a command from the host, and answers with how it ended."""

import json
import subprocess
import tempfile
import time
from pathlib import Path

ENVIRONMENT = {"PATH": "/usr/sbin:/usr/bin", "HOME": "/root", "LANG": "C.UTF-8"}


def find_port():
    while True:
        for name in Path("/sys/class/virtio-ports").glob("*/name"):
            if name.read_text() == "agent\n":
                return f"/dev/{name.parent.name}"
        time.sleep(0.1)


def run(words, text):
    # Files and not pipes, which a process that stays behind would keep open.
    with tempfile.TemporaryFile(dir="/dev/shm") as out, tempfile.TemporaryFile(dir="/dev/shm") as err:
        code = subprocess.run(words, input=text.encode(), stdout=out, stderr=err, env=ENVIRONMENT, cwd="/").returncode
        out.seek(0)
        err.seek(0)
        return [code, out.read().decode(errors="replace"), err.read().decode(errors="replace")]


with open(find_port(), "r+b", buffering=0) as port, open(port.fileno(), "w", closefd=False) as answers:
    print('"ready"', file=answers, flush=True)
    for line in open(port.fileno(), closefd=False):
        print(json.dumps(run(*json.loads(line))), file=answers, flush=True)
