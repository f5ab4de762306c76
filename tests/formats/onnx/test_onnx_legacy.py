"""The experimental operators of the first opsets, and the activations of ONNX Runtime's fused operators."""

import numpy as np
import pytest
from onnx_models import floats, int64s, model, node

IMAGE = {"x": floats(2, 3, 7, 9)}


@pytest.mark.parametrize(
    ("name", "attributes"),
    [
        ("Affine", {"alpha": 0.5, "beta": -2.0}),
        ("Crop", {"border": [1, 2, 3, 0]}),
        ("Crop", {"border": [1, 2, 0, 0], "scale": [4, 5]}),
        ("ImageScaler", {"scale": 0.25, "bias": [1.0, -2.0, 3.0]}),
        ("MeanVarianceNormalization", {"across_channels": 0, "normalize_variance": 1}),
        ("MeanVarianceNormalization", {"across_channels": 1, "normalize_variance": 1}),
        ("MeanVarianceNormalization", {"across_channels": 0, "normalize_variance": 0}),
        ("ParametricSoftplus", {"alpha": 2.0, "beta": 0.7}),
        ("Scale", {"scale": 1.5}),
        ("ScaledTanh", {"alpha": 2.0, "beta": 0.7}),
        ("ThresholdedRelu", {"alpha": 0.3}),
    ],
    ids=str,
)
def test_experimental_operator(check, name, attributes):
    check.agrees(node(name, "x", **attributes), IMAGE, opset=7)


def test_dynamic_slice(check):
    inputs = IMAGE | {"starts": int64s(1, -4), "ends": int64s(99, -1)}
    check.agrees(node("DynamicSlice", "x starts ends axes"), inputs, {"axes": int64s(1, 3)}, opset=9)


def test_a_style_transfer_network(check_on_each):
    nodes = [
        node("ImageScaler", "x", "a", scale=0.5, bias=[1.0, -2.0, 3.0]),
        node("Conv", "a w", "b"),
        node("Crop", "b", "c", border=[1, 1, 1, 1]),
        node("Affine", "c", alpha=3.0, beta=1.0),
    ]
    check_on_each.agrees(nodes, IMAGE, {"w": floats(4, 3, 3, 3)}, opset=7, sizes=("fixed",))


@pytest.mark.parametrize("sizes", ["fixed", "named"])
@pytest.mark.parametrize(
    "operator",
    [
        node("Crop", "x", border=[0, 4, 0, 0], scale=[4, 5]),
        node("Crop", "x", border=[0, 4, 0, 4]),
        node("Crop", "x", border=[0, 1]),
        node("ImageScaler", "x", bias=[1.0, 2.0]),
    ],
)
def test_attributes_that_do_not_fit_the_image(check, operator, sizes):
    assert operator.op_type in check.refusal(model(operator, IMAGE, opset=7, sizes=sizes), IMAGE)


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("Celu", {"alpha": 0.6}),
        ("Elu", {"alpha": 0.6}),
        ("HardSigmoid", {"alpha": 0.3, "beta": 0.4}),
        ("ParametricSoftplus", {"alpha": 2.0, "beta": 0.7}),
        ("ScaledTanh", {"alpha": 2.0, "beta": 0.7}),
        ("Selu", {"alpha": 1.2, "gamma": 1.7}),
        ("Softplus", {}),
        ("Softsign", {}),
        ("ThresholdedRelu", {"alpha": 0.3}),
    ],
    ids=str,
)
def test_fused_activations(check, name, parameters):
    """Each agrees with the two operators that ONNX Runtime's optimiser would have fused."""
    after = node(name, "p", **parameters)
    opset = 21 if name == "Celu" else 9
    for operator, x, w, attributes in (
        (
            "Gemm",
            floats(3, 4),
            floats(4, 5),
            {f"activation_{key}": value for key, value in parameters.items()},
        ),
        ("Conv", IMAGE["x"], floats(2, 3, 1, 1), {"activation_params": [*parameters.values()] or None}),
    ):
        inputs, constants = {"x": x}, {"w": w, "b": np.ones(5 if operator == "Gemm" else 2, np.float32)}
        wanted = check.peer(
            model([node(operator, "x w b", "p"), after], inputs, constants, opset=opset), inputs
        )
        fused = node(f"ms:Fused{operator}", "x w b", activation=name, **attributes)
        check.gives(model(fused, inputs, constants), inputs, wanted)
