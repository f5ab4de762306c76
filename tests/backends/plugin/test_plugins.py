"""Plug-ins in C, capabilities and "auto", through the command line."""

import json
import os
import subprocess

import numpy as np
import pytest

from tests.formats.onnx.onnx_models import model, node
from tools.driver import InlayError
from tools.paths import BUILD, ROOT

X = {"x": np.float32([1, -2, 3])}
TINY = str(BUILD / "tests/backends/libtiny_plugin.so")


@pytest.fixture
def build(tmp_path):
    def plugin(change="", *flags, name="negate.so"):
        strict = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-fvisibility=hidden"]
        source = [
            ROOT / "tests/backends/plugin/negate_plugin.c",
            f"-I{ROOT}/include",
            f"-DCHANGE={change}",
            *flags,
        ]
        compiler = os.environ.get("CC", "cc").split()
        subprocess.run([*compiler, *strict, "-shared", "-fPIC", *source, "-o", tmp_path / name], check=True)
        return {"plugins": [str(tmp_path / name)], "backends": ["negate"]}

    return plugin


@pytest.fixture
def negation(tmp_path):
    path = tmp_path / "negation.onnx"
    path.write_bytes(model(node("Neg", "x"), X, sizes="named").SerializeToString())
    return path


@pytest.mark.parametrize("change", ["", "plugin->struct_size = sizeof whole"])
def test_runs_with_its_specs(inlay, build, negation, change):
    options = build(change) | {"negate": {"gain": 2}}
    assert inlay.inspect(negation, X, options)["nodes"][0]["backend"] == "negate"
    np.testing.assert_array_equal(inlay.run(negation, X, options)[0], -2 * X["x"])
    with pytest.raises(InlayError, match="failed with the code 7"):
        inlay.run(negation, {"x": np.zeros(13, np.float32)}, options)
    with pytest.raises(InlayError, match=r"did you mean 'negate\.gain'"):
        inlay.run(negation, X, options | {"negate": {"gian": 2}})


@pytest.mark.parametrize(
    ("how", "words"),
    [
        (
            ["plugin->abi_version = 99"],
            "built for version 99 of the plug-in ABI, and this Inlay has version 1",
        ),
        (["plugin->struct_size = 16"], "struct_size of 16"),
        (["plugin->execute = NULL"], "leaves 'execute' null"),
        (["plugin = NULL"], "gives null"),
        (['plugin->id = "cpu"'], "already has a back end 'cpu'"),
        (["", "-Dinlay_plugin=other"], "does not export the symbol 'inlay_plugin'"),
        (["void absent(void); absent()"], "undefined symbol: absent"),
    ],
)
def test_wrong_plugins(inlay, build, negation, how, words):
    with pytest.raises(InlayError, match=words) as refusal:
        inlay.run(negation, X, build(*how))
    assert refusal.value.status == 1 and "negate.so" in refusal.value.message


def test_paths(inlay, build, negation, tmp_path, monkeypatch):
    options = build()
    monkeypatch.chdir(tmp_path)
    twice = options | {"plugins": ["negate.so", *options["plugins"]], "fallback": False}
    np.testing.assert_array_equal(inlay.run(negation, X, twice)[0], -X["x"])
    for path, words in [("libm.so.6", "No such file"), (".", "not a file"), ("negation.onnx", "cannot load")]:
        with pytest.raises(InlayError, match=words):
            inlay.run(negation, X, {"plugins": [path]})


def test_unavailable_plugin_falls_back(inlay, build, negation):
    [step] = inlay.inspect(negation, X, build("plugin->available = unplugged"))["nodes"]
    assert (step["backend"], step["reason"]) == ("cpu", "negate: unplugged")


def test_compiled_file_holds_the_blob(inlay, build, negation, tmp_path):
    compiled = tmp_path / "negation.inlay"
    inlay.on_model("compile", negation, None, build() | {"fallback": False}, "-o", compiled)
    options = build("plugin->compile = must_not_compile; (void)compile") | {"fallback": False}
    np.testing.assert_array_equal(inlay.run(compiled, X, options)[0], -X["x"])
    with pytest.raises(InlayError, match="compiled again"):
        inlay.run(negation, X, options)


def test_example_plugin_on_a_real_model(inlay):
    digits, options = ROOT / "examples/digits.onnx", {"plugins": [TINY], "backends": ["tiny"]}
    inputs = {"pixels": np.linspace(0, 1, 64, dtype=np.float32).reshape(1, 1, 8, 8)}
    steps = inlay.inspect(digits, inputs, options)["nodes"]
    assert [step["op"] for step in steps if step["backend"] == "tiny"] == ["MatMul"]
    np.testing.assert_allclose(inlay.run(digits, inputs, options), inlay.run(digits, inputs), rtol=1e-4)


def test_capabilities(inlay):
    options = {"plugins": [TINY], "opencl.device": "no such device", "tiny.cost.float32.power": 0.25}

    def report(*flags):
        found = json.loads(inlay.call("devices", "--json", "--options", json.dumps(options), *flags).stdout)
        return {backend["id"]: backend for backend in found["backends"]}

    backends = report()
    assert not backends["opencl"]["available"] and backends["opencl"]["reason"]
    assert backends["tiny"] == {
        "id": "tiny",
        "available": True,
        "reason": "",
        "imports": ["host", "dma_buf"],
        "types": ["float32"],
        "control_flow": True,
        "costs": {"float32": {"time": None, "power": 0.25}},
    }
    measured = report("--measure", "tiny")
    assert measured["tiny"]["costs"]["float32"]["time"] > 0 and measured["cpu"]["costs"] == {}
    assert "power 0.25" in inlay.call("devices", "--options", json.dumps(options)).stdout


def test_auto_remembers_across_processes(inlay, tmp_path):
    digits = ROOT / "examples/digits.onnx"
    options = {"backends": "auto", "opencl.device": "no such device"}
    assert "cpu: nothing else is available" in inlay.on_model("inspect", digits, None, options)
    options |= {"plugins": [TINY], "cache.dir": str(tmp_path)}
    path = tmp_path / "relu.onnx"
    path.write_bytes(model(node("Relu", "x"), X).SerializeToString())
    first, second = (inlay.inspect(path, None, options) for _ in range(2))
    assert "measured" in first["backend_choice"] and first["cache"] == "miss"
    assert second["backend_choice"] == first["backend_choice"].replace("measured", "remembered")
    assert second["nodes"] == first["nodes"]
