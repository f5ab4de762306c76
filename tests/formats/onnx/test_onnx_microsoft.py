"""The float operators that ONNX Runtime's optimisers write."""

import numpy as np
import pytest
from onnx_models import floats, int64s, integers, node

X = floats(2, 5, 16)
PARAMETERS = {"g": floats(16), "b": floats(16, seed=1), "c": floats(16, seed=2)}


def int32s(*values):
    return np.array(values, np.int32)


@pytest.mark.parametrize(
    "operator",
    [
        node("ms:Gelu", "x"),
        node("ms:BiasGelu", "x b"),
        node("ms:FastGelu", "x"),
        node("ms:FastGelu", "x b"),
        node("ms:QuickGelu", "x"),
        node("ms:QuickGelu", "x", alpha=1.0),
        node("ms:SkipLayerNormalization", "x skip g"),
        node("ms:SkipLayerNormalization", "x skip g b c", "y - - sum", epsilon=0.1),
        node("ms:SkipSimplifiedLayerNormalization", "x skip g c", "y - - sum", epsilon=0.1),
        node("LayerNormalization", "x g b"),
        node("SimplifiedLayerNormalization", "x g", epsilon=0.1, stash_type=1),
    ],
    ids=lambda operator: operator.op_type,
)
def test_activations_and_norms(check, operator):
    check.agrees(operator, {"x": X, "skip": floats(2, 5, 16, seed=1)}, PARAMETERS, opset=12)


@pytest.mark.parametrize(
    "activation",
    [
        {"activation": "Relu"},
        {"activation": "Tanh"},
        {"activation": "LeakyRelu", "activation_params": [0.2]},
        {"activation": "Clip", "activation_params": [-1.0, 2.0]},
        {"activation": "HardSigmoid", "activation_params": [0.3, 0.4]},
    ],
    ids=str,
)
@pytest.mark.parametrize("residual", ["", "z"])
def test_fused_conv(check, activation, residual):
    operator = node("ms:FusedConv", f"x w b {residual}", pads=[1, 1, 1, 1], **activation)
    check.agrees(
        operator,
        {"x": floats(1, 2, 5, 5), "z": floats(1, 3, 5, 5)},
        {"w": floats(3, 2, 3, 3), "b": floats(3)},
    )


def test_fused_gemm(check):
    operator = node("ms:FusedGemm", "x w b", transB=1, activation="LeakyRelu", activation_alpha=0.3)
    check.agrees(operator, {"x": floats(3, 4)}, {"w": floats(5, 4), "b": floats(5)})


@pytest.mark.parametrize(
    "flags", ["", "transA", "transB", "transBatchA transB", "transA transBatchA transBatchB"]
)
def test_fused_matmul(check, flags):
    operator = node("ms:FusedMatMul", "a b", alpha=0.5, **dict.fromkeys(flags.split(), 1))
    check.agrees(operator, {"a": floats(3, 3, 3, 3), "b": floats(3, 3, 3, 3, seed=1)})


@pytest.mark.parametrize("positions", ["", "p"])
def test_embed_layer_normalization(check, positions):
    operator = node("ms:EmbedLayerNormalization", f"i t words places kinds g b m {positions}", "y n sum")
    inputs = {
        "i": int32s([1, 8, 3], [0, 2, 2]),
        "t": int32s([0, 0, 1], [0, 1, 1]),
        "m": int32s([1, 1, 1], [1, 1, 0]),
        "p": int32s([2, 3, 4], [0, 5, 1]),
    }
    check.agrees(
        operator,
        inputs,
        PARAMETERS | {"words": floats(9, 16), "places": floats(6, 16), "kinds": floats(2, 16)},
    )


def test_quantized_embed_layer_normalization(check):
    shapes = {"words": (9, 16), "places": (6, 16), "kinds": (2, 16), "g": (16,), "b": (16,)}
    tables = {
        name: integers(np.uint8, *shape, seed=len(name) + ord(name[0])) for name, shape in shapes.items()
    }
    scales = {f"s{index}": np.float32(0.01 * (index + 1)) for index in range(5)}
    zeros = {f"z{index}": np.uint8(100 + 9 * index) for index in range(5)}
    operator = node("ms:QEmbedLayerNormalization", " ".join(["i t", *tables, "-", *scales, *zeros]), "y n")
    inputs = {"i": int32s([1, 8, 3], [0, 2, 2]), "t": int32s([0, 0, 1], [0, 1, 1])}
    check.agrees(operator, inputs, tables | scales | zeros)


MASKS = {
    "none": {},
    "lengths": {"m": int32s(5, 3)},
    "ends_and_starts": {"m": int32s(5, 3, 2, 1)},
    "keys": {"m": int32s([1, 1, 0, 1, 1], [1, 0, 1, 0, 0])},
    "pairs": {"m": (floats(2, 5, 5) + 4 * np.eye(5) > 0).astype(np.int32)},
}
PROJECTION = {"w": 0.3 * floats(16, 48), "b": floats(48)}


@pytest.mark.parametrize("mask", MASKS)
def test_attention_masks(check, mask):
    operator = node("ms:Attention", f"x w b {'m' if MASKS[mask] else '-'} - bias", num_heads=2)
    check.agrees(operator, {"x": X, "bias": floats(2, 2, 5, 5)} | MASKS[mask], PROJECTION)


def test_attention_with_a_past(check):
    operator = node("ms:Attention", "x w b - past", "y present", num_heads=2, unidirectional=1, scale=0.2)
    check.agrees(operator, {"x": X, "past": floats(2, 2, 2, 3, 8)}, PROJECTION)


def test_attention_with_wider_values(check):
    check.agrees(
        node("ms:Attention", "x w b", num_heads=2, qkv_hidden_sizes=[12, 12, 24]), {"x": X}, PROJECTION
    )


def test_quantized_attention(check):
    constants = {"w": integers(np.uint8, 16, 48), "b": floats(48), "s": np.float32(0.01), "z": np.uint8(125)}
    inputs = {"x": integers(np.uint8, 2, 5, 16)} | MASKS["keys"]
    check.agrees(node("ms:QAttention", "x w b s s m z z", num_heads=2), inputs, constants)


@pytest.mark.parametrize(
    "operator",
    [
        node("ms:MultiHeadAttention", "q k v b m", num_heads=2),
        node("ms:MultiHeadAttention", "q k v - - - pk pv", "y nk nv", num_heads=2, unidirectional=1),
        node("ms:MultiHeadAttention", "q pk pv", num_heads=2),
    ],
)
def test_multi_head_attention(check, operator):
    inputs = {name: floats(2, 5, 16, seed=seed) for seed, name in enumerate("qkv")}
    inputs |= {"pk": floats(2, 2, 3, 8), "pv": floats(2, 2, 3, 8, seed=1)} | MASKS["keys"]
    check.agrees(operator, inputs, {"b": floats(48)})


ANGLES = {"cos": np.cos(floats(12, 8)), "sin": np.sin(floats(12, 8))}


@pytest.mark.parametrize("shape", [(2, 3, 32), (2, 2, 3, 16)])
@pytest.mark.parametrize("positions", [int64s(4), int64s([0, 5, 2], [7, 1, 1])], ids=["offset", "listed"])
@pytest.mark.parametrize("interleaved", [0, 1])
def test_rotary_embedding(check, shape, positions, interleaved):
    operator = node("ms:RotaryEmbedding", "x p cos sin", interleaved=interleaved)
    check.agrees(operator, {"x": floats(*shape), "p": positions}, ANGLES)
