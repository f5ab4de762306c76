"""What exports in evaluation mode still hold of training: batch statistics, Dropout and losses."""

import numpy as np
import pytest
from onnx_models import floats, model, node


def statistics(channels):
    return {name: np.abs(floats(channels, seed=seed)) for seed, name in enumerate(["s", "b", "mean", "var"])}


@pytest.mark.parametrize("shape", [(5, 3), (2, 3, 7), (2, 3, 4, 5, 2)])
def test_batch_statistics(check, shape):
    operator = node("BatchNormalization", "x s b mean var", "y m v", training_mode=1, momentum=0.7)
    check.agrees(operator, {"x": floats(*shape) + 3}, statistics(3), sizes=("fixed", "named", "nothing"))


def test_batch_statistics_after_a_convolution(check_on_each):
    nodes = [node("Conv", "x w", "c"), node("BatchNormalization", "c s b mean var", "y m v", training_mode=1)]
    check_on_each.agrees(
        nodes, {"x": floats(2, 4, 6, 6)}, statistics(3) | {"w": floats(3, 4, 3, 3)}, sizes=("fixed",)
    )


def test_old_opsets_ask_for_batch_statistics_by_their_outputs(check):
    x, constants = {"x": floats(4, 3, 5)}, statistics(3)
    proto = model(node("BatchNormalization", "x s b mean var", "y m v bm bv"), x, constants, opset=11)
    # ONNX Runtime saves the inverse deviation where the specification has the variance.
    check.gives(proto, x, [*check.peer(proto, x)[:4], x["x"].var((0, 2))])


@pytest.mark.parametrize("ratio", [None, 0.2])
@pytest.mark.parametrize("given", ["constants", "inputs"])
def test_dropout_left_on(check, ratio, given):
    x = {"x": floats(200, 100)}
    settings = {"on": np.array(True)} | ({"ratio": np.array(ratio, np.float32)} if ratio else {})
    inputs, constants = (x, settings) if given == "constants" else (x | settings, {})
    operator = node("Dropout", f"x {'ratio' if ratio else '-'} on", "y mask", seed=7)
    y, mask = check.run(model(operator, inputs, constants), inputs)
    kept = 1 - (ratio or 0.5)
    assert abs(mask.mean() - kept) < 0.015
    np.testing.assert_allclose(y, x["x"] * mask / kept, 1e-6)
    again, later = (check.inlay.run(check.path, inputs, repeat=runs)[1] for runs in (1, 2))
    assert (again == mask).all()
    assert (later != mask).mean() > 0.25


def test_dropout_turned_off_at_run_time(check):
    inputs = {"x": floats(50, 50), "ratio": np.array(0.9, np.float32), "on": np.array(False)}
    check.agrees(node("Dropout", "x ratio on", "y mask"), inputs, tolerance=0)


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize("weights", ["", " w"])
def test_cross_entropy_with_open_sizes(check, reduction, weights):
    labels = np.int32([[0, 4, -100], [2, -100, 1]])
    operator = node(
        "SoftmaxCrossEntropyLoss", f"x labels{weights}", "y p", reduction=reduction, ignore_index=-100
    )
    inputs = {"x": floats(2, 5, 3), "labels": labels}
    check.agrees(operator, inputs, {"w": np.abs(floats(5))}, sizes=("fixed", "named", "nothing"))


@pytest.mark.parametrize("shape", [(3, 2, 1), (2, 300, 1), (2, 5, 40)])
def test_small_log_probabilities_keep_their_digits(check_on_each, shape):
    x = floats(*shape) - 25
    x[:, 1] = 0
    x[0, 0] = 0
    (y,) = check_on_each.run(model(node("LogSoftmax", "x", axis=1), {"x": x}), {"x": x})
    np.testing.assert_allclose(y, x - np.logaddexp.reduce(np.float64(x), 1, keepdims=True), 1e-5)


@pytest.mark.parametrize(("max_axis", "keepdims"), [(1, 1), (0, 1), (1, 0)])
def test_log_softmax_spelled_out(check, max_axis, keepdims):
    nodes = [
        node("ReduceMax", "x", "top", axes=[max_axis], keepdims=keepdims),
        node("Sub", "x top", "shifted"),
        node("Exp", "shifted", "powers"),
        node("ReduceSum", "powers", "sum", axes=[-1]),
        node("Log", "sum", "log"),
        node("Sub", "shifted log"),
    ]
    check.agrees(nodes, {"x": floats(4, 4)}, opset=11)
    assert (check.steps() == ["LogSoftmax"]) == (max_axis == keepdims == 1)


def test_an_ignored_label_hides_an_infinity(check_on_each):
    inputs = {"x": np.float32([[-np.inf, 0], [-1, -3]]), "labels": np.int64([9, 1])}
    proto = model(node("NegativeLogLikelihoodLoss", "x labels", ignore_index=9), inputs)
    check_on_each.gives(proto, inputs, [np.array(3, np.float32)])


def test_a_label_outside_the_classes(check):
    inputs = {"x": floats(2, 3), "labels": np.int64([0, 3])}
    assert "index" in check.refusal(model(node("SoftmaxCrossEntropyLoss", "x labels"), inputs), inputs)
