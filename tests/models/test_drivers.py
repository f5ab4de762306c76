"""The OpenCL back end on Mesa's rusticl and on Intel's CPU runtime, which `./dev test` installs."""

import json
import platform
import subprocess

import built_models
import numpy as np
import pytest

from tools import catalog, samples
from tools.compare import Answer, right_answer
from tools.driver import merged, on_backend
from tools.paths import BUILD, CACHE, ROOT, SHARED

HEAVY_OPERATORS = ("Conv", "MatMul", "Gemm", "Attention")
MODELS = [
    (name, precision)
    for name in catalog.SHARED_MODELS
    for precision in ("fp32", "fp16")
    if precision == "fp32" or not catalog.is_quantised(name)
]
CASES = sorted(
    str(file.parent.relative_to(SHARED))
    for folder in ("cases", "faults/wrong")
    for file in SHARED.glob(f"{folder}/*/case.json")
) or ["cases"]


def large(*values):
    return pytest.param(*values, marks=pytest.mark.large)


@pytest.fixture(params=["rusticl", "intel"], autouse=True)
def driver(request, monkeypatch, inlay):
    """Makes it the only driver of the programs that a test starts."""
    if request.param == "intel" and platform.machine() != "x86_64":
        pytest.skip("Intel's runtime is for x86-64")
    vendors = CACHE / "drivers" / request.param / "vendors"
    if not any(vendors.glob("*.icd")):
        raise catalog.UnavailableError(f"needs {request.param}, which ./dev test installs")
    monkeypatch.setenv("OCL_ICD_VENDORS", str(vendors))
    monkeypatch.setenv("RUSTICL_ENABLE", "llvmpipe")
    assert "opencl" in inlay.call("devices").stdout
    return request.param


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


def test_byte_cores(driver):
    if driver != "intel":
        pytest.skip("needs an integer dot product")
    command = [BUILD / "tests/opencl_gemm_test", "[bytes]"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert "All tests passed" in result.stdout, result.stdout[-4000:]


@pytest.mark.parametrize("only", [["--only", "trees"], large([])])
def test_check(inlay, only):
    """The run of `trees` ends where a queue is first flushed, which Mesa 22 must still wait for."""
    result = inlay.call("devices", "--check", "--only", "opencl", *only)
    assert result.returncode == 0, result.stdout


@pytest.mark.parametrize(
    ("name", "precision"),
    [("cnn", "fp16"), ("cnn_qdq", "fp32"), large("encoder", "fp32"), *(large(*model) for model in MODELS)],
)
def test_model(inlay, tmp_path, name, precision):
    model = built_models.save(name, tmp_path) if name in built_models.MODELS else catalog.load(name)
    options = on_backend("opencl", precision=precision)
    nodes = inlay.inspect(model.path, model.inputs, options)["nodes"]
    assert {node["backend"] for node in nodes if node["op"].startswith(HEAVY_OPERATORS)} == {"opencl"}
    tolerance = samples.FP16_TOLERANCE if precision == "fp16" else samples.FP32_TOLERANCE
    right_answer(model, tolerance).check(inlay.run(model.path, model.inputs, options))


@pytest.mark.large
@pytest.mark.parametrize("name", CASES)
def test_case(inlay, name):
    folder = catalog.shared(name)
    case = json.loads((folder / "case.json").read_text())
    inputs = {file.stem.removeprefix("input_"): np.load(file) for file in folder.glob("input_*.npy")}
    want = [np.load(folder / f"output_{index}.npy") for index in range(len(list(folder.glob("output_*"))))]
    options = merged(on_backend("opencl", fallback=False), case["options"])
    got = inlay.run(next(folder.glob("model.*")), inputs, options)
    assert not Answer(want, [case["tolerance"]] * len(want)).complaints(got), case["rule"]
