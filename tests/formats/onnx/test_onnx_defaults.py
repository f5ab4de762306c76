"""Initialisers that are inputs too, and so only defaults."""

import numpy as np
import pytest
from onnx_models import floats, int64s, model, node

from tools.driver import InlayError

X, W, B = floats(2, 8), floats(8, 4), floats(4)
LAYER = model([node("MatMul", "x w", "p"), node("Add", "p b")], {"w": W, "x": X, "b": B}, {"w": W, "b": B})


def names(ports):
    return [entry["name"] for entry in ports]


@pytest.mark.parametrize("given", ["", "w", "b", "bw"])
def test_any_of_the_defaults_may_be_given(check_on_each, given):
    values = {"w": W, "b": B} | {name: 1 - {"w": W, "b": B}[name] for name in given}
    inputs = {name: values[name] for name in given} | {"x": X}
    check_on_each.gives(LAYER, inputs, [X @ values["w"] + values["b"]])


def test_defaults_are_listed_apart_and_change_no_step(check):
    check.run(model(list(LAYER.graph.node), {"x": X}, {"w": W, "b": B}), {"x": X})
    plain = check.inlay.inspect(check.path)
    check.run(LAYER, {"x": X})
    report = check.inlay.inspect(check.path)
    assert (names(report["defaults"]), plain["defaults"]) == (["w", "b"], [])
    for key in ("inputs", "nodes", "memory"):
        assert report[key] == plain[key]


def test_a_default_may_decide_the_shape_of_an_output(check):
    proto = model(node("Reshape", "x size"), {"x": X, "size": int64s(4, 4)}, {"size": int64s(4, 4)})
    check.gives(proto, {"x": X, "size": int64s(16, 1)}, [X.reshape(16, 1)])


def test_a_default_comes_before_the_variables(check):
    nodes = [node("RandomUniformLike", "x", "r", seed=1.0), node("Mul", "r scale")]
    proto = model(nodes, {"x": X, "scale": np.float32(1)}, {"scale": np.float32(1)})
    check.run(proto, {"x": X})
    [want] = check.inlay.run(check.path, {"x": X}, repeat=2)
    [got] = check.inlay.run(check.path, {"x": X, "scale": np.float32(2)}, repeat=2)
    np.testing.assert_array_equal(got, 2 * want)


def test_a_value_must_fit_what_the_model_declares(check):
    assert "has shape [4]" in check.refusal(LAYER, {"x": X, "b": floats(5)})


def test_a_cached_model_keeps_its_defaults(check, tmp_path):
    check.options = {"cache": {"dir": str(tmp_path / "cache")}}
    check.run(LAYER, {"x": X})
    report = check.inlay.inspect(check.path, None, check.options)
    assert (report["cache"], names(report["defaults"])) == ("hit", ["w", "b"])
    for _ in range(2):
        check.gives(LAYER, {"x": X, "w": -W}, [B - X @ W])


def test_a_stored_model_has_them_as_constants(check):
    check.run(LAYER, {"x": X})
    stored = check.path.with_suffix(".inlay")
    check.inlay.on_model("compile", check.path, None, None, "--output", stored)
    assert check.inlay.inspect(stored)["defaults"] == []
    with pytest.raises(InlayError, match="'b'"):
        check.inlay.run(stored, {"x": X, "b": B})
