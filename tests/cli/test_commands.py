"""What each command prints and writes."""

import json
import re

import numpy as np
import onnx
import pytest

from tools import catalog, peers
from tools.compare import right_answer
from tools.driver import on_backend


def test_run_prints_a_summary(inlay, digits, pixels):
    [want] = peers.oracle(digits).run({"pixels": pixels})
    row = inlay.on_model("run", digits, {"pixels": pixels}, None).splitlines()[1]
    name, dtype, shape, _, mean, largest, position, _ = re.split(r"\s{2,}", row)
    assert (name, dtype, shape, int(position)) == ("probabilities", "float32", "[1, 10]", want.argmax())
    assert (float(mean), float(largest)) == pytest.approx((0.1, want.max()), rel=1e-3)


def test_input_name_ends_at_the_last_equals_sign(inlay, one_node_model):
    value = np.array([[-1, 2]], np.float32)
    [got] = inlay.run(one_node_model("Neg", input_name="a=b, é"), {"a=b, é": value})
    np.testing.assert_array_equal(got, -value)


def test_flags_may_come_before_the_model(inlay, digits, pixels, tmp_path):
    np.save(tmp_path / "x.npy", pixels)
    assert inlay.call("run", "--input", f"pixels={tmp_path}/x.npy", digits).returncode == 0


def test_options_from_a_file(inlay, digits, tmp_path):
    (tmp_path / "options.json").write_text('\ufeff{"backends": ["reference"]} // plain loops', "utf-8")
    report = json.loads(
        inlay.call("inspect", digits, "--json", "--options", f"@{tmp_path}/options.json").stdout
    )
    assert {node["backend"] for node in report["nodes"]} == {"reference"}


def test_made_up_inputs_follow_the_shapes_option(inlay, one_node_model):
    options = {"shapes": {"x": [3, 5]}}
    _, [output] = inlay.with_outputs("run", one_node_model("Neg"), {}, options, "--make-up-inputs")
    assert output.shape == (3, 5)
    assert output.any()


def test_bench_reports_its_figures(inlay, digits):
    figures = json.loads(inlay.on_model("bench", digits, None, None, "--runs", "7", "--json"))
    assert (figures["runs"], figures["cache"]) == (7, "off")
    assert 0 < figures["min_ms"] <= figures["median_ms"] <= figures["p99_ms"]
    assert min(figures["load_ms"], figures["first_run_ms"]) > 0
    assert 0 < figures["added_rss_bytes"] < figures["peak_rss_bytes"]


def test_bench_runs_a_decoder_for_one_length_as_it_is(inlay, tmp_path):
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 19]>
        decoder (int64[1, 1] input_ids, float[1, 1, 3, 2] past_key_0)
            => (float[1, 1, 2] logits, float[1, 1, 4, 2] present_key_0)
        <float[2, 2] table = {1, 2, 3, 4}, int64[1] axes = {1}> {
          logits = Gather(table, input_ids)
          key = Unsqueeze(logits, axes)
          present_key_0 = Concat<axis = 2>(past_key_0, key)
        }""")
    onnx.save(model, tmp_path / "decoder.onnx")
    figures = json.loads(
        inlay.on_model("bench", tmp_path / "decoder.onnx", None, None, "--runs", "3", "--json")
    )
    assert figures["runs"] == 3


@pytest.mark.parametrize("backend", ["cpu", "opencl"])
@pytest.mark.parametrize("flags", [[], ["--resident"]])
def test_bench_times_a_run_that_is_right(inlay, digits, pixels, backend, flags):
    model = catalog.Model(digits, {"pixels": pixels})
    _, outputs = inlay.bench(
        digits, model.inputs, on_backend(backend, fallback=False), "--seconds", "0", *flags
    )
    right_answer(model).check(outputs)


def test_counts_are_decimal(inlay, digits):
    assert json.loads(inlay.on_model("bench", digits, None, None, "--runs", "010", "--json"))["runs"] == 10


@pytest.mark.parametrize(("command", "status"), [("profile", 0), ("verify", 1)])
def test_a_back_end_that_takes_nothing_is_pointed_out(inlay, digits, command, status):
    options = json.dumps({"backends": ["opencl"], "opencl": {"device": "no such device"}})
    result = inlay.call(command, digits, "--options", options)
    assert result.returncode == status
    assert re.search("nothing runs on opencl.*no such device", result.stderr)


@pytest.mark.parametrize("flags", [[], ["--verbose"]])
def test_verbose_prints_the_log(inlay, digits, tmp_path, flags):
    result = inlay.finished("inspect", digits, None, {"cache": {"dir": str(tmp_path)}}, *flags)
    assert ("cache" in result.stderr) == bool(flags)


def test_inspect_gives_signature_and_placement(inlay, digits):
    report = inlay.inspect(digits, options={"cpu": {"exclude": ["Softmax"]}})
    assert report["inputs"] == [{"name": "pixels", "dtype": "float32", "shape": [1, 1, 8, 8]}]
    assert report["outputs"] == [{"name": "probabilities", "dtype": "float32", "shape": [1, 10]}]
    *early, last = report["nodes"]
    assert early[0]["op"].startswith("Conv")
    assert {(node["backend"], node["reason"]) for node in early} == {("cpu", "")}
    assert (last["op"], last["backend"]) == ("Softmax", "reference")
    assert "exclude" in last["reason"]


def test_inspect_names_open_dimensions(inlay, one_node_model):
    model = one_node_model("Neg", shape=("rows", None, 3))
    assert inlay.inspect(model)["inputs"][0]["shape"] == ["rows", None, 3]
    assert "[rows, ?, 3]" in inlay.call("inspect", model).stdout


def test_inspect_draws_every_step(inlay, digits, tmp_path):
    steps = len(
        json.loads(inlay.call("inspect", digits, "--json", "--dot", tmp_path / "g.dot").stdout)["nodes"]
    )
    drawing = (tmp_path / "g.dot").read_text()
    assert (drawing.count("label="), drawing.count("->")) == (steps, steps - 1)


def test_profile_writes_a_trace(inlay, digits, tmp_path):
    assert "GFLOP/s" in inlay.on_model("profile", digits, None, None, "--trace", tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert {node["name"] for node in inlay.inspect(digits)["nodes"]} <= {event["name"] for event in events}
    assert all(event["ph"] == "X" and event["dur"] >= 0 for event in events)
    assert [event["ts"] for event in events] == sorted(event["ts"] for event in events)


@pytest.mark.parametrize("backend", ["cpu", "opencl"])
def test_verify_accepts_right_answers(inlay, digits, backend):
    assert f"agree with the reference, on {backend}" in inlay.on_model(
        "verify", digits, None, on_backend(backend)
    )


def test_devices(inlay):
    devices = json.loads(inlay.call("devices", "--json").stdout)["devices"]
    assert {device["backend"] for device in devices if device["available"]} >= {"cpu", "opencl"}
    table = inlay.call("devices").stdout
    assert all(device["name"] in table for device in devices)
