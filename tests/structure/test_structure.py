"""The rules of docs/architecture.md that the compiler does not enforce."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def sources(*folders):
    return [path for folder in folders for path in (ROOT / folder).rglob("*.[ch]pp")]


def test_only_their_own_folders_name_a_vendor_or_a_scheduler():
    core = set(sources("src", "cdi", "hooks")) - set(sources("src/vendors", "src/schedulers/slurm", "src/schedulers/htcondor"))
    names = re.compile(r"(?<![a-z])(amd|nvidia|intel|rocm|rocr|cuda|nvml|kfd|mig|slurm|htcondor)(?![a-z])", re.I)
    # "kfd_id" is a key of the stored inventory, and "intel_iommu" an option of the kernel's.
    found = {str(path.relative_to(ROOT)): names.findall(path.read_text().replace('"kfd_id"', "").replace("intel_iommu", "")) for path in core}
    assert len(found) > 100 and {path: words for path, words in found.items() if words} == {}


def test_the_policy_includes_nothing_that_does_io():
    reached, pending = set(), sources("src/policy")
    while pending:
        for header in set(re.findall(r'#include ["<](.*)[">]', pending.pop().read_text())) - reached:
            reached.add(header)
            pending += [ROOT / "src" / header] if header.endswith(".hpp") else []
    assert {header for header in reached if "." in header and not header.startswith("policy/")} == {
        "fmt/format.h", "sys/types.h", "hardware/gpu.hpp", "hardware/vendor.hpp", "inventory/inventory.hpp", "inventory/request.hpp",
        *(f"sys/{name}.hpp" for name in ("device", "error", "lists", "finding", "process_id", "text", "units"))}
    assert not reached & {"cstdio", "cstdlib", "ctime", "filesystem", "fstream", "iostream", "random", "thread"}


def test_a_folder_includes_only_those_below_it():
    layers = ("sys hardware vendors inventory probe policy leases confine observe schedulers client faults jobs admin service "
              "cdi setup doctor verify cli hooks").split()
    upward = set()
    for path in sources("src", "cdi", "hooks"):
        own = next(part for part in path.relative_to(ROOT).parts if part != "src")
        upward |= {(path.name, used) for used in re.findall(r'#include "(\w+)/', path.read_text()) if layers.index(used) > layers.index(own)}
    assert upward == set()
