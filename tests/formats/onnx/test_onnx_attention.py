"""Attention's masks, offsets and cap, on every back end."""

from pathlib import Path

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator
from onnx_models import floats, int64s, model, node

QKV = {"q": floats(2, 4, 5, 8), "k": floats(2, 2, 7, 8), "v": floats(2, 2, 7, 8, seed=1)}
# The second batch is padded on the left, so its first queries see nothing under a causal mask.
PADDED = (np.arange(7) >= int64s(0, 3).reshape(2, 1, 1, 1)).repeat(5, 2)


def follows_specification(check, operator, inputs):
    wanted = ReferenceEvaluator(model(operator, inputs, opset=25)).run(None, inputs)
    assert not np.isnan(wanted[0]).any()
    check.gives(model(operator, inputs, opset=25, sizes="named"), inputs, wanted)
    return wanted


@pytest.mark.parametrize("softcap", [0.0, 1.5])
@pytest.mark.parametrize("mask", [PADDED, np.where(PADDED, floats(2, 1, 5, 7), np.float32(-np.inf))])
def test_a_query_that_sees_no_key_gives_zeros(check_on_each, mask, softcap):
    operator = node("Attention", "q k v mask", is_causal=1, softcap=softcap)
    (y,) = follows_specification(check_on_each, operator, QKV | {"mask": mask})
    assert not y[1, :, :3].any()


def test_a_file_that_the_first_release_compiled_gives_zeros_too(inlay):
    inputs = QKV | {"mask": PADDED}
    proto = model(node("Attention", "q k v mask", is_causal=1), inputs, opset=23)
    (y,) = inlay.run(Path(__file__).parent / "files" / "masked_attention.inlay", inputs)
    np.testing.assert_allclose(y, ReferenceEvaluator(proto).run(None, inputs)[0], atol=1e-5)
    assert not y[1, :, :3].any()


@pytest.mark.parametrize("stage", [1, 2, 3])
def test_scores_are_capped_and_then_masked(check_on_each, stage):
    operator = node(
        "Attention",
        "q k v mask",
        "y keys values scores",
        is_causal=1,
        softcap=0.5,
        qk_matmul_output_mode=stage,
    )
    follows_specification(check_on_each, operator, QKV | {"mask": PADDED})


@pytest.mark.parametrize(
    "window", [{"is_causal": 1}, {"is_causal": 1, "left_window_size": 1}, {"right_window_size": 1}]
)
def test_queries_are_the_last_of_their_batch_s_keys(check_on_each, window):
    operator = node("Attention", "q k v - - - lengths", **window)
    follows_specification(check_on_each, operator, QKV | {"lengths": int64s(7, 3)})


def test_multi_head_attention_with_a_bias_that_hides_a_row(check_on_each):
    inputs = {"q": floats(1, 3, 8), "k": floats(1, 4, 8), "v": floats(1, 4, 8, seed=1)}
    inputs["bias"] = np.zeros((1, 2, 3, 4), np.float32)
    proto = model(node("ms:MultiHeadAttention", "q k v - - bias", num_heads=2), inputs)
    (want,) = check_on_each.peer(proto, inputs)
    inputs["bias"][:, :, 1], want[:, 1] = -np.inf, 0
    check_on_each.gives(proto, inputs, [want])


@pytest.mark.parametrize("guarded", [False, True])
@pytest.mark.parametrize("bad_value", [False, True])
def test_spelled_out_attention_keeps_its_own_nans(check_on_each, guarded, bad_value):
    inputs = {"q": floats(1, 2, 5, 8), "k": floats(1, 2, 8, 7), "v": floats(1, 2, 7, 8), "mask": floats(5, 7)}
    inputs["mask"][1], inputs["mask"][2, 3], inputs["q"][0, 1, 4, 0] = -np.inf, np.inf, np.nan
    if bad_value:
        inputs["v"][0, 1, 2, 5] = np.nan
    nodes = [node("MatMul", "q k", "s"), node("Add", "s mask", "m"), node("Softmax", "m", "w")]
    if guarded:
        nodes += [node("IsNaN", "w", "bad"), node("Where", "bad zero w", "kept")]
    nodes.append(node("MatMul", "kept v" if guarded else "w v"))
    with np.errstate(invalid="ignore"):
        scores = inputs["q"] @ inputs["k"] + inputs["mask"]
        weights = np.exp(scores - scores.max(-1, keepdims=True))
        weights /= weights.sum(-1, keepdims=True)
    want = (np.nan_to_num(weights) if guarded else weights) @ inputs["v"]
    check_on_each.gives(model(nodes, inputs, {"zero": np.float32(0)}), inputs, [want])
    assert "Attention" in check_on_each.steps()


