"""The OpenCL back end on GPUs that we do not have: a CPU driver poses as each, and enforces its limits."""

import json
import platform
import re
import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from tools import catalog, posing, samples
from tools.compare import right_answer
from tools.driver import merged, on_backend
from tools.paths import BUILD, ROOT

large = pytest.mark.large


@pytest.fixture
def pose(monkeypatch, inlay):
    """Intel's runtime is the default, as it has subgroups and halves, and compiles quickly."""

    def take(gpu, driver="intel", **variables):
        if sys.platform != "linux" or (driver == "intel" and platform.machine() != "x86_64"):
            pytest.skip("needs Linux, and Intel's runtime needs x86-64")
        for name, value in (posing.environment(gpu, driver) | variables).items():
            monkeypatch.setenv(name, value)
        if "posing as" not in inlay.call("devices").stdout:
            pytest.skip("needs an OpenCL loader with layers")

    return take


def check(inlay, *families):
    """The exit status and the rows of `devices --check`, in which no limit may have been passed."""
    only = [word for name in ("opencl", *families) for word in ("--only", name)]
    result = inlay.call("devices", "--check", "--json", *only)
    assert "posing layer" not in result.stderr
    return result.returncode, {
        row["name"]: row for row in json.loads(result.stdout)["devices"][0]["families"]
    }


@pytest.mark.parametrize(
    ("gpu", "driver"),
    [
        ("phone", "intel"),
        *(pytest.param(gpu, "intel", marks=large) for gpu in ("mali", "adreno", "intel", "amd")),
        *(pytest.param(gpu, None, marks=large) for gpu in ("phone", "adreno")),
    ],
)
def test_every_family_agrees(inlay, pose, gpu, driver):
    pose(gpu, driver)
    status, rows = check(inlay)
    assert len(rows) >= 20
    assert (status, {name: row for name, row in rows.items() if row["outcome"] != "agrees"}) == (0, {})


@pytest.mark.parametrize(
    ("gpu", "family", "core"),
    [("mali", "fp16-convolution", "half"), ("adreno", "matmul", "image"), ("intel", "matmul", "subgroup")],
)
def test_properties_choose_the_core(inlay, pose, gpu, family, core):
    pose(gpu)
    status, rows = check(inlay, family)
    assert (status, rows[family]["outcome"]) == (0, "agrees")
    assert f"{core} " in rows[family]["detail"]


@pytest.mark.parametrize(
    ("gpu", "form"), [("mali", "DOT_ARM_ACCUMULATE"), ("adreno", "DOT_QUALCOMM"), ("intel", "DOT_KHR")]
)
def test_bytes_take_the_vendors_dot_product(pose, tmp_path, gpu, form):
    pose(gpu, INLAY_POSE_RECORD=str(tmp_path))
    command = [BUILD / "tests/opencl_gemm_test", "a byte core reads*,byte cores give*,a depthwise*"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-4000:]
    assert "All tests passed" in result.stdout
    assert any(f"#define {form} " in file.read_text() for file in tmp_path.glob("*.cl"))


def test_a_miscompiled_core_gives_way_to_the_next(inlay, pose):
    pose("intel", INLAY_POSE_RIGHT="STEP_CHUNKS * (i) + chunk", INLAY_POSE_WRONG="0")
    status, rows = check(inlay, "matmul")
    assert (status, rows["matmul"]["outcome"]) == (0, "agrees")
    assert "subgroup" not in rows["matmul"]["detail"]


@pytest.mark.parametrize(("wrong", "programs"), [("bit", 2), ("0", 1)])
def test_subgroups_are_used_only_if_they_pass(inlay, pose, tmp_path, wrong, programs):
    fault = {
        "INLAY_POSE_RIGHT": "SHUFFLE_XOR(value, bit)",
        "INLAY_POSE_WRONG": f"SHUFFLE_XOR(value, {wrong})",
    }
    pose("mali", INLAY_POSE_RECORD=str(tmp_path), **fault)
    assert check(inlay, "normalization")[1]["normalization"]["outcome"] == "agrees"
    options = [file.read_text().partition("\n")[0] for file in tmp_path.glob("*.cl")]
    assert min(sum("SHUFFLE_XOR" in line for line in options), 2) == programs


@pytest.mark.parametrize(
    ("family", "right", "wrong", "outcome"),
    [
        ("elementwise", "REAL(mul) { return a * b; }", "REAL(mul) { return a * b * 1.01f; }", "differs"),
        ("attention", "1.0f / total", "2.0f / total", "differs"),  # Its own trial refuses it.
        ("elementwise", "REAL(mul)", "not OpenCL", "failed"),
    ],
)
def test_the_check_catches_a_wrong_kernel(inlay, pose, family, right, wrong, outcome):
    pose("phone", INLAY_POSE_RIGHT=right, INLAY_POSE_WRONG=wrong)
    result = inlay.call("devices", "--check", "--only", family, "--only", "trees")
    assert result.returncode == 1
    rows = re.findall(rf"^  ({family}|trees) +(\w+)", result.stdout, re.M)
    assert rows == [(family, "agrees"), ("trees", "agrees"), (family, outcome), ("trees", "agrees")]
    assert f"{family} on opencl (posing as phone)" in result.stderr


