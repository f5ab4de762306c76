"""Quantised models, with parameters that are constants and with ones that arrive at run time."""

import numpy as np
import pytest
from onnx import TensorProto, helper
from onnx.reference import ReferenceEvaluator
from onnx_models import floats, integers, model, node

BYTES = [np.uint8, np.int8]


def scales(*shape, size=0.05, seed=0):
    return np.asarray(size * (1 + 0.3 * np.abs(floats(*shape, seed=seed))), np.float32)


def zeros(dtype, *shape, seed=0):
    """Zero points near the middle of the range."""
    return np.asarray(integers(np.uint8, *shape, seed=seed) // 16 + (120 if dtype == np.uint8 else 0), dtype)


def scaling(name, dtype, size=0.05):
    seed = ord(name)
    return {f"{name}s": scales(size=size, seed=seed), f"{name}z": zeros(dtype, seed=seed)}


def both_ways(check, nodes, inputs, parameters, **how):
    check.agrees(nodes, inputs, parameters, **how)
    check.agrees(nodes, inputs | parameters, sizes=("fixed",), **how)


@pytest.mark.parametrize("axis", [0, 1, 2, -1, -3])
@pytest.mark.parametrize("dtype", [*BYTES, np.int16])
def test_every_axis(check, axis, dtype):
    # All dimensions are equal, so that nothing but the axis tells them apart.
    nodes = [node("QuantizeLinear", "x s z", "q", axis=axis), node("DequantizeLinear", "q s z", axis=axis)]
    parameters = {"s": scales(4, size=0.01), "z": zeros(dtype, 4)}
    both_ways(check, nodes, {"x": floats(4, 4, 4)}, parameters, outputs="q y")


@pytest.mark.parametrize("axis", [0, 1])
def test_blocks_that_do_not_divide_the_axis(check, axis):
    shape = (3, 7) if axis == 0 else (7, 3)
    form = {"axis": axis, "block_size": 3}
    nodes = [node("QuantizeLinear", "x s z", "q", **form), node("DequantizeLinear", "q s z", **form)]
    both_ways(
        check, nodes, {"x": floats(7, 7)}, {"s": scales(*shape), "z": zeros(np.int8, *shape)}, outputs="q y"
    )


@pytest.mark.parametrize("kind", [TensorProto.INT4, TensorProto.UINT4, TensorProto.INT2, TensorProto.UINT2])
def test_narrow_integers_saturate_at_their_own_range(check, kind):
    constants = {
        "s": scales(size=0.2),
        "z": helper.make_tensor("z", kind, [], [1]),
        "w": helper.make_tensor(
            "w", kind, [5], [0, 1, 1, 0, -2 if kind in (TensorProto.INT4, TensorProto.INT2) else 3]
        ),
    }
    nodes = [
        node("QuantizeLinear", "x s z", "q"),
        node("DequantizeLinear", "q s z", "a"),
        node("DequantizeLinear", "w s z", "b"),
        node("Add", "a b"),
    ]
    inputs = {"x": 2 * floats(6, 5)}
    proto = model(nodes, inputs, constants, opset=25)
    check.gives(proto, inputs, ReferenceEvaluator(proto).run(None, inputs))


def test_scales_that_are_zero_or_negative(check):
    inputs = {"x": integers(np.int8, 2, 3)}
    scale = np.array([0, -0.5, 2], np.float32)
    check.gives(model(node("DequantizeLinear", "x s"), inputs, {"s": scale}), inputs, [inputs["x"] * scale])


@pytest.mark.parametrize(
    ("op", "x_shape", "w_shape", "axis"),
    [
        *(("Conv", (1, 4, 6, 6), (4, 4, 4, 4), axis) for axis in range(4)),
        *(("ConvTranspose", (1, 4, 3, 3), (4, 4, 2, 2), axis) for axis in range(2)),
        *((op, (3, 8), (8, 8), axis) for op in ("MatMul", "Gemm") for axis in range(2)),
    ],
)
def test_qdq_weights_along_any_axis(check, op, x_shape, w_shape, axis):
    nodes = [
        node("DequantizeLinear", "x xs xz", "real"),
        node("DequantizeLinear", "w ws wz", "weights", axis=axis),
        node(op, "real weights", "product"),
        node("QuantizeLinear", "product ys yz"),
    ]
    count = w_shape[axis]
    weights = {"w": integers(np.int8, *w_shape), "ws": scales(count, size=0.004), "wz": zeros(np.int8, count)}
    inputs = {"x": integers(np.uint8, *x_shape)}
    proto = model(nodes, inputs, weights | scaling("x", np.uint8) | scaling("y", np.uint8, 0.2))
    check.gives(proto, inputs, ReferenceEvaluator(proto).run(None, inputs), steps=1)


@pytest.mark.parametrize("dtype", BYTES)
@pytest.mark.parametrize("channels", [(), (6,)])
@pytest.mark.parametrize("group", [1, 2])
def test_qlinear_conv(check, dtype, channels, group):
    operator = node("QLinearConv", "x xs xz w ws wz ys yz b", pads=[1, 0, 1, 2], group=group)
    weights = {
        "w": integers(np.int8, 6, 4 // group, 3, 3) // 2,
        "ws": scales(*channels, size=0.01),
        "wz": np.zeros(channels, np.int8),
        "b": integers(np.int16, 6).astype(np.int32) // 4,
    }
    parameters = weights | scaling("x", dtype) | scaling("y", dtype, 0.3)
    both_ways(check, operator, {"x": integers(dtype, 2, 4, 5, 5)}, parameters, steps=1)


@pytest.mark.parametrize("columns", [(), (5,)])
def test_qlinear_matmul(check, columns):
    weights = {
        "w": integers(np.uint8, 8, 5),
        "ws": scales(*columns, size=0.01),
        "wz": zeros(np.uint8, *columns),
    }
    parameters = weights | scaling("x", np.uint8) | scaling("y", np.uint8, 0.3)
    operator = node("QLinearMatMul", "x xs xz w ws wz ys yz")
    both_ways(check, operator, {"x": integers(np.uint8, 2, 3, 8)}, parameters, steps=1)


@pytest.mark.parametrize("form", [{}, {"transA": 1, "transB": 1, "alpha": 0.5}], ids=str)
@pytest.mark.parametrize("c_shape", [(6,), (6, 6)])
@pytest.mark.parametrize("output", ["", "ys yz"])
def test_qgemm(check, form, c_shape, output):
    weights = {
        "w": integers(np.uint8, 6, 6, seed=1),
        "ws": scales(6, size=0.01),
        "wz": zeros(np.uint8, 6),
        "c": integers(np.int16, *c_shape).astype(np.int32) // 4,
    }
    parameters = weights | scaling("x", np.uint8) | scaling("y", np.uint8, 0.3)
    operator = node("ms:QGemm", f"x xs xz w ws wz c {output}", **form)
    check.agrees(operator, {"x": integers(np.uint8, 6, 6)}, parameters, steps=1)


ONE_OPERAND = "x xs xz ys yz"
TWO_OPERANDS = "x xs xz w ws wz ys yz"
QLINEAR = {
    "add": node("ms:QLinearAdd", TWO_OPERANDS),
    "mul": node("ms:QLinearMul", TWO_OPERANDS),
    "sigmoid": node("ms:QLinearSigmoid", "x xs xz ps pz"),
    "leaky_relu": node("ms:QLinearLeakyRelu", ONE_OPERAND, alpha=0.3),
    "pool": node("ms:QLinearAveragePool", ONE_OPERAND, kernel_shape=[2, 3], pads=[1, 0, 0, 1]),
    "pool_last": node("ms:QLinearAveragePool", ONE_OPERAND, kernel_shape=[2, 3], channels_last=1),
    "global_pool": node("ms:QLinearGlobalAveragePool", ONE_OPERAND, channels_last=0),
    "global_pool_last": node("ms:QLinearGlobalAveragePool", ONE_OPERAND, channels_last=1),
    "concat": node("ms:QLinearConcat", "ys yz x xs xz x ys yz x ws wz", axis=1),
    "where": node("ms:QLinearWhere", f"c {TWO_OPERANDS}"),
    "max_pool_last": node("ms:NhwcMaxPool", "x", kernel_shape=[2, 2], strides=[2, 1]),
    "max_pool": node("MaxPool", "x", kernel_shape=[2, 2], pads=[1, 1, 0, 0]),
}


@pytest.mark.parametrize("name", QLINEAR)
@pytest.mark.parametrize("dtype", BYTES)
def test_qlinear_family(check, name, dtype):
    constants = {"w": integers(dtype, 3, 1, 5), "c": floats(4, 5) > 0}
    constants |= {"ps": np.float32(1 / 256), "pz": dtype(np.iinfo(dtype).min)}
    constants |= scaling("x", dtype) | scaling("w", dtype, 0.02) | scaling("y", dtype, 0.08)
    check.agrees(QLINEAR[name], {"x": integers(dtype, 2, 3, 4, 5)}, constants, steps=1)


@pytest.mark.parametrize("dtype", BYTES)
@pytest.mark.parametrize(("opset", "axes"), [(13, 1), (11, (1, 2))])
def test_qlinear_softmax(check, dtype, opset, axes):
    inputs, limits = {"x": integers(dtype, 2, 3, 4)}, np.iinfo(dtype)
    constants = scaling("x", dtype) | {"ps": np.float32(1 / 256), "pz": dtype(limits.min)}
    powers = np.exp(inputs["x"] * constants["xs"])
    want = (np.rint(256 * powers / powers.sum(axes, keepdims=True)) + limits.min).clip(max=limits.max)
    operator = node("ms:QLinearSoftmax", "x xs xz ps pz", axis=1, opset=opset)
    check.gives(model(operator, inputs, constants), inputs, [want.astype(dtype)], steps=1)


DYNAMIC = {
    "unfused": [
        node("DynamicQuantizeLinear", "x", "q qs qz"),
        node("MatMulInteger", "q w qz wz", "sums"),
        node("Cast", "sums", "real", to=TensorProto.FLOAT),
        node("Mul", "qs ws", "scale"),
        node("Mul", "real scale"),
    ],
    "to_float": [
        node("DynamicQuantizeLinear", "x", "q qs qz"),
        node("ms:MatMulIntegerToFloat", "q w qs ws qz wz b"),
    ],
    "fused": [node("ms:DynamicQuantizeMatMul", "x w ws wz b")],
}


@pytest.mark.parametrize("name", DYNAMIC)
@pytest.mark.parametrize("columns", [(), (5,)])
def test_dynamic_quantization(check, name, columns):
    weights = {
        "w": integers(np.uint8, 8, 5),
        "ws": scales(*columns),
        "wz": zeros(np.uint8, *columns),
        "b": floats(5),
    }
    check.agrees(DYNAMIC[name], {"x": floats(2, 3, 8)}, weights)


def test_dynamic_quantize_lstm(check):
    weights = {
        "w": integers(np.int8, 1, 4, 12) // 2,
        "r": integers(np.int8, 1, 3, 12) // 2,
        "b": floats(1, 24),
    }
    weights |= {"s": scales(1, 12, size=0.01), "z": np.zeros((1, 12), np.int8)}
    operator = node("ms:DynamicQuantizeLSTM", "x w r b - - - - s z s z", hidden_size=3)
    # ONNX Runtime also rounds the activations to 8 bits.
    check.agrees(operator, {"x": floats(5, 2, 4)}, weights, tolerance=3e-2)
