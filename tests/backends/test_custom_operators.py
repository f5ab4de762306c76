"""Custom operators in ONNX and TFLite files, through custom_probe.cpp. Its input is -1, 0, 1, ..."""

import json
import subprocess

import numpy as np
import pytest
from flatbuffers import flexbuffers
from onnx import AttributeProto, helper, numpy_helper

from tests.formats.onnx.onnx_models import graph, model, node
from tests.formats.tflite.tflite_builder import Model, Scale
from tools.paths import BUILD, ROOT

X = {"x": np.zeros(3, np.float32)}


@pytest.fixture
def probe(tmp_path):
    def run(file, domain="local", name="Copy", **options):
        path = tmp_path / "model"
        path.write_bytes(file.bytes() if isinstance(file, Model) else file.SerializeToString())
        command = [BUILD / "tests/backends/custom_probe", path, domain, name, json.dumps(options)]
        result = subprocess.run(command, capture_output=True, text=True)
        assert result.returncode in (0, 1)
        return (result.stdout + result.stderr).splitlines()

    return run


def test_onnx_attributes_and_arguments(probe):
    table = numpy_helper.from_array(np.float32([[1.5], [2]]))
    attributes = {"a": 3, "b": 0.5, "c": "word", "d": [1, 2], "e": [0.25], "f": ["p", "q"], "g": table}
    nodes = [node("local:Copy", "x - w", "y z", **attributes), node("Relu", "z", "r")]
    assert probe(model(nodes, X, {"w": np.zeros((2, 2), np.int64)}, outputs="y r")) == [
        "a [3] [3] []",
        "b [] [0.5] []",
        "c [] [] [word]",
        "d [1 2] [1 2] []",
        "e [] [0.25] []",
        "f [] [] [p q]",
        "g [] [1.5 2] []",
        "options 0",
        "inputs float32[3] - int64[2, 2]",
        "output -1 0 1",
        "output 0 0 1",
    ]


def test_onnx_inside_a_function_and_a_branch(probe):
    inner = node("local:Copy", "p", "q")
    inner.attribute.append(AttributeProto(name="a", ref_attr_name="outer", type=AttributeProto.INT))
    function = helper.make_function("local", "Wrap", ["p"], ["q"], [inner], [], ["outer"])
    branches = {
        "then_branch": graph([node("local:Wrap", "x", "t", outer=7)], outputs="t"),
        "else_branch": graph([node("Neg", "x", "e")], outputs="e"),
    }
    nodes = [node("ReduceMax", "x", "m"), node("Cast", "m", "c", to=9), node("If", "c", **branches)]
    lines = probe(model(nodes, X, functions=[function]))
    assert (lines[0], lines[-1]) == ("a [7] [7] []", "output -1 0 1")


def test_onnx_domains_and_built_in_operators(probe, tmp_path):
    [refusal] = probe(model(node("local:Copy", "x"), X), domain="other")
    assert "Copy (local opset 1)" in refusal and "Runtime::add_operator" in refusal
    [refusal] = probe(model(node("local:Copy", "x", body=graph([node("Neg", "x", "n")], outputs="n")), X))
    assert "the attribute 'body'" in refusal
    # What the cache keeps for one set of operators is not used for another.
    relu, cache = model(node("Relu", "x"), X), {"dir": str(tmp_path / "cache")}
    for _ in range(2):
        assert probe(relu, cache=cache)[-1] == "output 0 0 1"
        assert probe(relu, "ai.onnx", "Relu", cache=cache)[-1] == "output -1 0 1"


def tflite(settings, dtype="float32", scales=(None, None), result=None):
    file = Model()
    x = file.parameter(dtype, [3], scales[0])
    return file.give(file.op("Copy", [x], settings, result or dtype, scales[1], [3]))


def test_tflite_options(probe):
    settings = flexbuffers.Dumps({"a": 3, "b": 0.5, "c": "word", "d": [1, 2], "e": True})
    assert probe(tflite(settings)) == [
        "a [3] [3] []",
        "b [] [0.5] []",
        "c [] [] [word]",
        "d [1 2] [1 2] []",
        "e [1] [1] []",
        f"options {len(settings)}",
        "inputs float32[3]",
        "output -1 0 1",
    ]
    for raw in (b"", b"\x01", b"a C struct \xff\xff"):
        assert probe(tflite(raw))[0] == f"options {len(raw)}"


def test_tflite_types(probe):
    lines = probe(tflite(b"", "int8", (Scale(0.5), Scale(0.25))))
    assert lines[1:] == ["inputs int8[3] scales 0.5 0.25", "output -1 0 1"]
    assert "the model declares int32" in probe(tflite(b"", result="int32"))[0]


@pytest.mark.parametrize("name", ["stretch.onnx", "stretch.tflite"])
def test_unregistered_operator(inlay, name):
    result = inlay.call("inspect", ROOT / "examples" / name)
    assert result.returncode == 1
    assert "Stretch" in result.stderr and "Runtime::add_operator" in result.stderr
