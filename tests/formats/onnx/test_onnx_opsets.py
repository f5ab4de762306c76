"""What the node tests leave out: older opsets, constant parameters, and shapes that the file does not fix."""

import numpy as np
import pytest
from onnx_models import floats, int64s, model, node

X = floats(2, 4, 5, 6)
EVERY_WAY = ("fixed", "named", "nothing")


def scales(*values):
    return np.array(values, np.float32)


@pytest.mark.parametrize("op", ["Softmax", "LogSoftmax", "Hardmax"])
@pytest.mark.parametrize("opset", [11, 13])
@pytest.mark.parametrize("axis", [{}, {"axis": 0}, {"axis": -2}, {"axis": 3}])
def test_softmax_axes(check, op, opset, axis):
    check.agrees(node(op, "x", **axis), {"x": X}, opset=opset, sizes=("fixed", "nothing"))


OLDER_FORMS = {
    "clip": (7, node("Clip", "x", min=-0.5, max=0.25), {}),
    "clip_one_bound": (10, node("Clip", "x", max=0.25), {}),
    "clip_crossed": (13, node("Clip", "x a b"), {"a": np.float32(1), "b": np.float32(-1)}),
    "slice": (9, node("Slice", "x", starts=[1, -3], ends=[2**62, -1], axes=[1, 3]), {}),
    "pad": (10, node("Pad", "x", pads=[0, 0, 1, 2, 0, 1, -1, 0], value=1.5), {}),
    "pad_axes": (18, node("Pad", "x p - a", mode="reflect"), {"p": int64s(1, 2, 3, 0), "a": int64s(-1, 1)}),
    "split": (11, node("Split", "x", "a b", axis=-1, split=[2, 4]), {}),
    "split_equally": (7, node("Split", "x", "a b c", axis=3), {}),
    "split_unevenly": (18, node("Split", "x", "a b", axis=2, num_outputs=2), {}),
    "unsqueeze": (11, node("Unsqueeze", "x", axes=[-1, 0]), {}),
    "reduce_sum": (11, node("ReduceSum", "x", axes=[0, -1], keepdims=0), {}),
    "reduce_l2": (17, node("ReduceL2", "x", axes=[1]), {}),
    "log_sum_exp": (13, node("ReduceLogSumExp", "x", axes=[1, 2], keepdims=0), {}),
    "top_k": (9, node("TopK", "x", "a b", k=2, axis=1), {}),
    "flatten_nothing": (9, node("Flatten", "x", axis=0), {}),
    "flatten_all": (9, node("Flatten", "x", axis=4), {}),
    "dropout": (7, node("Dropout", "x", ratio=0.3), {}),
    "upsample": (7, node("Upsample", "x", scales=[1.0, 1.0, 2.0, 1.5]), {}),
    "upsample_linear": (9, node("Upsample", "x s", mode="linear"), {"s": scales(1, 1, 2, 1.5)}),
    "resize_both_ways": (10, node("Resize", "x s"), {"s": scales(1, 1, 0.6, 1.7)}),
    "resize_linear": (10, node("Resize", "x s", mode="linear"), {"s": scales(1, 1, 0.6, 1.7)}),
    "resize_empty_scales": (11, node("Resize", "x e e n"), {"e": scales(), "n": int64s(2, 4, 7, 3)}),
    "tile": (13, node("Tile", "x n"), {"n": int64s(1, 2, 1, 3)}),
    "depth_to_space": (7, node("DepthToSpace", "x", blocksize=2), {}),
    "global_average": (7, node("GlobalAveragePool", "x"), {}),
    "global_lp": (7, node("GlobalLpPool", "x", p=3), {}),
    "lrn": (7, node("LRN", "x", size=3, alpha=0.5), {}),
    "trilu": (14, node("Trilu", "x k", upper=0), {"k": np.int64(-1)}),
    "prelu": (7, node("PRelu", "x s"), {"s": floats(4, 1, 1)}),
    "instance_norm": (7, node("InstanceNormalization", "x s b"), {"s": floats(4), "b": floats(4, seed=1)}),
    "layer_norm": (
        17,
        node("LayerNormalization", "x s b", "y m d", axis=-2),
        {"s": floats(5, 6), "b": floats(5, 6, seed=1)},
    ),
    "layer_norm_broadcast": (
        17,
        node("LayerNormalization", "x s b", axis=2),
        {"s": floats(6), "b": floats(5, 1)},
    ),
    "batch_norm": (
        9,
        node("BatchNormalization", "x s b m v", epsilon=0.1),
        {"s": floats(4), "b": floats(4, seed=1), "m": floats(4, seed=2), "v": floats(4, seed=3) ** 2},
    ),
    "batch_norm_per_cell": (
        7,
        node("BatchNormalization", "x s b b v", spatial=0),
        {"s": floats(4, 5, 6), "b": floats(4, 5, 6, seed=1), "v": floats(4, 5, 6, seed=2) ** 2},
    ),
    "roi_align": (
        10,
        node("RoiAlign", "x r i", output_height=2, output_width=3, spatial_scale=0.5),
        {"r": scales([0, 1, 9, 7], [-4, 3, 15, 3.5]), "i": int64s(1, 0)},
    ),
    "max_roi_pool": (
        7,
        node("MaxRoiPool", "x r", pooled_shape=[2, 2], spatial_scale=0.5),
        {"r": scales([1, 0, 1, 9, 7], [0, -4, 3, 15, 4])},
    ),
}


