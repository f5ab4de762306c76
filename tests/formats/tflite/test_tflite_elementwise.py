"""Element-wise operators and reductions against LiteRT."""

import numpy as np
import pytest
from tflite_builder import RELU, RELU6, RELU_N1_TO_1, Model, Scale, ints, normal, options, schema
from tflite_cases import ALL, BYTES, FLOAT, INT8, SIGNED, Case, Fed, Fixed, each_form, integer_case

X, Y, ROW = normal(2, 3, 5, scale=2), normal(2, 3, 5, scale=1.5), normal(5)
POSITIVE = np.abs(X) + 0.25
A, B = np.int32(X * 20), ints(3, -4, 7, -2, 5)
TRUTH, OTHER = X > 0, ROW > 0
ONCE = ("float32",)
UNIT = {"int8": Scale(1 / 256, -128), "uint8": Scale(1 / 256), "int16": Scale(1 / 32768)}
SIGNED_UNIT = {"int8": Scale(1 / 128), "uint8": Scale(1 / 128, 128), "int16": Scale(1 / 32768)}


def fused(kind, activation):
    return options(kind, fused_activation_function=activation)


UNARY = [
    *(Case(name, [X], forms=ONCE) for name in ["CEIL", "COS", "FLOOR", "NEG", "SIGN", "SIN", "SQUARE"]),
    Case("ROUND", [np.float32([-2.5, -1.5, -0.4, 0.5, 1.5, 2.5, 2.6])]),
    Case("ABS", [X], forms=SIGNED),
    Case("ELU", [X], forms=INT8),
    Case("EXP", [X], forms=SIGNED, via_float=("int16",)),
    Case("GELU", [X], options("Gelu"), BYTES),
    Case("GELU", [X], options("Gelu", approximate=True), INT8),
    Case("HARD_SWISH", [X], forms=BYTES),
    Case("LEAKY_RELU", [X], options("LeakyRelu", alpha=0.2), ALL),
    Case("LOG", [POSITIVE], forms=INT8),
    Case("LOGISTIC", [X], forms=ALL, fixed_scales=UNIT, via_float=("int16",)),
    Case("TANH", [X], forms=ALL, fixed_scales=SIGNED_UNIT, via_float=("int16",)),
    Case("RELU", [X], forms=ALL),
    *(Case(name, [X * 2], forms=BYTES) for name in ["RELU6", "RELU_0_TO_1", "RELU_N1_TO_1"]),
    Case("RSQRT", [POSITIVE], forms=INT8),
    Case("SQRT", [POSITIVE], forms=INT8),
    Case("FAKE_QUANT", [X], options("FakeQuant", min=-1.3, max=3.1, num_bits=5)),
    Case(
        "BUCKETIZE",
        [np.float32([[-5, 0, 0.5], [1, 7, 2]])],
        options("Bucketize", boundaries=[0, 1, 2.5]),
        outputs=("int32",),
    ),
    *(
        Case("CAST", [X * 9], forms=ONCE, outputs=(to,))
        for to in ["int32", "int64", "int8", "bool", "float16"]
    ),
    *(integer_case("CAST", [A], output=to) for to in ["float32", "uint8", "int64"]),
    *(integer_case("BITCAST", [A * 100003], output=to) for to in ["uint32", "float32", "int16", "uint8"]),
    integer_case("BITCAST", [np.int16(A * 300).reshape(15, 2)], output="uint32"),
    *(integer_case(name, [A]) for name in ["ABS", "NEG", "SIGN"]),
    integer_case("LOGICAL_NOT", [TRUTH]),
]

