"""Generic OpenCL code reads a DeviceProfile, and knows no vendor or driver by name."""

import re

from tools.paths import ROOT

OPENCL = ROOT / "src/backends/opencl"
VENDOR_WORDS = re.compile(
    r"nvidia|ptx|cuda|compute.?capabilit|cl_nv_|sm_\d|(?<![a-z])(wg)?mma|cp\.async|warp|chain|pocl|mesa|rusticl",
    re.I,
)


def lines_naming_a_vendor(path):
    return [line.strip() for line in path.read_text().splitlines() if VENDOR_WORDS.search(line)]


def test_only_the_list_of_devices_names_a_vendor():
    generic = [path for path in OPENCL.rglob("*.[ch]pp") if path.parent.name != "nvidia"]
    assert len(generic) > 50
    found = {path.relative_to(OPENCL).as_posix(): lines_naming_a_vendor(path) for path in generic}
    assert found.pop("devices.cpp")
    assert not {name: lines for name, lines in found.items() if lines}
