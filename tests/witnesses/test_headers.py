"""Each declaration in our *_api.hpp files, against the vendor's or the kernel's own header. The compiler does the comparing."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from manual import ROOT

NVIDIA = next(Path(os.environ["WITNESS_TOOLS"]).glob("targets/*/include"))
KERNEL = Path(os.environ["UNSTABLE"], "usr/include/drm")
INTERFACES = {
    "nvidia/nvml_api.hpp": [NVIDIA / "nvml.h"],
    "nvidia/cuda_api.hpp": [NVIDIA / "cuda.h"],
    "amd/hsa_api.hpp": ["hsa/hsa.h", "hsa/hsa_ext_amd.h"],
    "intel/xe_api.hpp": [KERNEL / "xe_drm.h"],
}


def assertions(text):
    """One for every constant, function, struct and member that the text declares."""
    structs = re.findall(r"^(?:struct|union) (\w+) \{\n(.*?)^\};", text, re.M | re.S)
    lines = [f"template <> struct witness::Twin<api::{name}> {{ using Type = ::{name}; }};" for name, _ in structs]
    for name, body in structs:
        lines.append(f"static_assert(sizeof(api::{name}) == sizeof(::{name}));")
        for member in re.findall(r"(\w+);", body):
            lines.append(f"static_assert(offsetof(api::{name}, {member}) == offsetof(::{name}, {member}) && "
                         f"sizeof(api::{name}::{member}) == sizeof(::{name}::{member}));")
    constants = re.findall(r"^constexpr [\w: ]+ (\w+) =", text, re.M)
    functions = re.findall(r'(\w+)\{\s*"', text)
    assert len(constants) + len(functions) == text.count("constexpr ") > 5
    lines += [f"static_assert(api::{name} == {name.upper()});" for name in constants]
    return lines + [f'static_assert(witness::is_same_call(api::{name}, "{name}", &::{name}));' for name in functions]


def complaints(interface, text):
    source = [text.replace("#pragma once", ""), '#include "same_interface.hpp"', *(f'#include "{header}"' for header in INTERFACES[interface]),
              f"namespace api = gpuslot::{interface.split('/')[0]}::api;", *assertions(text)]
    result = subprocess.run(["g++", "-std=c++20", "-fsyntax-only", "-w", "-DNVML_NO_UNVERSIONED_FUNC_DEFS", f"-I{ROOT}/src", f"-I{Path(__file__).parent}",
                             f"-I{os.environ['GPUSLOT_BUILD']}/include", "-xc++", "-"], input="\n".join(source), capture_output=True, text=True)
    lines = "\n".join(source).splitlines()
    return result.returncode and "".join(f"{lines[int(number) - 1]}\n" for number in re.findall(r"<stdin>:(\d+):\d+: error", result.stderr)) + result.stderr


def test_every_such_file_is_compared():
    assert {str(path.relative_to(ROOT / "src/vendors")) for path in ROOT.glob("src/**/*_api.hpp")} == INTERFACES.keys()


@pytest.mark.parametrize("interface", INTERFACES)
def test_our_declarations_are_theirs(interface):
    assert complaints(interface, (ROOT / "src/vendors" / interface).read_text()) == 0


@pytest.mark.parametrize(("interface", "right", "wrong"), [
    ("nvidia/nvml_api.hpp", "nvml_error_not_found = 6", "nvml_error_not_found = 7"),
    ("nvidia/nvml_api.hpp", "unsigned long long usedGpuMemory", "unsigned usedGpuMemory"),
    ("nvidia/nvml_api.hpp", "<Device, nvmlMemory_t*>", "<Device, nvmlUtilization_t*>"),
    ("nvidia/cuda_api.hpp", "<DeviceAddress*, std::size_t>", "<DeviceAddress*, unsigned>"),
    ("nvidia/cuda_api.hpp", "<int*, int, int>", "<int*, int>"),
    ("intel/xe_api.hpp", "DRM_COMMAND_BASE + 2", "DRM_COMMAND_BASE + 3"),
])
def test_a_wrong_declaration_is_found(interface, right, wrong):
    text = (ROOT / "src/vendors" / interface).read_text()
    assert right in text and "static assertion failed" in complaints(interface, text.replace(right, wrong))