COMPARISONS = ["EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"]
BINARY = [
    Case("ADD", [X, Y], fused("Add", RELU), ALL),
    Case("ADD", [normal(3, 1), normal(2, 1, 5)], options("Add"), BYTES),
    Case("SUB", [Fixed(ROW), X], fused("Sub", RELU_N1_TO_1), BYTES),
    Case("MUL", [X, ROW], fused("Mul", RELU6), ALL),
    Case("DIV", [X, POSITIVE], fused("Div", RELU), (*FLOAT, "uint8")),
    Case("ADD_N", [X, Y, X]),
    Case("PRELU", [X, Fixed(normal(1, 5))], forms=BYTES),
    Case("SQUARED_DIFFERENCE", [X, ROW], forms=INT8),
    Case("POW", [POSITIVE, ROW]),
    Case("ATAN2", [X, Y]),
    *(Case(name, [X, ROW]) for name in ["FLOOR_DIV", "FLOOR_MOD"]),
    *(Case(name, [X, ROW], forms=ALL, one_scale=True) for name in ["MAXIMUM", "MINIMUM"]),
    *(Case("STABLEHLO_" + name, [X, Y], forms=ONCE) for name in ["ADD", "MULTIPLY", "MAXIMUM", "MINIMUM"]),
    *(
        Case(name, [X.round(), ROW.round()], forms=INT8, outputs=("bool",), one_scale=True)
        for name in COMPARISONS
    ),
    *(integer_case(name, [A // 8, B], output="bool") for name in COMPARISONS),
    *(integer_case(name.upper(), [A, B], fused(name, RELU6)) for name in ["Add", "Sub", "Mul", "Div"]),
    integer_case("ADD", [np.int64(A) << 33, np.int64(B)], options("Add")),
    *(integer_case(name, [A, B]) for name in ["FLOOR_DIV", "FLOOR_MOD", "BITWISE_XOR", "SQUARED_DIFFERENCE"]),
    integer_case("POW", [A, np.abs(B) // 2]),
    integer_case("RIGHT_SHIFT", [A, ints(0, 1, 3, 40, -1)]),
    integer_case("STABLEHLO_SHIFT_LEFT", [B, np.abs(B)]),
    integer_case("STABLEHLO_AND", [A, A[::-1]]),
    *(integer_case(name, [TRUTH, OTHER]) for name in ["LOGICAL_AND", "LOGICAL_OR"]),
    Case("SELECT", [Fed(TRUTH), X, Y], forms=ALL, one_scale=True),
    Case("SELECT", [Fed(np.array([True, False, True])), normal(3, 3), normal(3, 3, scale=2)]),
    Case("SELECT_V2", [Fed(OTHER), X, normal(3, 1)], forms=INT8, one_scale=True),
]


def reducer(keep):
    return options("Reducer", keep_dims=keep)


REDUCTIONS = [
    Case("MEAN", [normal(2, 4, 5, 3), ints(1, 2)], reducer(True), ALL, via_float=("int16",)),
    Case("MEAN", [X, ints(0, -1, 2)], reducer(False)),
    Case("MEAN", [X, Fed(ints(1))], reducer(False)),
    Case("MEAN", [Fed(A), ints(2)], reducer(False), ONCE, ("int32",)),
    Case("SUM", [X, np.int32(1)], reducer(False), INT8),
    Case("SUM", [X, ints([])], reducer(False)),
    Case("REDUCE_PROD", [Y, ints(1)], reducer(True), INT8, via_float=("int8",)),
    *(
        Case(name, [X, ints(0, 2)], reducer(False), ALL, one_scale=True)
        for name in ["REDUCE_MAX", "REDUCE_MIN"]
    ),
    *(
        Case(name, [Fed(TRUTH), ints(0)], reducer(True), ONCE, ("bool",))
        for name in ["REDUCE_ANY", "REDUCE_ALL"]
    ),
    Case(
        "ARG_MAX",
        [X.round(), np.int32(-1)],
        options("ArgMax", output_type=schema.TensorType.INT32),
        BYTES,
        ("int32",),
    ),
    Case("ARG_MIN", [X, ints(1)], options("ArgMin", output_type=schema.TensorType.INT64), BYTES, ("int64",)),
    Case("SOFTMAX", [X], options("Softmax", beta=1), ALL, fixed_scales=UNIT, via_float=("int16",)),
    Case("SOFTMAX", [X], options("Softmax", beta=0.3), INT8, fixed_scales=UNIT),
    Case("LOG_SOFTMAX", [X], forms=INT8, fixed_scales={"int8": Scale(1 / 16, 127)}),
    Case("L2_NORMALIZATION", [X * (X[..., :1] > 0)], options("L2Norm"), BYTES, fixed_scales=SIGNED_UNIT),
    Case("CUMSUM", [X, np.int32(1)], options("Cumsum")),
    Case("CUMSUM", [X, np.int32(-1)], options("Cumsum", exclusive=True, reverse=True)),
    Case("TOPK_V2", [X.round(), np.int32(3)], None, BYTES, (None, "int32"), one_scale=True),
    Case("TOPK_V2", [X, Fed(np.int32(2))], outputs=(None, "int32")),
]


@each_form(UNARY + BINARY + REDUCTIONS)
def test_operator(case, form, check_on_each):
    case.check(form, check_on_each)


@pytest.mark.parametrize(
    "types", [("int8", "uint8"), ("uint8", "int8"), ("int8", "int16"), ("int16", "int8")]
)
def test_quantize_and_back(types, check_on_each):
    model = Model()
    first = model.op("QUANTIZE", [model.input(X)], dtype=types[0], scale=Scale.covering(X, types[0]))
    second = model.op("QUANTIZE", [first], dtype=types[1], scale=Scale.covering(Y, types[1]))
    stored = model.input(Scale.covering(Y, types[1]).store(Y, types[1]), Scale.covering(Y, types[1]))
    check_on_each(model.give(first, second, model.op("DEQUANTIZE", [stored])))


def test_dequantize_per_channel(check_on_each):
    model, scale = Model(), Scale.symmetric(X, axis=1)
    check_on_each(model.give(model.op("DEQUANTIZE", [model.input(scale.store(X, "int8"), scale)])))


def test_half_precision_activations(check_on_each):
    model = Model()
    x = model.input(np.float16(X))
    y = model.op("ADD", [x, np.float16(ROW)], options("Add"), "float16")
    check_on_each(model.give(y), [np.float16(X) + np.float16(ROW)])


WIDE_RANGE = np.float32([-300, -8.6, -7.4, -1.6, -0.4, 0.6, 1.2, 2.7, 14.2, 300, 6])


@pytest.mark.parametrize("dtype", ["int4", "uint4"])
def test_quantising_to_four_bits(dtype, check_on_each):
    model = Model()
    narrow = model.op("QUANTIZE", [model.input(WIDE_RANGE)], dtype=dtype, scale=Scale(0.9, 1), shape=[11])
    check_on_each(model.give(narrow, model.op("DEQUANTIZE", [narrow])), tolerance=1e-6)


@pytest.mark.parametrize("dtype", ["int4", "uint4", "int2"])
def test_casting_to_under_eight_bits(dtype, check_on_each):
    model = Model()
    narrow = model.op("CAST", [model.input(WIDE_RANGE)], dtype=dtype, shape=[11])
    check_on_each(model.give(model.op("CAST", [narrow])))
