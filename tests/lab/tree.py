"""The simulated host's files, which the lab mounts at /sys, /dev and /proc/driver."""

import grp
import os
import stat
from pathlib import Path

ROOT = Path("/run/lab/host")


def at(path):
    return ROOT / path.lstrip("/")


def write(path, value):
    at(path).parent.mkdir(parents=True, exist_ok=True)
    at(path).write_text(f"{value}\n")


def link(path, target):
    at(path).parent.mkdir(parents=True, exist_ok=True)
    at(target).mkdir(parents=True, exist_ok=True)
    at(path).symlink_to(os.path.relpath(at(target), at(path).parent))


def add_node(name, major, minor, group, mode=0o660):
    """The node as udev would make it, and under /lab/probe a copy that only a device cgroup can refuse."""
    for path, access in ((at(f"/dev/{name}"), mode), (at(f"/lab/probe/{Path(name).name}"), 0o666)):
        path.parent.mkdir(parents=True, exist_ok=True)
        os.mknod(path, stat.S_IFCHR, os.makedev(major, minor))
        os.chown(path, 0, grp.getgrnam(group).gr_gid)
        path.chmod(access)
