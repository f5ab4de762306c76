"""The OpenCL back end on each driver. `./dev test` installs Mesa's rusticl and Intel's CPU runtime."""

import json
import re
import subprocess

import built_models
import numpy as np
import pytest

from tools import catalog, posing, samples
from tools.compare import Answer, right_answer
from tools.driver import merged, on_backend
from tools.paths import BUILD, ROOT, SHARED

HEAVY_OPERATORS = ("Conv", "MatMul", "Gemm", "Attention")
TOLERANCES = {"fp32": samples.FP32_TOLERANCE, "fp16": samples.FP16_TOLERANCE}
CASES = sorted(
    str(file.parent.relative_to(SHARED))
    for folder in ("cases", "faults/wrong")
    for file in SHARED.glob(f"{folder}/*/case.json")
) or ["cases"]


def large(*values):
    return pytest.param(*values, marks=pytest.mark.large)


other_drivers = pytest.mark.parametrize("driver", ["rusticl", "intel"], indirect=True)
all_drivers = pytest.mark.parametrize("driver", posing.DRIVERS, indirect=True)


@other_drivers
@pytest.mark.parametrize(
    ("program", "tests"),
    [
        ("opencl_gemm_test", "a first layer*,attention broadcasts*"),
        ("opencl_test", "every binary function*"),
        ("opencl_decoder_test", "moves of heads*"),
        large("opencl_gemm_test", "~[.]"),
        large("opencl_test", "~[.]"),
        large("opencl_decoder_test", "~[.]"),
    ],
)
def test_kernels(driver, program, tests):
    """Cases marked [no-rusticl] name a tile or a fusion that needs work-groups of over 32."""
    result = subprocess.run(
        [BUILD / "tests" / program, f"~[no-{driver}]{tests}"], cwd=ROOT, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout[-4000:] + result.stderr[-1000:]
    assert "assertions" in result.stdout


@pytest.mark.parametrize("driver", ["intel"], indirect=True)
def test_byte_cores(driver):
    command = [BUILD / "tests/opencl_gemm_test", "[bytes]"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert "All tests passed" in result.stdout, result.stdout[-4000:]


@other_drivers
@pytest.mark.parametrize("only", [["--only", "trees"], large([])])
def test_check(inlay, driver, only):
    """The run of `trees` ends where a queue is first flushed, which Mesa 22 must still wait for."""
    result = inlay.call("devices", "--check", "--only", "opencl", *only)
    assert result.returncode == 0, result.stdout


def check_model(inlay, model, precision):
    options = on_backend("opencl", precision=precision)
    report = inlay.finished("inspect", model.path, model.inputs, options, "--json")
    assert "posing layer" not in report.stderr
    for node in json.loads(report.stdout)["nodes"]:
        if node["backend"] != "opencl":
            assert not node["op"].startswith(HEAVY_OPERATORS), node
            assert not re.search("work-group|local memory|allocation|miscompiles", node["reason"]), node
    right_answer(model, TOLERANCES[precision]).check(inlay.run(model.path, model.inputs, options))


@other_drivers
@pytest.mark.parametrize(
    ("name", "precision"), [("cnn", "fp16"), ("cnn_qdq", "fp32"), large("encoder", "fp32")]
)
def test_built_model(inlay, tmp_path, driver, name, precision):
    check_model(inlay, built_models.save(name, tmp_path), precision)


@pytest.mark.large
@pytest.mark.parametrize("precision", TOLERANCES)
@pytest.mark.parametrize("name", catalog.SHARED_MODELS)
@all_drivers
def test_model(inlay, driver, name, precision):
    check_model(inlay, catalog.load(name), precision)


@pytest.mark.large
@pytest.mark.parametrize("precision", TOLERANCES)
@pytest.mark.parametrize("name", CASES)
@all_drivers
def test_case(inlay, driver, name, precision):
    """A case that names a precision keeps it, and its tolerance."""
    folder = catalog.shared(name)
    case = json.loads((folder / "case.json").read_text())
    inputs = {file.stem.removeprefix("input_"): np.load(file) for file in folder.glob("input_*.npy")}
    want = [np.load(folder / f"output_{index}.npy") for index in range(len(list(folder.glob("output_*"))))]
    options = merged(on_backend("opencl", fallback=False, precision=precision), case["options"])
    is_narrowed = precision == "fp16" and "precision" not in case["options"]
    tolerances = [
        max(case["tolerance"], TOLERANCES["fp16"] if is_narrowed and value.dtype.kind == "f" else 0)
        for value in want
    ]
    got = inlay.run(next(folder.glob("model.*")), inputs, options)
    assert not Answer(want, tolerances).complaints(got), case["rule"]
