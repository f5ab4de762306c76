"""A refusal exits 1 and a usage error 2, each with a message on standard error that names the cause."""

import numpy as np
import pytest

from tools.catalog import shared
from tools.driver import InlayError

MODEL_COMMANDS = ["run", "bench", "inspect", "profile", "verify"]


def assert_refused(result, *words, status=1):
    assert (result.returncode, result.stdout) == (status, "")
    for word in words:
        assert word in result.stderr


def refusal(inlay, command, model, inputs=None, options=None):
    with pytest.raises(InlayError) as caught:
        inlay.on_model(command, model, inputs, options)
    assert caught.value.status == 1
    return caught.value.message


@pytest.mark.parametrize("command", MODEL_COMMANDS)
def test_missing_model(inlay, command, tmp_path):
    result = inlay.call(command, tmp_path / "absent.onnx")
    assert_refused(result, str(tmp_path / "absent.onnx"), "No such file")
    assert result.stderr.count("absent.onnx") == 1


def test_unknown_back_end_lists_the_known(inlay, digits):
    result = inlay.call("inspect", digits, "--options", '{"backends": ["gpu"]}')
    assert_refused(result, "'gpu'", "'opencl'", "'reference'")


@pytest.mark.parametrize(
    "content", [b"", b"Dear diary,\n" * 20, bytes(range(256))], ids=["empty", "text", "bytes"]
)
def test_file_that_is_no_model(inlay, tmp_path, content):
    (tmp_path / "notes.onnx").write_bytes(content)
    assert_refused(inlay.call("inspect", tmp_path / "notes.onnx", "--json"), "notes.onnx")


def test_folder_as_model(inlay, tmp_path):
    assert_refused(inlay.call("inspect", tmp_path), tmp_path.name)


def test_model_cut_short(inlay, digits, tmp_path):
    (tmp_path / "half.onnx").write_bytes(digits.read_bytes()[:30000])
    assert_refused(inlay.call("inspect", tmp_path / "half.onnx"), "half.onnx")


@pytest.mark.parametrize("domain", ["", "com.example"])
def test_unknown_operator(inlay, one_node_model, domain):
    assert_refused(
        inlay.call("inspect", one_node_model("Frobnicate", domain=domain)), "Frobnicate", "the_node"
    )


@pytest.mark.parametrize("command", MODEL_COMMANDS)
def test_wrong_input_name(inlay, digits, pixels, command):
    message = refusal(inlay, command, digits, {"pixles": pixels})
    assert "pixles" in message
    assert "pixels" in message


@pytest.mark.parametrize("shape", [(1, 1, 8, 9), (8, 8)])
def test_wrong_input_shape(inlay, digits, shape):
    message = refusal(inlay, "run", digits, {"pixels": np.zeros(shape, np.float32)})
    assert all(word in message for word in ("pixels", "[1, 1, 8, 8]", str(list(shape))))


def test_wrong_input_type(inlay, digits, pixels):
    message = refusal(inlay, "run", digits, {"pixels": pixels.astype(np.float64)})
    assert all(word in message for word in ("pixels", "float32", "float64"))


def test_missing_input(inlay, digits):
    assert_refused(inlay.call("run", digits), "pixels", "missing")


def test_every_missing_input_is_listed(inlay):
    assert_refused(
        inlay.call("run", shared("models/silero_vad.onnx")), "'input'", "'state'", "'sr' (int64 [])"
    )


def test_missing_input_file(inlay, digits, tmp_path):
    assert_refused(inlay.call("run", digits, "--input", f"pixels={tmp_path}/absent.npy"), "absent.npy")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ('{"bakends": ["cpu"]}', ["bakends", "backends"]),
        ('{"cpu": {"treads": 2}}', ["treads", "threads"]),
        ('{"opencl": {"devise": "any"}}', ["devise", "device"]),
        ('{"cpu": {"threads": "two"}}', ["threads"]),
        ('{"fallback": "no"}', ["fallback"]),
        ('{"precision": "fp8"}', ["precision", "fp16"]),
        ('{"backends": ["quantum"]}', ["quantum"]),
        ('{"backends": ', ["JSON"]),
        ("@absent.json", ["absent.json"]),
    ],
)
def test_bad_options(inlay, digits, options, words):
    assert_refused(inlay.call("inspect", digits, "--options", options), *words)


def test_options_file_is_named_in_its_errors(inlay, digits, tmp_path):
    file = tmp_path / "mine.json"
    file.write_text('{"fallback": 1}')
    assert_refused(inlay.call("inspect", digits, "--options", f"@{file}"), "mine.json", "fallback")
    assert_refused(inlay.call("inspect", digits, "--options", file), f"--options @{file}")
    file.write_text("\n")
    assert_refused(inlay.call("inspect", digits, "--options", f"@{file}"), "mine.json", "empty")


def test_fallback_that_is_forbidden(inlay, digits):
    assert "Softmax" in refusal(
        inlay, "inspect", digits, options={"fallback": False, "cpu": {"exclude": ["Softmax"]}}
    )


def test_output_folder_that_is_a_file(inlay, digits, tmp_path):
    (tmp_path / "taken").touch()
    assert_refused(inlay.call("run", digits, "--make-up-inputs", "--output-dir", tmp_path / "taken"), "taken")


@pytest.mark.parametrize(
    ("arguments", "word"),
    [
        ([], "Usage"),
        (["dance"], "unknown command 'dance'; the commands are 'run', "),
        (["benhc", "a.onnx"], "did you mean 'bench'"),
        (["cache", "lsit", "folder"], "did you mean 'list'"),
        (["bench", "a.onnx", "--run=3"], "did you mean '--runs'"),
        (["cache"], "a command is missing; the commands are 'list', 'purge'"),
        (["run", "a.onnx", "--options", "{}", "--options", "{}"], "--options is given more than once"),
        (["bench", "a.onnx", "--seconds", "nan"], "--seconds: expected a number"),
        (["compile", "a.onnx"], "`inlay compile --help`"),
        (["run"], "MODEL"),
        (["run", "a.onnx", "b.onnx"], "b.onnx"),
        (["run", "a.onnx", "--loudly"], "--loudly"),
        (["run", "a.onnx", "--input", "x.npy"], "NAME=FILE"),
        (["run", "a.onnx", "--input", "x=a.npy", "--input", "x=b.npy"], "twice"),
        (["run", "a.onnx", "--repeat", "0"], "--repeat"),
        (["bench", "a.onnx", "--runs", "many"], "--runs"),
        (["bench", "a.onnx", "--options"], "--options"),
    ],
)
def test_usage_errors(inlay, arguments, word):
    assert_refused(inlay.call(*arguments), word, status=2)
