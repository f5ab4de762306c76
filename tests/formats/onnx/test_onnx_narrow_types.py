"""Floats of under 16 bits, integers of under 8, and packed codes, against ml_dtypes and onnx's evaluator."""

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from onnx_models import floats, int64s, integers, model, node

FLOAT8 = ["FLOAT8E4M3FN", "FLOAT8E4M3FNUZ", "FLOAT8E5M2", "FLOAT8E5M2FNUZ"]
SMALL_FLOATS = [*FLOAT8, "FLOAT4E2M1", "FLOAT6E2M3", "FLOAT6E3M2"]
E4M3, E2M1 = ml_dtypes.float8_e4m3fn, ml_dtypes.float4_e2m1fn


def dtype_of(name):
    return helper.tensor_dtype_to_np_dtype(getattr(TensorProto, name))


def every_value(name):
    return np.arange(2 ** ml_dtypes.finfo(dtype_of(name)).bits, dtype=np.uint8).view(dtype_of(name))


def there_and_back(name, source="x", result="y", **attributes):
    return [
        node("Cast", source, f"narrow_{result}", to=getattr(TensorProto, name), **attributes),
        node("Cast", f"narrow_{result}", result, to=TensorProto.FLOAT),
    ]


def assert_same(got, want):
    """Also in the sign of zero."""
    want = want.astype(np.float32)
    np.testing.assert_array_equal(got, want)
    np.testing.assert_array_equal(np.signbit(got[want == 0]), np.signbit(want[want == 0]))


def evaluated(proto, inputs):
    return ReferenceEvaluator(proto).run(None, inputs)


@pytest.mark.parametrize("raw", [True, False])
@pytest.mark.parametrize("name", [*SMALL_FLOATS, "FLOAT8E8M0"])
def test_every_code_of_a_constant(check, name, raw):
    values = every_value(name)[1:]  # An odd number, so that the last byte is not full.
    tensor = numpy_helper.from_array(values, "w")
    if not raw:
        tensor.int32_data[:] = values.view(np.uint8) if "FLOAT6" in name else list(tensor.raw_data)
        tensor.ClearField("raw_data")
    proto = model(node("Cast", "w", to=TensorProto.FLOAT), {}, {"w": tensor}, opset=28)
    assert_same(check.run(proto, {})[0], values)
    tensor.dims[0] += 8
    assert "where its shape needs" in check.refusal(model(node("Identity", "w"), {}, {"w": tensor}, opset=28))


def around_every_tie(name, dtype):
    values = every_value(name).astype(dtype)
    values = np.unique(values[np.isfinite(values)])
    beyond = 2 * values[-1] - values[-2]
    values = np.array([-beyond, *values, beyond], dtype)
    ties = (values[1:] + values[:-1]) / 2
    extremes = [-0.0, 1e-40, -1e-30, 3e38, np.inf, -np.inf]
    return np.concatenate(
        [values, ties, *(np.nextafter(ties, to) for to in (-1e9, 1e9)), extremes], dtype=dtype
    )


def test_casts_round_to_even_and_saturate(check_on_each):
    cases = [(name, 1) for name in SMALL_FLOATS] + [(name, 0) for name in FLOAT8]
    x = np.concatenate([around_every_tie(name, np.float32) for name in SMALL_FLOATS])
    nodes = [step for name, on in cases for step in there_and_back(name, "x", f"{name}{on}", saturate=on)]
    proto = model(nodes, {"x": x}, outputs=" ".join(f"{name}{on}" for name, on in cases), opset=28)
    for got, (name, saturate) in zip(check_on_each.run(proto, {"x": x}), cases, strict=True):
        top = float(ml_dtypes.finfo(dtype_of(name)).max) if saturate else np.inf
        assert_same(got, np.clip(x, -top, top).astype(dtype_of(name)))


def test_doubles_are_rounded_once(check):
    x = {"x": np.array([1.0625, 1.0625 + 1e-12, 1.1875 - 1e-12, np.nan])}
    assert_same(
        check.run(model(there_and_back("FLOAT8E4M3FN"), x), x)[0], np.array([1, 1.125, 1.125, np.nan])
    )


