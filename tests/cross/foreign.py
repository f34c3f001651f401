"""Builds gpuslot for another architecture, and boots that architecture's kernel with two virtio GPUs."""

import os
import shutil
import subprocess
from pathlib import Path

from machine import CACHE, Machine

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
TRIPLETS = {"arm64": "aarch64-linux-gnu", "ppc64el": "powerpc64le-linux-gnu"}
EMULATORS = {"arm64": ["qemu-system-aarch64", "-machine", "virt", "-cpu", "cortex-a72"],
             "ppc64el": ["qemu-system-ppc64", "-machine", "pseries,x-vof=on", "-cpu", "power9"]}
CONSOLES = {"arm64": "ttyAMA0", "ppc64el": "hvc0"}
DRIVERS = "virtio_pci virtio_blk crc32c_generic ext4 virtio_console 9p 9pnet_virtio virtio_gpu overlay".split()
GPUS = ["-device", "virtio-gpu-pci,addr=5", "-device", "virtio-gpu-pci,addr=6"]


def output_of(*words, **options):
    result = subprocess.run(words, capture_output=True, text=True, **options)
    assert result.returncode == 0, (result.stdout + result.stderr)[-3000:]
    return result.stdout


def build(architecture, prefix):
    """Installs it below `prefix`. A warning is an error."""
    tree, folder, triplet = CACHE / architecture / "root", CACHE / architecture / "build", TRIPLETS[architecture]
    libraries = {"PKG_CONFIG_LIBDIR": f"{tree}/usr/lib/{triplet}/pkgconfig:{tree}/usr/share/pkgconfig", "PKG_CONFIG_SYSROOT_DIR": str(tree)}
    output_of("cmake", "-S", ROOT, "-B", folder, "-G", "Ninja", "-DBUILD_TESTING=OFF", "-DGPUSLOT_WERROR=ON", "-DCMAKE_SYSTEM_NAME=Linux",
              f"-DCMAKE_CXX_COMPILER={triplet}-g++", f"-DCMAKE_SYSROOT={tree}", env=os.environ | libraries)
    output_of("cmake", "--build", folder, "--parallel", "1", env=os.environ | libraries)
    output_of("cmake", "--install", folder, env=os.environ | {"DESTDIR": str(prefix)})


def make_initrd(tree, folder):
    [version] = os.listdir(tree / "usr/lib/modules")
    output_of("depmod", "--basedir", tree, version)
    steps = output_of("modprobe", "--dirname", tree, "--set-version", version, "--show-depends", "--all", *DRIVERS).splitlines()
    modules = list(dict.fromkeys(Path(step.split()[1]) for step in steps if step.startswith("insmod")))
    for name in ("bin", "dev", "disk"):
        (folder / name).mkdir(parents=True)
    for module in modules:
        shutil.copy(module, folder)
    (folder / "modules").write_text("".join(f"/{module.name}\n" for module in modules))
    shutil.copy(tree / "bin/busybox", folder / "bin")
    shutil.copy(HERE / "early-init", folder / "init")
    output_of("sh", "-c", "find . | cpio --quiet -o -H newc >../initrd", cwd=folder)


class ForeignHost(Machine):
    def __init__(self, architecture, scratch):
        self.architecture, self.scratch, self.tree = architecture, scratch, CACHE / architecture / "root"
        root, share = scratch / "root", scratch / "share"
        output_of("cp", "-al", self.tree, root)
        build(architecture, root)
        shutil.copy(HERE / "init", root)
        (root / "srv/image/bin").mkdir(parents=True)
        shutil.copy(root / "bin/busybox", root / "srv/image/bin")
        output_of("mke2fs", "-q", "-t", "ext4", "-d", root, scratch / "disk", "3G")
        make_initrd(self.tree, scratch / "early")
        share.mkdir()
        shutil.copy(ROOT / "tests/vm/guest/agent.py", share)
        super().__init__(scratch / f"{architecture}.qcow2", share, scratch / "disk")

    def emulator(self, kernel_options):
        [kernel] = self.tree.glob("boot/vmlinu?-*")
        return [*EMULATORS[self.architecture], "-kernel", kernel, "-initrd", self.scratch / "initrd",
                "-append", f"console={CONSOLES[self.architecture]} {kernel_options}"]

    def become(self, user):
        """Each command gets a cgroup that its user may subdivide, as after a login."""
        script = (f'cgroup=$(mktemp -d /sys/fs/cgroup/{user}/session.XXXXXX); chmod 755 $cgroup; chown -R {user} $cgroup; echo 0 >$cgroup/cgroup.procs; '
                  f'exec setpriv --reuid={user} --regid={user} --init-groups env HOME=/home/{user} "$@"')
        return ["env", "PATH=/usr/local/bin:/usr/sbin:/usr/bin", *([] if user == "root" else ["sh", "-ec", script, "-"])]
