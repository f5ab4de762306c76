"""Opsets 27 to 29 and the preview domain beyond ONNX's own node tests: open sizes, and constant weights."""

import numpy as np
import pytest
from onnx import helper
from onnx.reference import ReferenceEvaluator
from onnx_models import floats, graph, integers, model, node, port


def agrees(check, nodes, inputs, constants=None, sizes=("fixed", "named")):
    """With the onnx package's evaluator."""
    for declared in sizes:
        proto = model(nodes, inputs, constants, opset=29, sizes=declared)
        proto.opset_import.append(helper.make_opsetid("ai.onnx.preview", 1))
        check.gives(proto, inputs, ReferenceEvaluator(proto).run(None, inputs))


@pytest.mark.parametrize("opset", [27, 28, 29])
def test_an_operator_that_has_not_changed(check, opset):
    x = {"x": floats(5)}
    check.gives(model(node("Relu", "x"), x, opset=opset), x, [np.maximum(x["x"], 0)])


@pytest.mark.parametrize("shape", [(4,), (3, 4), (2, 3, 4)])
def test_gemm_of_any_rank(check, shape):
    agrees(check, node("Gemm", "x w c", transB=1), {"x": floats(*shape)}, {"w": floats(5, 4), "c": floats(5)})


@pytest.mark.parametrize("transposed", [0, 1])
def test_grouped_products_read_only_the_chosen_weights(check, transposed):
    inputs = {"x": floats(6, 8), "groups": np.int32(integers(np.uint8, 6, 2) % 3)}
    constants = {"w": floats(3, 5, 8) if transposed else floats(3, 8, 5), "b": floats(3, 5)}
    operator = node("GroupedMatMul", "x w groups b", transB=transposed)
    agrees(check, operator, inputs, constants)
    assert "ExpertMatMul" in check.steps()
    agrees(check, operator, inputs | constants)


@pytest.mark.parametrize("length", [1, 2, 33])
def test_cumulative_log_sum_exp(check, length):
    agrees(check, node("LogCumSumExp", "x", axis=-2), {"x": floats(2, length, 3) * 200})


@pytest.mark.parametrize(("name", "function"), [("Expm1", np.expm1), ("Log1p", np.log1p)])
def test_accuracy_near_zero(check_on_each, name, function):
    x = {"x": np.float32([*np.logspace(-30, 1.9, 300), *-np.logspace(-30, -0.01, 300)])}
    (y,) = check_on_each.run(model(node(name, "x"), x, opset=29), x)
    np.testing.assert_allclose(y, function(np.float64(x["x"])), 2e-6)


@pytest.mark.parametrize("name", ["ScatterElements", "ScatterND"])
def test_scattered_means(check, name):
    indices = np.int64([[0, 2], [0, 2], [-3, 1]] if name == "ScatterElements" else [[0], [2], [0]])
    inputs = {"x": floats(4, 2), "at": indices, "updates": floats(3, 2)}
    agrees(check, node(name, "x at updates", reduction="mean"), inputs)


def test_flex_attention_with_grouped_heads_and_a_captured_bias(check):
    modify = graph([node("Add", "scores bias", "out")], [port("scores")], [port("out")])
    inputs = {
        "q": floats(2, 4, 3, 8),
        "k": floats(2, 2, 5, 8),
        "v": floats(2, 2, 5, 6),
        "bias": floats(4, 3, 5),
    }
    k, v = (inputs[name].repeat(2, 1) for name in "kv")
    weights = np.exp(inputs["q"] @ k.swapaxes(2, 3) / np.float32(8**0.5) + inputs["bias"])
    for sizes in "fixed", "named":
        proto = model(node("ai.onnx.preview:FlexAttention", "q k v", score_mod=modify), inputs, sizes=sizes)
        proto.opset_import.append(helper.make_opsetid("ai.onnx.preview", 1))
        check.gives(proto, inputs, [weights / weights.sum(-1, keepdims=True) @ v])


@pytest.mark.parametrize("mode", ["TF", "IDF", "TFIDF"])
def test_ngrams_of_integers(check, mode):
    operator = node(
        "TfIdfVectorizer", "x", mode=mode, min_gram_length=1, max_gram_length=3, max_skip_count=2,
        pool_int64s=[1, 2, 0, 1, 2, 2, 1, 0, 2], ngram_counts=[0, 2, 6], ngram_indexes=[0, 1, 2, 3, 4],
        weights=[0.5, 2.0, 3.0, 4.0, 5.0],
    )  # fmt: skip
    check.agrees(operator, {"x": np.int32(integers(np.uint8, 3, 20) % 3)})
