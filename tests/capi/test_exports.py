"""The C API's symbols are exactly those that abi.cpp records."""

import re
import subprocess
from pathlib import Path

from tools.paths import BUILD, ROOT

RECORD = (Path(__file__).parent / "abi.cpp").read_text()
FUNCTIONS = set(re.findall(r"FUNCTION\(\s*(inlay_\w+)", RECORD))
HEADER = re.sub(r"/\*.*?\*/", "", (ROOT / "include/inlay/inlay.h").read_text(), flags=re.S)
ADVICE = "a released symbol must stay, and a new one is recorded in tests/capi/abi.cpp"


def test_the_library_defines_the_recorded_functions_and_no_other_c_name():
    shared = BUILD / "libinlay.so"
    library = ["--dynamic", shared] if shared.exists() else ["--extern-only", BUILD / "libinlay.a"]
    listing = subprocess.run(["nm", "--defined-only", *library], capture_output=True, text=True, check=True)
    assert set(re.findall(r" T (inlay\w*)$", listing.stdout, re.M)) == FUNCTIONS, ADVICE


def test_the_header_declares_nothing_that_is_not_recorded():
    assert set(re.findall(r"\b(inlay_\w+)\(", HEADER)) == FUNCTIONS, ADVICE
    assert set(re.findall(r"(INLAY_\w+) = ", HEADER)) == set(re.findall(r"(INLAY_\w+) ==", RECORD)), ADVICE
    assert set(re.findall(r"\(\*(\w+)\)", HEADER)) == set(re.findall(r"is_same_v<(Inlay\w+),", RECORD)), (
        ADVICE
    )
    (version,) = re.findall(r"#define INLAY_API_VERSION (\d+)", HEADER)
    assert re.findall(r"// INLAY_API_VERSION (\d+)", RECORD)[-1] == version


def test_the_header_has_no_layouts_and_no_types_of_changing_width():
    assert not re.findall(r"\b(?:struct|union) \w* *\{|\b(?:int|long|short|unsigned|size_t|bool)\b", HEADER)