@pytest.mark.parametrize("saturate", [0, 1])
@pytest.mark.parametrize(
    ("mode", "rounded"),
    [("up", [1, 2, 2, 2, 2, 1]), ("down", [1, 1, 1, 1, 1, 0.5]), ("nearest", [1, 1, 1, 2, 2, 1])],
)
def test_powers_of_two(check, mode, rounded, saturate):
    least, most = 2.0**-127, 2.0**127
    inside = np.array([1, 1 + 2**-22, 1.49, 1.5, 1.99, 0.75])
    x = {"x": np.float32([*inside, *inside[:5] * least, most, 0, least / 4, most * 1.2, np.inf, np.nan])}
    outside = [least, least, most, most] if saturate else [np.nan] * 4
    proto = model(there_and_back("FLOAT8E8M0", round_mode=mode, saturate=saturate), x, opset=24)
    want = np.array([*rounded, *np.array(rounded[:5]) * least, most, *outside, np.nan])
    assert_same(check.run(proto, x)[0], want)


@pytest.mark.parametrize("name", ["INT4", "UINT4", "INT2", "UINT2"])
def test_integers_round_to_even_and_wrap(check, name):
    x = {"x": np.arange(-20, 20, 0.25, dtype=np.float32), "n": np.arange(-300, 300) + 2**40}
    nodes = there_and_back(name) + there_and_back(name, "n", "z")
    limits = ml_dtypes.iinfo(dtype_of(name))
    for got, given in zip(check.run(model(nodes, x, outputs="y z", opset=25), x), x.values(), strict=True):
        whole = np.rint(given).astype(np.int64)
        np.testing.assert_array_equal(got, (whole - limits.min) % 2**limits.bits + limits.min)


def test_a_type_lasts_through_movement_and_ends_at_dequantisation(check):
    x = {"x": floats(6)}
    nodes = [
        node("QuantizeLinear", "x scale", "q", output_dtype=TensorProto.FLOAT8E4M3FN),
        node("Identity", "q", "moved"),
        node("CastLike", "x moved", "narrow"),
        node("Cast", "narrow", "y", to=TensorProto.FLOAT),
        node("DequantizeLinear", "moved scale", "real"),
        node("CastLike", "x real", "z"),
    ]
    y, z = check.run(model(nodes, x, {"scale": np.float32(0.3)}, "y z"), x)
    assert_same(y, x["x"].astype(E4M3))
    assert_same(z, x["x"])


def test_bytes_as_small_floats(check):
    x = {"x": np.arange(256, dtype=np.uint8).view(np.int8)}
    nodes = [node("BitCast", "x", "w", to=TensorProto.FLOAT8E5M2), node("Cast", "w", to=TensorProto.FLOAT)]
    assert_same(check.run(model(nodes, x, opset=26), x)[0], every_value("FLOAT8E5M2"))


@pytest.mark.parametrize("name", FLOAT8)
def test_quantised_activations(check, name):
    nodes = [node("QuantizeLinear", "x s z", "q"), node("DequantizeLinear", "q s z")]
    constants = {"s": np.float32([0.003, 0.1, 7]), "z": np.zeros(3, dtype_of(name))}
    check.agrees(nodes, {"x": floats(2, 3, 50) * 3}, constants, tolerance=0)