@pytest.mark.parametrize("name", OLDER_FORMS)
def test_older_forms(check, name):
    opset, operator, constants = OLDER_FORMS[name]
    check.agrees(operator, {"x": X}, constants, opset=opset, sizes=EVERY_WAY)


@pytest.mark.parametrize("opset", [18, 21])
def test_group_normalization_scales_groups_then_channels(check, opset):
    count = 2 if opset == 18 else 4
    scale, bias = floats(count), floats(count, seed=1)
    groups = X.reshape(2, 2, -1)
    normal = (groups - groups.mean(2, keepdims=True)) / np.sqrt(groups.var(2, keepdims=True) + 1e-5)
    want = (normal.reshape(2, count, -1) * scale[:, None] + bias[:, None]).reshape(X.shape)
    operator = node("GroupNormalization", "x s b", num_groups=2)
    check.gives(model(operator, {"x": X}, {"s": scale, "b": bias}, opset=opset), {"x": X}, [want])


@pytest.mark.parametrize("axes", [int64s(), int64s(1)])
def test_a_list_of_axes_that_may_turn_out_empty(check, axes):
    check.agrees(node("ReduceSum", "x a"), {"x": X, "a": axes})


@pytest.mark.parametrize("c_shape", [(), (1,), (5,), (1, 5), (3, 1), (3, 5)])
@pytest.mark.parametrize("form", [{}, {"transA": 1, "transB": 1, "beta": 0.5}, {"alpha": -2.0}])
def test_gemm_broadcasts_c(check, c_shape, form):
    a, b = (floats(4, 3), floats(5, 4)) if "transA" in form else (floats(3, 4), floats(4, 5))
    check.agrees(node("Gemm", "a b c", **form), {"a": a}, {"b": b, "c": floats(*c_shape)})


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhid,bhjd->bhij", [(2, 3, 4, 5), (2, 3, 6, 5)]),
        ("bqc,bchw->bqhw", [(2, 3, 4), (2, 4, 5, 6)]),
        ("...ij,...jk", [(2, 1, 3, 4), (1, 5, 4, 2)]),
        ("ij,jk,kl->li", [(2, 3), (3, 4), (4, 5)]),
        ("i,j->ji", [(3,), (4,)]),
        ("iji->j", [(3, 2, 3)]),
        ("ab, ab -> ", [(3, 4), (3, 4)]),
        ("ba", [(3, 4)]),
    ],
)
@pytest.mark.parametrize("sizes", ["fixed", "named"])
def test_einsum(check, equation, shapes, sizes):
    inputs = {f"x{index}": floats(*shape, seed=index) for index, shape in enumerate(shapes)}
    proto = model(node("Einsum", " ".join(inputs), equation=equation), inputs, sizes=sizes)
    check.gives(proto, inputs, [np.asarray(np.einsum(equation, *inputs.values()))])


