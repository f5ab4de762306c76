"""Inlay's options as strings, in both hosts."""

import subprocess

import numpy as np
import onnxruntime
import pytest
import test_litert_delegate
import test_onnxruntime_provider
from ai_edge_litert import interpreter as litert

from tools import hosts

X = test_litert_delegate.X


def run_in_litert(options):
    host = hosts.InLiteRt(content := test_litert_delegate.layer().bytes())
    delegate = litert.load_delegate(str(hosts.DELEGATE), options)
    host.interpreter = litert.Interpreter(model_content=content, experimental_delegates=[delegate])
    return host.run({"x": X})[0]


def run_in_onnxruntime(options):
    content = test_onnxruntime_provider.layer().SerializeToString()
    settings = onnxruntime.SessionOptions()
    strings = {key: str(value) for key, value in options.items()}
    settings.add_provider_for_devices(hosts.InOnnxRuntime(content).devices(), strings)
    return onnxruntime.InferenceSession(content, settings).run(None, {"x": X})[0]


@pytest.fixture(params=[run_in_litert, run_in_onnxruntime], ids=["litert", "onnxruntime"])
def run(request):
    return request.param


@pytest.mark.parametrize(
    "options",
    [
        {"backends": "reference"},
        {"backends": "reference, cpu", "fallback": "false"},
        {"backends": '["reference"]', "cpu": '{"threads": 1}'},
        {"backends": ["reference", "cpu"], "fallback": False, "cpu": {"threads": 1}, "rewrite": True},
        {"options": '{"backends": ["reference"]}'},
        {"options": {"backends": ["reference"], "fallback": False}},
        {"backends": "reference", "options": '{"backends": ["cpu"]}'},
        {"cpu.exclude": "MatMul,Gemm,Tanh", "cpu.threads": 2},
    ],
)
def test_each_spelling(run, options, dump):
    run({**options, "dump.dir": dump.folder})
    assert {backend for _, backend in dump.steps()} == {"reference"}


@pytest.mark.parametrize("name", ["123", "true", "a,b", "[x", 'say "it\'s"', "back\\slash\t"])
def test_text_stays_text(run, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run({"dump.dir": name})
    assert [path.name for path in tmp_path.iterdir()] == [name]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"precison": "fp16"}, "unknown option 'precison'.*'precision'"),
        ({"cpu.thread": 1}, "'cpu.thread'.*'cpu.threads'"),
        ({"cpu.threads": "many"}, "'cpu.threads' must be"),
        ({"cpu.threads": -1}, "'cpu.threads' must be"),
        ({"backends": "gpu"}, "'gpu', which is no back end"),
        ({"gpu.device": "any"}, "unknown option 'gpu.device'"),
        ({"options": "{"}, "not valid JSON"),
        ({"host.kep": "Add"}, "unknown option 'host.kep'"),
        ({"host.fallback": "perhaps"}, "'host.fallback' must be true or false"),
        ({"cache.token": "0" * 64}, "'cache.token' cannot be used inside"),
        ({"state": {"x": "y"}}, "'state' cannot be used inside"),
        ({"limits.memory_bytes": 1}, "limit"),
        ({"backends": "opencl", "opencl.device": "no such device", "fallback": False}, "no such device"),
    ],
)
def test_a_fault_is_the_host_s_error(run, options, message):
    with pytest.raises(Exception, match=f"Inlay: .*{message}"):
        run(options)


def test_a_second_load_comes_from_the_cache(run, tmp_path):
    first = run({"cache.dir": tmp_path})
    entries = {path: path.stat().st_ino for path in tmp_path.rglob("*") if path.is_file()}
    np.testing.assert_array_equal(run({"cache.dir": tmp_path}), first)
    assert entries
    assert entries == {path: path.stat().st_ino for path in tmp_path.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("library", "names"),
    [
        (hosts.DELEGATE, ["tflite_plugin_create_delegate", "tflite_plugin_destroy_delegate"]),
        (hosts.PROVIDER, ["CreateEpFactories", "ReleaseEpFactory"]),
    ],
)
def test_a_library_exports_only_its_entry_points(library, names):
    assert subprocess.check_output(["nm", "-Dj", "--defined-only", library], text=True).split() == names
