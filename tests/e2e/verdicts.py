"""What the tests of probes and verdicts have in common."""

import json

from world import served

ROCM_PROBE = "rocminfo | grep -q gfx"


class Probes:
    """The real rocminfo as the probe. It notes each slot that it runs on, and waits while the file `hold` exists."""

    def __init__(self, world, folder):
        self.world, self.calls, self.hold = world, folder / "calls", folder / "hold"
        self.calls.touch()
        self.configure()

    def configure(self, more=None, **health):
        probe = f"echo $GPUSLOT_SLOT >>{self.calls}; while test -e {self.hold}; do sleep 0.02; done; {ROCM_PROBE}"
        self.world.configure(json.dumps({"health": {"probe": probe, **health}, **(more or {})}))

    def slots(self):
        return self.calls.read_text().split()


def start(world, *flags, user="ci1"):
    """A job that ends with the exit code that it is given."""
    job = world.spawn("gpuslot", "run", *flags, "--", "sh", "-c", "echo $GPUSLOT_SLOT; read code; exit $code", user=user)
    job.slots = served(job)
    return job


def finish(job, code):
    errors = job.communicate(f"{code}\n", timeout=60)[1]
    return job.returncode, errors


def fail(world, *flags, user="ci1"):
    """Returns the exit code and the errors of a job that fails. The code is 42 if its card is found faulty."""
    return finish(start(world, "--fault-code=42", *flags, user=user), 1)


def lab_state(world, name, text=""):
    """One of the files by which the stand-in drivers misbehave."""
    return world.write(f"/run/lab/host/lab/{name}", text)
