"""Sources, options, descriptions, errors, saving and profiles."""

import io
import json
import logging
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
from small_models import DIGITS, PIXELS, model_of, node, port, unary

from tools import peers, samples
from tools.paths import ROOT

inlay = pytest.importorskip("inlay_runtime")


def check_digits(model):
    want = peers.oracle(DIGITS).run({"pixels": PIXELS})[0]
    assert samples.relative_error(model.run({"pixels": PIXELS})[0], want) < samples.FP32_TOLERANCE


@pytest.mark.parametrize("form", [bytes, bytearray, memoryview, io.BytesIO])
def test_a_model_loads_from_memory(form):
    check_digits(inlay.load(form(DIGITS.read_bytes())))


@pytest.mark.parametrize("name", ["plain.onnx", "módel 模型.onnx", os.fsdecode(b"\xff.onnx")], ids=ascii)
def test_a_model_loads_from_any_path(tmp_path, name):
    (tmp_path / name).write_bytes(DIGITS.read_bytes())
    for path in (tmp_path / name, str(tmp_path / name)):
        model = inlay.load(path)
        assert model.info.name == name
        check_digits(model)


def test_a_model_describes_itself():
    model = inlay.load(unary("Neg", np.int32, ["rows", None, 3]), name="größe")
    assert model.inputs == [inlay.Port("x", "int32", ("rows", None, 3), None)]
    assert [(node.name, node.op, node.backend) for node in model.info.nodes] == [("the_node", "Neg", "cpu")]
    assert repr(model) == "<inlay Model 'größe': (x) -> (y)>"
    assert "cpu" in {device.backend for device in inlay.devices() if device.available}


def test_options_are_keywords(tmp_path):
    def backends(load=inlay.load, **options):
        return {node.backend for node in load(DIGITS, **options).info.nodes}

    assert backends(backends="reference") == backends(backends=("reference",)) == {"reference"}
    assert backends(backends=None, cpu={"threads": np.int64(1)}) == {"cpu"}
    assert backends(**{"cpu.exclude": ["Softmax"]}) == {"cpu", "reference"}
    runtime = inlay.Runtime(backends=["reference"])
    assert (backends(runtime.load), backends(runtime.load, backends="cpu")) == ({"reference"}, {"cpu"})
    uses = [inlay.load(DIGITS, cache={"dir": tmp_path}, shapes={"pixels": PIXELS.shape}) for _ in range(2)]
    assert [model.info.cache for model in uses] == ["miss", "hit"]


@pytest.mark.parametrize(
    ("source", "options", "kinds", "code", "words"),
    [
        ("absent.onnx", {}, (inlay.FileError, FileNotFoundError), "not_found", "absent.onnx"),
        (f"{DIGITS}\0", {}, (ValueError,), "invalid_argument", "null"),
        (ROOT, {}, (inlay.FileError, OSError), "io", "cannot read"),
        (b"no model", {}, (inlay.InvalidModelError, ValueError), "invalid_model", "model"),
        (3, {}, (inlay.InvalidArgumentError,), "invalid_argument", "not int"),
        (io.StringIO("text"), {}, (inlay.InvalidArgumentError,), "invalid_argument", "binary mode"),
        (DIGITS, {"fallbak": False}, (inlay.InvalidOptionError, ValueError), "invalid_option", "'fallback'"),
        (DIGITS, {"cpu": {"threads": {1}}}, (inlay.InvalidOptionError,), "invalid_option", "cpu.threads"),
        (DIGITS, {"limits": {"memory_bytes": 100}}, (inlay.Error,), "limit_exceeded", "limit"),
        (unary("NoSuchOperator"), {}, (inlay.UnsupportedError,), "unsupported", "NoSuchOperator"),
    ],
    ids=lambda value: value if isinstance(value, str) and value.isidentifier() else "",
)
def test_a_failed_load_raises(source, options, kinds, code, words):
    with pytest.raises(inlay.Error, match=words) as caught:
        inlay.load(source, **options)
    for error in (caught.value, pickle.loads(pickle.dumps(caught.value))):
        assert all(isinstance(error, kind) for kind in kinds)
        assert error.code == code
        assert str(error) == str(caught.value)


def test_an_error_names_its_node():
    ports = [port("a", shape=["n"]), port("b", shape=["m"])]
    model = inlay.load(model_of([node("Add", ["a", "b"], ["c"], name="sum")], ports, [port("c")]), name="net")
    with pytest.raises(inlay.Error) as caught:
        model.run({"a": [1, 2], "b": [1, 2, 3]})
    error = caught.value
    assert (error.node, error.op, error.model) == ("sum", "Add", "net")
    assert "[3]" in error.shapes
    assert error.message in str(error)


def test_a_model_is_saved_and_unloaded(tmp_path):
    with inlay.load(DIGITS) as model:
        model.save(tmp_path / "digits.inlay", extra_files={"labels": "zéro", "raw": b"\0\xff"})
    with pytest.raises(inlay.Error, match="unloaded"):
        model.run({"pixels": PIXELS})
    with pytest.raises(TypeError, match="load the model again"):
        pickle.dumps(model)
    saved = inlay.load(tmp_path / "digits.inlay")
    check_digits(saved)
    assert saved.info.precompiled
    assert saved.extra_files().items() >= {"labels": "zéro".encode(), "raw": b"\0\xff"}.items()


def test_the_log_goes_to_logging(caplog, capfd):
    with caplog.at_level(logging.INFO, "inlay_runtime"):
        inlay.load(DIGITS, cpu={"exclude": ["Softmax"]})
    assert "cpu.exclude" in caplog.text
    assert capfd.readouterr() == ("", "")


def test_a_profile_times_each_step(tmp_path):
    model = inlay.load(DIGITS)
    profile = model.profile({"pixels": PIXELS})
    assert {
        node.op for node in model.info.nodes if node.op.startswith("Conv")
    } <= profile.by_operator().keys()
    assert profile.seconds == pytest.approx(sum(profile.by_operator().values()))
    assert all(step.seconds > 0 for step in profile.steps)
    assert len(str(profile).splitlines()) == len(profile.steps) + 2
    profile.save_trace(tmp_path / "trace.json")
    assert len(json.loads((tmp_path / "trace.json").read_text())["traceEvents"]) == len(profile.steps)


def test_the_command_is_in_the_package():
    def command(*words):
        return subprocess.run([sys.executable, "-m", "inlay_runtime", *words], capture_output=True, text=True)

    assert command("--version").stdout == f"inlay {inlay.__version__}\n"
    assert json.loads(command("inspect", DIGITS, "--json").stdout)["inputs"][0]["name"] == "pixels"
    assert [command("inspect", "absent.onnx").returncode, command("inspekt").returncode] == [1, 2]


def test_the_stub_names_what_the_native_module_has():
    def members(owner):
        return {name for name in vars(owner) if not name.startswith("_")}

    stub = {}
    with open(os.path.join(os.path.dirname(inlay.__file__), "_native.pyi")) as file:
        exec("from __future__ import annotations\n" + file.read(), stub)
    assert len(members(inlay._native)) > 5
    for name in members(inlay._native):
        native = getattr(inlay._native, name)
        assert name in stub
        assert not isinstance(native, type) or members(native) == members(stub[name])
