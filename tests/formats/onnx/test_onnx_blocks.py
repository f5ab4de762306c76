"""Weights that are quantised in blocks or have 16 bits, which keep their width and are held once."""

import numpy as np
import pytest
from onnx import TensorProto, helper
from onnx_models import floats, graph, int64s, integers, model, node

DEPTH, COLUMNS = 160, 130


def packed(name, kind, numbers):
    """As exporters write narrow integers: raw bytes, lowest bits first."""
    bits = {TensorProto.INT4: 4, TensorProto.UINT4: 4}.get(kind, 8)
    flat = numbers.flatten().astype(np.uint8)
    if bits == 4:
        flat = np.append(flat, np.zeros(flat.size % 2, np.uint8))
        flat = flat[::2] & 15 | flat[1::2] << 4
    return helper.make_tensor(name, kind, numbers.shape, flat.tobytes(), raw=True)


def weight_bytes(check):
    return check.inlay.inspect(check.path, None, check.options)["memory"]["weight_bytes"]


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("depth", [64, 40])
@pytest.mark.parametrize("zero", ["-", "z"])
def test_matmul_n_bits(check, bits, depth, zero):
    blocks = -(-depth // 16)
    weights = {
        "w": integers(np.uint8, 5, blocks, 2 * bits),
        "s": 0.1 * floats(5, blocks),
        "z": integers(np.uint8, 5, -(-blocks * bits // 8)),
        "b": floats(5),
    }
    operator = node("ms:MatMulNBits", f"x w s {zero} - b", K=depth, N=5, bits=bits, block_size=16)
    check.agrees(operator, {"x": floats(2, 3, depth)}, weights)


@pytest.mark.parametrize("table", ["int4", "bytes"])
@pytest.mark.parametrize("zero", ["", "z"])
def test_gather_block_quantized(check, table, zero):
    def narrow(name, *shape):
        return helper.make_tensor(name, TensorProto.INT4, shape, integers(np.int8, *shape).flatten() // 16)

    weights = {"w": narrow("w", 6, 32), "z": narrow("z", 6, 2)}
    if table == "bytes":
        weights = {"w": integers(np.uint8, 6, 16), "z": integers(np.uint8, 6, 1)}
    operator = node("ms:GatherBlockQuantized", f"w i s {zero}", block_size=16)
    check.agrees(operator, {"i": int64s([5, 0], [2, 2])}, weights | {"s": floats(6, 2)})


def n_bits(depth, bits=4, block=32):
    blocks = -(-depth // block)
    return {
        "w": integers(np.uint8, COLUMNS, blocks, block * bits // 8),
        "s": 0.1 * floats(COLUMNS, blocks),
        "z": integers(np.uint8, COLUMNS, -(-blocks * bits // 8)),
    }


def test_float_zero_points(check):
    weights = n_bits(DEPTH) | {"z": 8 + floats(COLUMNS * 5)}
    operator = node("ms:MatMulNBits", "x w s z", K=DEPTH, N=COLUMNS, block_size=32)
    check.agrees(operator, {"x": floats(3, DEPTH)}, weights, tolerance=1e-4)


GROUPS = {
    "in order": np.arange(72) // 32,
    "shuffled": np.random.default_rng(0).permutation(72) // 32,
    "uneven": np.random.default_rng(1).choice(3, 72, p=[0.7, 0.1, 0.2]),
    "unused": np.arange(72) % 2 * 2,
}


@pytest.mark.parametrize("groups", GROUPS)
@pytest.mark.parametrize("zero", ["-", "z"])
def test_each_row_names_its_group(check, groups, zero):
    weights, x = n_bits(72) | {"g": GROUPS[groups].astype(np.int32)}, floats(2, 3, 72)

    def nibbles(name):
        return np.stack([weights[name] & 15, weights[name] >> 4], -1).reshape(COLUMNS, -1).astype(np.float32)

    zeros = nibbles("z")[:, weights["g"]] if zero == "z" else 8
    matrix = (nibbles("w")[:, :72] - zeros) * weights["s"][:, weights["g"]]
    operator = node("ms:MatMulNBits", f"x w s {zero} g", K=72, N=COLUMNS, block_size=32)
    check.gives(model(operator, {"x": x}, weights, sizes="named"), {"x": x}, [x @ matrix.T])
    assert "MatMulNBits" in check.steps()


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"g": np.full(64, 2, np.int32)}, "names the group 2"),
        ({"g": np.zeros(63, np.int32)}, "an integer for each of 64"),
        ({"w": integers(np.uint8, COLUMNS, 2, 15)}, "packed weights"),
        ({"s": floats(COLUMNS)}, "130"),
    ],
)
def test_parts_that_do_not_fit_are_refused(check, change, words):
    weights = n_bits(64) | {"g": np.arange(64, dtype=np.int32) % 2} | change
    operator = node("ms:MatMulNBits", "x w s z g", K=64, N=COLUMNS, block_size=32)
    assert words in check.refusal(model(operator, {"x": floats(1, 64)}, weights), {"x": floats(1, 64)})


@pytest.mark.parametrize("kind", [0, 1])
@pytest.mark.parametrize("depth", [128, 96, 37])
def test_bitsandbytes(check, kind, depth):
    weights = {"w": integers(np.uint8, -(-9 * depth // 2)), "m": floats(-(-9 * depth // 64))}
    form = {"K": depth, "N": 9, "block_size": 64, "quant_type": kind}
    operator, identity = node("ms:MatMulBnb4", "x w m", **form), {"x": np.eye(depth, dtype=np.float32)}
    check.agrees(operator, {"x": floats(2, depth)}, weights)
    # ONNX Runtime's CPU kernel transposes the weights whatever transB says.
    matrix, x = check.peer(model(operator, identity, weights), identity)[0].T, floats(2, 9)
    check.gives(
        model(node("ms:MatMulBnb4", "x w m", transB=0, **form), {"x": x}, weights), {"x": x}, [x @ matrix]
    )


@pytest.mark.parametrize("kind", [TensorProto.INT4, TensorProto.UINT4, TensorProto.INT8])
@pytest.mark.parametrize("zero", ["", "z"])
@pytest.mark.parametrize(
    ("axis", "depth", "columns"), [(0, 160, 130), (0, 151, 131), (1, 160, 130), (1, 151, 131)]
)
def test_dequantised_blocks_stay_packed(check, kind, zero, axis, depth, columns):
    def numbers(length):
        values = integers(np.uint8 if kind == TensorProto.UINT4 else np.int8, columns, length)
        return values if kind == TensorProto.INT8 else values // 16

    def oriented(values):
        return values if axis == 1 else values.T

    codes, zeros, scales, x = numbers(depth), numbers(5), 0.1 * floats(columns, 5), floats(5, depth)
    blocks = np.arange(depth) // 32
    matrix = (codes.astype(np.float32) - (zeros[:, blocks] if zero else 0)) * scales[:, blocks]
    weights = {
        "w": packed("w", kind, oriented(codes)),
        "z": packed("z", kind, oriented(zeros)),
        "s": oriented(scales),
    }
    nodes = [
        node("DequantizeLinear", f"w s {zero}", "d", axis=axis, block_size=32),
        node("Transpose" if axis == 1 else "Identity", "d", "t"),
        node("MatMul", "x t"),
    ]
    check.gives(model(nodes, {"x": x}, weights, sizes="named"), {"x": x}, [x @ matrix.T], tolerance=1e-4)
    assert check.steps() == ["MatMulNBits"]


@pytest.mark.parametrize("axis", [0, 1])
def test_blocks_that_were_already_widened_are_packed_again(check, axis):
    codes, scales, x = integers(np.int8, 160, 160) // 16, 0.1 * floats(160, 5), floats(2, 160)
    weights = {
        "w": packed("w", TensorProto.INT4, codes if axis else codes.T),
        "s": scales if axis else scales.T,
    }
    nodes = [
        node("Identity", "w", "moved"),
        node("DequantizeLinear", "moved s", "d", axis=axis, block_size=32),
        node("Gemm", "x d", transB=axis),
    ]
    check.gives(
        model(nodes, {"x": x}, weights), {"x": x}, [x @ (codes * scales.repeat(32, 1)).T], tolerance=1e-4
    )
    assert weight_bytes(check) < codes.size


def test_recoded_weights_can_be_read_again(check):
    """The file is large enough to be given back page by page, which only a sole reader may do."""
    numbers = integers(np.int8, 4096, 4352) // 16
    weights = {
        "w": packed("w", TensorProto.INT4, numbers),
        "s": 0.1 * floats(32, 4352),
        "r": floats(4096, 34),
    }
    nodes = [
        node("DequantizeLinear", "w s", "d", axis=0, block_size=128),
        node("DequantizeLinear", "w r", "e", axis=1, block_size=128),
        node("MatMul", "x d", "y"),
        node("Gather", "e i", "z"),
    ]
    inputs = {"x": floats(1, 4096), "i": int64s(2000, 7)}
    check.agrees(nodes, inputs, weights, sizes=("fixed",), outputs="y z", tolerance=1e-4)


def tied_blocks():
    weights = {"w": integers(np.uint8, 1024, 8, 16), "s": 0.1 * floats(1024, 8), "rows": int64s(1024, 128)}
    return weights, [
        node("Reshape", "w rows", "table"),
        node("ms:GatherBlockQuantized", "table i s", "x", block_size=32),
        node("ms:MatMulNBits", "x w s", K=256, N=1024, block_size=32),
    ]


def tied_by_head(dtype):
    nodes = [node("Transpose", "w", "table"), node("Gather", "table i", "x"), node("MatMul", "x w")]
    return {"w": floats(256, 1024, dtype=dtype)}, nodes


def tied_by_table(dtype):
    nodes = [node("Transpose", "w", "head"), node("Gather", "w i", "x"), node("MatMul", "x head")]
    return {"w": floats(1024, 256, dtype=dtype)}, nodes


def merged():
    weights, _ = tied_by_table(np.float32)

    def branch(name, function):
        steps = [
            ("Transpose", "w", "h"),
            ("Gather", "w i", "x"),
            (function, "{0}x", "f"),
            ("MatMul", "{0}f {0}h", "y"),
        ]
        return graph(
            [node(op, read.format(name), name + made) for op, read, made in steps], outputs=name + "y"
        )

    return weights, [
        node("ReduceMax", "i", "top", keepdims=0),
        node("Cast", "top", "flag", to=TensorProto.BOOL),
        node("If", "flag", then_branch=branch("a", "Tanh"), else_branch=branch("b", "Sin")),
    ]


TIED = {
    "blocks": (tied_blocks(), 1e-4),
    "head": (tied_by_head(np.float32), 1e-5),
    "table": (tied_by_table(np.float32), 1e-5),
    "half head": (tied_by_head(np.float16), 1e-3),
    "half table": (tied_by_table(np.float16), 1e-3),
    "both branches": (merged(), 1e-5),
}


@pytest.mark.parametrize("kind", TIED)
@pytest.mark.parametrize("tokens", [1, 9])
def test_tied_weights_are_held_once(check, kind, tokens):
    (weights, nodes), tolerance = TIED[kind]
    ids = (np.arange(tokens) * 111 + 5).reshape(1, tokens)
    check.agrees(nodes, {"i": ids}, weights, sizes=("named",), tolerance=tolerance)
    assert weight_bytes(check) < 1.05 * sum(weight.nbytes for weight in weights.values())


def test_widened_weights_stay_narrow(check):
    weights = {"w": floats(DEPTH, COLUMNS, dtype=np.float16)}
    nodes = [node("Cast", "w", "wide", to=TensorProto.FLOAT), node("MatMul", "x wide")]
    check.agrees(nodes, {"x": floats(7, DEPTH)}, weights)
    assert weight_bytes(check) == weights["w"].nbytes
