"""Forms at the edge of the standard that PyTorch exports, and ONNX Runtime runs."""

import numpy as np
import pytest
from onnx_models import floats, int64s, model, node


@pytest.mark.parametrize("op", ["ReduceSum", "ReduceMax", "ReduceProd", "ReduceL2", "ArgMin"])
@pytest.mark.parametrize("axis", [0, -1])
def test_a_scalar_has_one_axis_to_reduce(check, op, axis):
    where = {"axis": axis} if op == "ArgMin" else {"axes": [axis]}
    check.agrees(node(op, "x", keepdims=0, **where), {"x": np.float32(-3)}, opset=9)


def test_a_scalar_has_no_second_axis(check):
    inputs = {"x": floats()}
    assert "has no axis 1" in check.refusal(model(node("ReduceSum", "x", axes=[1]), inputs, opset=9), inputs)


def test_negative_epsilon(check_on_each):
    normalize = node("LayerNormalization", "x scale", epsilon=-0.5)
    check_on_each.agrees(normalize, {"x": 4 * floats(3, 16)}, {"scale": floats(16)})


@pytest.mark.parametrize("sizes", [(1, 4), (4, 1), (4, 4)])
def test_einsum_stretches_an_open_axis(check, sizes):
    inputs = {"a": floats(2, sizes[0]), "b": floats(sizes[1], 3)}
    wanted = [np.einsum("ij,jk->ik", *inputs.values())]
    for declared in ("fixed", "named", "nothing"):
        check.gives(
            model(node("Einsum", "a b", equation="ij,jk->ik"), inputs, sizes=declared), inputs, wanted
        )


@pytest.mark.parametrize("bag", [(), (2, 0)])
def test_an_empty_bag_of_embeddings_has_a_mean_of_zero(check, bag):
    nodes = [node("Gather", "table bag", "rows"), node("ReduceMean", "rows", axes=[0], keepdims=0)]
    check.agrees(nodes, {"bag": int64s(*bag)}, {"table": floats(3, 5)}, opset=13)


def test_any_other_mean_of_nothing_is_nan(check):
    inputs = {"x": floats(0, 5)}
    proto = model(node("ReduceMean", "x", axes=[0], keepdims=0), inputs, opset=13)
    check.gives(proto, inputs, [np.full(5, np.nan, np.float32)])


@pytest.mark.parametrize(("op", "oracle"), [("ArgMax", np.argmax), ("ArgMin", np.argmin)])
def test_a_nan_is_both_the_largest_and_the_smallest(check_on_each, op, oracle):
    rows = [[np.nan, -1, 2, np.nan], [1, -np.inf, np.inf, np.nan], [3, -2, -2, 3]]
    inputs = {"x": np.array(rows, np.float32)}
    proto = model(node(op, "x", axis=1, keepdims=0), inputs)
    check_on_each.gives(proto, inputs, [oracle(inputs["x"], axis=1)])