def weights(kind, rows, depth):
    """The nodes that give w [rows, depth], their constants, and its value."""
    codes = (floats(rows, depth) * 2).astype(E2M1 if "4" in kind else E4M3)
    if kind in ("tensor", "rows", "depth"):
        scale = np.abs(floats(*{"tensor": (), "rows": (rows,), "depth": (depth,)}[kind]))
        value = codes.astype(np.float32) * (scale[:, None] if kind == "rows" else scale)
        return {"axis": int(kind == "depth")}, {"q": codes, "s": scale}, value
    block = 16 if kind == "nvfp4" else 32
    scale = np.exp(floats(rows, -(-depth // block))).astype(
        E4M3 if kind == "nvfp4" else ml_dtypes.float8_e8m0fnu
    )
    value = codes.astype(np.float32) * scale.astype(np.float32).repeat(block, 1)[:, :depth]
    return (
        {"axis": 1, "block_size": block, "output_dtype": TensorProto.FLOAT},
        {"q": codes, "s": scale},
        value,
    )


def product_with(kind, reader, rows, depth):
    attributes, constants, value = weights(kind, rows, depth)
    if reader == "MatMul":
        constants = {name: np.array(array.T, order="C") for name, array in constants.items()}
        attributes["axis"] = 1 - attributes["axis"]
    nodes = [node("DequantizeLinear", "q s", "w", **attributes)]
    if kind == "nvfp4":
        nodes = [node("DequantizeLinear", "s g", "t"), node("DequantizeLinear", "q t", "w", **attributes)]
        constants, value = constants | {"g": np.float32(0.25)}, value / 4
    x = {"x": int64s(3, 0, -1) if reader == "Gather" else floats(3, depth)}
    nodes += {
        "MatMul": [node("MatMul", "x w")],
        "Gemm": [node("Gemm", "x w", transB=1)],
        "Transpose": [node("Transpose", "w", "v"), node("MatMul", "x v")],
        "Gather": [node("Gather", "w x")],
    }[reader]
    return (
        model(nodes, x, constants, opset=24),
        x,
        [value[x["x"]] if reader == "Gather" else x["x"] @ value.T],
    )


@pytest.mark.parametrize("reader", ["MatMul", "Gemm", "Transpose", "Gather"])
@pytest.mark.parametrize("kind", ["tensor", "rows", "mxfp8", "mxfp4", "nvfp4"])
def test_large_weights_stay_narrow(check, kind, reader):
    check.gives(*product_with(kind, reader, 101, 171))
    assert check.steps() == ["GatherBlockQuantized" if reader == "Gather" else "MatMulNBits"]


@pytest.mark.parametrize(
    ("kind", "rows", "depth"),
    [("rows", 128, 256), ("nvfp4", 512, 256), ("depth", 128, 128), ("mxfp4", 5, 40)],
)
def test_weights_on_each_back_end(check_on_each, kind, rows, depth):
    check_on_each.gives(*product_with(kind, "MatMul", rows, depth))


def test_weights_that_are_also_listed_as_inputs(check):
    proto, x, wanted = product_with("rows", "Gemm", 5, 8)
    proto.graph.input.append(helper.make_tensor_value_info("q", TensorProto.FLOAT8E4M3FN, [5, 8]))
    check.gives(proto, x, wanted)


GGUF = {
    "iq4_nl": (32, 18), "iq4_xs": (256, 136), "mxfp4": (32, 17), "nvfp4": (64, 36), "q1_0": (128, 18),
    "q2_0": (64, 18), "q2_k": (256, 84), "q3_k": (256, 110), "q4_0": (32, 18), "q4_1": (32, 20),
    "q4_k": (256, 144), "q5_0": (32, 22), "q5_1": (32, 24), "q5_k": (256, 176), "q6_k": (256, 210),
    "q8_0": (32, 34), "q8_1": (32, 36), "q8_k": (256, 292), "tq2_0": (256, 66),
}  # fmt: skip


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", GGUF)
def test_gguf_blocks(check, name):
    elements, size = GGUF[name]
    x = {"x": integers(np.uint8, 24 * size)}
    if "fp4" in name:
        x["x"][: 4 * size : size] = [0, 1, 127, 255]
    operator = node("DequantizePacked", "x", format=f"gguf:{name}", shape=[12, 2 * elements])
    (want,) = evaluated(model(operator, x, opset=29), x)
    for inputs, constants in (x, {}), ({}, x):
        np.testing.assert_allclose(
            check.run(model(operator, inputs, constants, opset=29), inputs)[0], want, 1e-5
        )


def test_gguf_refusals(check):
    x = {"x": integers(np.uint8, 66)}
    for name, cause in ("iq2_xxs", "format 'gguf:iq2_xxs'"), ("q4_k", "66 elements"):
        operator = node("DequantizePacked", "x", format=f"gguf:{name}", shape=[256])
        assert cause in check.refusal(model(operator, x, opset=29), x)


@pytest.mark.parametrize("words", [TensorProto.UINT8, TensorProto.UINT32])
@pytest.mark.parametrize(
    "how",
    [
        *({"bits": bits} for bits in (1, 4, 7, 8)),
        *({"radix": r, "group_size": g} for r, g in ((3, 5), (3, 39), (256, 4))),
    ],
    ids=str,
)
def test_pack_and_unpack(check, how, words):
    x = {
        "x": (integers(np.uint8, 45, 3).astype(int) % (how.get("radix") or 2 ** how["bits"])).astype(np.uint8)
    }
    nodes = [node("Pack", "x", "p", axis=0, output_type=words, **how), node("Unpack", "p n", axis=0, **how)]
    for sizes in "fixed", "named":
        proto = model(nodes, x, {"n": np.int64(45)}, "p y", opset=29, sizes=sizes)
        check.gives(proto, x, [evaluated(proto, x)[0], x["x"]])