def test_the_check_names_what_it_can_be_limited_to(inlay):
    result = inlay.call("devices", "--check", "--only", "matmull")
    assert result.returncode != 0
    assert "matmul, convolution" in result.stderr


def product_model(folder, rows, depth, columns):
    random = np.random.default_rng(0)
    x = random.normal(size=(rows, depth)).astype(np.float32)
    weights = random.normal(size=(depth, columns)).astype(np.float32)
    graph = helper.make_graph(
        [helper.make_node("MatMul", ["x", "w"], ["y"])],
        "product",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, x.shape)],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, (rows, columns))],
        [numpy_helper.from_array(weights, "w")],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)]), folder / "product.onnx")
    return folder / "product.onnx", {"x": x}, x @ weights


def algorithm(inlay, model, **more):
    """Of a product, whose answer is checked, and of which nothing may be printed."""
    path, inputs, want = model
    options = merged(on_backend("opencl", fallback=False), more)
    result = inlay.finished("run", path, inputs, options, "--output-dir", path.parent)
    assert (result.stderr, "CLBlast" in result.stdout) == ("", False)
    assert np.linalg.norm(np.load(path.parent / "output_0.npy") - want) < 1e-5 * np.linalg.norm(want)
    inlay.on_model("profile", path, inputs, options, "--trace", path.parent / "trace.json")
    events = json.loads((path.parent / "trace.json").read_text())["traceEvents"]
    return next(event["args"]["algorithm"] for event in events if event["args"]["op"] == "MatMul")


def test_the_first_load_with_a_cache_times_a_large_product(inlay, pose, tmp_path):
    pose("mali")
    path, inputs, _ = model = product_model(tmp_path, 130, 512, 260)
    file = tmp_path / "cache" / "opencl.tunings"
    cache = {"cache": {"dir": str(file.parent)}}
    inlay.inspect(path, inputs, merged(on_backend("opencl", **cache), {"opencl": {"tuning": "off"}}))
    assert not file.exists()
    chosen = algorithm(inlay, model, **cache)
    (line,) = file.read_text().splitlines()[1:]
    assert chosen.partition(",")[0] == line.partition("\t")[2]
    file.unlink()  # The entry has it too.
    assert (
        inlay.bench(path, inputs, on_backend("opencl", fallback=False, **cache), "--runs", "1")[0]["cache"]
        == "hit"
    )
    assert not file.exists()


def test_clblast_is_not_called_where_it_would_fail_and_print(inlay, pose, tmp_path):
    pose("phone")
    assert algorithm(inlay, product_model(tmp_path, 520, 1032, 515)).startswith("portable")


@large
def test_clblast_takes_a_large_plain_product_if_it_is_right(inlay, pose, tmp_path):
    model = product_model(tmp_path, 520, 1032, 515)
    pose("amd")
    assert algorithm(inlay, model) == "clblast, 2 launches"
    assert algorithm(inlay, model, opencl={"gemm": "own"}).startswith("portable")
    pose("amd", INLAY_POSE_RIGHT="c += a * b", INLAY_POSE_WRONG="c -= a * b")
    assert algorithm(inlay, model).startswith("portable")


@large
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("name", catalog.SHARED_MODELS)
def test_model_on_malis_variants(inlay, pose, name, precision):
    model = catalog.load(name)
    options = on_backend("opencl", precision=precision)
    pose("mali")
    report = inlay.finished("inspect", model.path, model.inputs, options, "--json")
    assert "posing layer" not in report.stderr
    reasons = {node["reason"] for node in json.loads(report.stdout)["nodes"] if node["backend"] != "opencl"}
    assert not [
        reason for reason in reasons if re.search("work-group|local memory|allocation|miscompiles", reason)
    ]
    tolerance = samples.FP16_TOLERANCE if precision == "fp16" else samples.FP32_TOLERANCE
    right_answer(model, tolerance).check(inlay.run(model.path, model.inputs, options))


def test_no_kernel_has_a_reserved_word_as_a_name():
    reserved = r"\b(quad(2|3|4|8|16)?|uniform|pipe|generic|complex|imaginary|bool(2|3|4|8|16))\b"
    files = list((ROOT / "kernels/opencl").rglob("*.cl"))
    assert len(files) > 40
    assert not [file.name for file in files if re.search(reserved, re.sub("//.*", "", file.read_text()))]