def test_einsum_stretches_a_summed_axis(check):
    inputs = {"a": floats(3, 1), "b": floats(4, 2)}
    want = np.einsum("ij,jk->ik", *inputs.values())
    check.gives(model(node("Einsum", "a b", equation="ij,jk->ik"), inputs), inputs, [want])


@pytest.mark.parametrize(("op", "gates"), [("RNN", 1), ("GRU", 3), ("LSTM", 4)])
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
def test_recurrent_directions_lengths_and_activations(check, op, gates, direction):
    ways = 2 if direction == "bidirectional" else 1
    functions = {1: ["LeakyRelu"], 3: ["HardSigmoid", "Tanh"], 4: ["HardSigmoid", "Tanh", "Tanh"]}[gates]
    parameters = {"activation_alpha": [0.3, 0.1][:ways]}
    if gates > 1:
        parameters["activation_beta"] = [0.4, 0.6][:ways]
    operator = node(
        op,
        "x w r b n h",
        "y last",
        hidden_size=3,
        direction=direction,
        activations=functions * ways,
        **parameters,
    )
    inputs = {"x": floats(5, 2, 4), "n": np.array([5, 3], np.int32), "h": floats(ways, 2, 3)}
    weights = {"w": floats(ways, gates * 3, 4), "r": floats(ways, gates * 3, 3), "b": floats(ways, gates * 6)}
    check.agrees(operator, inputs, weights, opset=14, sizes=EVERY_WAY)


@pytest.mark.parametrize("length", [1, 7, 12, 30, 64])
def test_fourier_transform_of_any_length(check, length):
    inputs = {"x": floats(2, length, 3, 2)}
    spectrum = np.fft.fft(inputs["x"] @ [1, 1j], axis=1)
    want = np.stack([spectrum.real, spectrum.imag], -1).astype(np.float32)
    check.gives(model(node("DFT", "x"), inputs, opset=17, sizes="named"), inputs, [want])


def test_the_ends_of_a_real_signals_spectrum_are_exactly_real(check):
    inputs = {"x": floats(8, 20, 1)}
    [spectrum] = check.run(model(node("DFT", "x", onesided=1), inputs), inputs)
    assert spectrum[:, [0, 10], 0].all() and not spectrum[:, [0, 10], 1].any()


def test_short_time_fourier_transform(check):
    constants = {"step": np.int64(5), "window": floats(12)}
    check.agrees(node("STFT", "x step window"), {"x": floats(2, 40, 1)}, constants, opset=17, tolerance=1e-4)


def test_sequences_of_known_length(check):
    nodes = [
        node("SplitToSequence", "x", "parts", axis=1, keepdims=0),
        node("SequenceAt", "parts last", "item"),
        node("SequenceErase", "parts one", "fewer"),
        node("SequenceInsert", "fewer item one", "more"),
        node("ConcatFromSequence", "more", axis=2, new_axis=1),
    ]
    check.agrees(nodes, {"x": X}, {"last": np.int64(-1), "one": np.int64(1)}, sizes=("fixed",))


def test_float16_model(check):
    weights = {"w": floats(3, 4, 3, 3), "s": floats(3), "b": floats(3, seed=1), "v": floats(3, seed=2) ** 2}
    nodes = [
        node("Conv", "x w b", "c", pads=[1, 1, 1, 1]),
        node("BatchNormalization", "c s b b v", "n"),
        node("HardSwish", "n", "a"),
        node("GlobalAveragePool", "a"),
    ]
    halves = {name: value.astype(np.float16) for name, value in weights.items()}
    check.agrees(nodes, {"x": X.astype(np.float16)}, halves, tolerance=2e-3)


@pytest.mark.parametrize("op", ["Flatten", "Softmax", "GlobalMaxPool", "Shape"])
def test_an_empty_batch(check, op):
    x = floats(0, 3, 4)
    want = {"Flatten": x.reshape(0, 12), "Softmax": x, "GlobalMaxPool": x[..., :1], "Shape": int64s(0, 3, 4)}[
        op
    ]
    check.gives(model(node(op, "x"), {"x": x}, opset=11, sizes="named"), {"x": x}, [want])