def reaches(check, *operators):
    found = {operator for step in check.steps() for operator in step.split("+")}
    assert found - {"Transpose", "Reshape", "Sub", "Add", "Cast"} == set(operators)


@pytest.mark.parametrize(
    "limits", [{"is_causal": 1}, {"left_window_size": 2}, {"right_window_size": 0, "left_window_size": 0}]
)
def test_a_past_with_limits_needs_no_mask(check_on_each, limits):
    inputs = {"q": floats(2, 4, 3, 8), "k": floats(2, 2, 3, 8), "v": floats(2, 2, 3, 8, seed=1)}
    inputs |= {"past_k": QKV["k"], "past_v": QKV["v"]}
    operator = node("Attention", "q k v - past_k past_v", "y keys values", softcap=2.0, **limits)
    wanted = follows_specification(check_on_each, operator, inputs)
    check_on_each.gives(model(operator, inputs, opset=25), inputs, wanted)
    reaches(check_on_each, "Concat", "GroupQueryAttention")


def test_a_scattered_cache_is_appended_to_and_its_rest_is_not_read(check_on_each):
    inputs = {"q": floats(2, 4, 2, 8), "new": floats(2, 2, 2, 8), "k": QKV["k"], "v": QKV["v"].copy()}
    inputs |= {"starts": int64s(4, 1), "lengths": int64s(6, 3)}
    nodes = [node("TensorScatter", f"{cache} new starts", f"{cache}s") for cache in "kv"]
    nodes.append(node("Attention", "q ks vs - - - lengths", is_causal=1))
    proto = model(nodes, inputs, opset=24)
    wanted = check_on_each.peer(proto, inputs)
    inputs["v"][1, :, 3:] = np.nan
    check_on_each.gives(proto, inputs, wanted)
    reaches(check_on_each, "CacheAppend", "GroupQueryAttention")


def test_an_encoder_keeps_plain_attention(check):
    inputs = {"q": floats(2, 5, 16), "k": floats(2, 7, 16), "v": floats(2, 7, 16, seed=1)}
    check.agrees(node("Attention", "q k v", q_num_heads=2, kv_num_heads=2), inputs, opset=23, sizes=["fixed"])
    reaches(check, "Attention")


@pytest.mark.parametrize("interleaved", [0, 1])
def test_rotary_embedding_is_one_node(check_on_each, interleaved):
    inputs = {"x": floats(2, 3, 4, 12), "cos": floats(2, 4, 4), "sin": floats(2, 4, 4, seed=1)}
    operator = node("RotaryEmbedding", "x cos sin", interleaved=interleaved, rotary_embedding_dim=8)
    check_on_each.agrees(operator, inputs, opset=23, sizes=["named", "fixed"])
    reaches(check_on_each, "RotaryEmbedding")


@pytest.mark.parametrize(("beams", "tokens"), [(1, 2), (2, 1)])
def test_multi_head_attention_in_a_shared_buffer(check_on_each, beams, tokens):
    inputs = {name: floats(4, tokens, 16, seed=seed) for seed, name in enumerate("qkv")}
    inputs |= {"past_k": floats(4, 2, 6, 8), "past_v": floats(4, 2, 6, 8, seed=1), "length": np.int32([3])}
    inputs["beams"] = np.random.default_rng(0).integers(0, beams, (4 // beams, beams, 6), np.int32)
    inputs["mask"] = np.int32(np.arange(3 + tokens) >= int64s(0, 1, 2, 0)[:, None])
    names = "q k v - mask - past_k past_v length beams"
    operator = node("ms:MultiHeadAttention", names, "y keys values", num_heads=2, unidirectional=1)
    check_on_each.agrees(operator, inputs, sizes=["named", "fixed"])
    assert {"CacheAppend", "GroupQueryAttention"} <= set(check_on_each.steps())
