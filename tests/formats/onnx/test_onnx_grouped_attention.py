"""ONNX Runtime's GroupQueryAttention, and the rotary embeddings that go with it."""

import numpy as np
import pytest
from onnx import numpy_helper
from onnx_models import floats, graph, int64s, model, node, port

from tools.samples import relative_error

ORDER = "q k v pk pv last total cos sin positions bias sink k_scale v_scale q_norm k_norm valid"
ANGLES = {"cos": np.cos(floats(40, 8)), "sin": np.sin(floats(40, 8))}


def attention(names, outputs="y nk nv", **form):
    listed = " ".join(name if name in names else "-" for name in ORDER.split()).rstrip(" -")
    return node("ms:GroupQueryAttention", listed, outputs, num_heads=4, kv_num_heads=2, **form)


def step(past, held, steps, lengths=None):
    """Inputs for `steps` new tokens, after a cache of `past` rows that holds `held`."""
    lengths = np.array(lengths or [held + steps], np.int32)
    batch, used = len(lengths), (np.arange(past) < held)[:, None]
    return {
        "q": floats(batch, steps, 64),
        "k": floats(batch, steps, 32),
        "v": floats(batch, steps, 32, seed=1),
        "pk": floats(batch, 2, past, 16) * used,
        "pv": floats(batch, 2, past, 16, seed=1) * used,
        "last": lengths - 1,
        "total": np.array(held + steps, np.int32),
    }


def both(check, operator, inputs, constants, sizes="fixed"):
    """Our outputs and ONNX Runtime's, for a test that must leave out what is unspecified."""
    proto = model(operator, inputs, constants, sizes=sizes)
    return check.run(proto, inputs), check.peer(proto, inputs)


FORMS = {
    "plain": ({}, {}),
    "capped": ({"do_rotary": 1, "softcap": 2.0}, ANGLES),
    "window": ({"do_rotary": 1, "rotary_interleaved": 1, "local_window_size": 2}, ANGLES),
    "sinks": ({"scale": 0.4}, {"sink": floats(4)}),
    "smooth": ({"smooth_softmax": 1}, {}),
    "bidirectional": ({"causal": 0}, {}),
}


@pytest.mark.parametrize(("past", "held", "steps"), [(0, 0, 4), (5, 5, 1), (9, 5, 1), (3, 3, 2)])
@pytest.mark.parametrize("name", FORMS)
def test_attributes(check, past, held, steps, name):
    form, constants = FORMS[name]
    inputs = step(past, held, steps)
    check.agrees(attention(inputs | constants, **form), inputs, constants)
    assert "GroupQueryAttention" in check.steps()


@pytest.mark.parametrize("held", [0, 3])
def test_packed_heads_with_positions_and_a_bias(check, held):
    inputs = step(held, held, 2) | {"positions": int64s([7, 2]), "bias": floats(1, 4, 2, held + 2)}
    inputs["q"] = np.concatenate([inputs["q"], inputs.pop("k"), inputs.pop("v")], axis=2)
    check.agrees(attention(inputs | ANGLES, do_rotary=1), inputs, ANGLES)


@pytest.mark.parametrize("stage", [1, 2])
@pytest.mark.parametrize("name", ["plain", "capped", "window", "sinks"])
def test_scores_as_an_output(check, stage, name):
    form, constants = FORMS[name]
    inputs = step(3, 3, 2)
    check.agrees(attention(inputs | constants, "y nk nv qk", qk_output=stage, **form), inputs, constants)


@pytest.mark.parametrize("causal", [0, 1])
@pytest.mark.parametrize(("held", "steps", "lengths"), [(0, 4, [4, 2]), (5, 1, [3, 6])])
def test_sequences_of_different_lengths(check, causal, held, steps, lengths):
    inputs = step(held, held, steps, lengths)
    got, want = both(check, attention(inputs | ANGLES, do_rotary=1, causal=causal), inputs, ANGLES)
    for row, length in enumerate(lengths):
        assert relative_error(got[0][row, :length], want[0][row, :length]) < 1e-5
        assert relative_error(got[1][row, :, :length], want[1][row, :, :length]) < 1e-5


def test_chunks_that_are_padded_on_the_right(check):
    valid, lengths = [4, 1], [9, 3]
    inputs = step(9, 5, 4, lengths) | {"valid": np.array(valid, np.int32)}
    got, want = both(check, attention(inputs | ANGLES, do_rotary=1), inputs, ANGLES)
    for row in range(2):
        assert relative_error(got[0][row, : valid[row]], want[0][row, : valid[row]]) < 1e-5
        assert relative_error(got[1][row, :, : lengths[row]], want[1][row, :, : lengths[row]]) < 1e-5


def test_a_layer_that_reads_the_cache_of_another(check):
    inputs = step(5, 5, 2, [5]) | {"k": floats(1, 0, 32), "v": floats(1, 0, 32), "total": np.int32(5)}
    check.agrees(attention(inputs | ANGLES, do_rotary=1), inputs, ANGLES, sizes=("fixed",))


def test_norms_of_queries_and_keys(check):
    """ONNX Runtime has these only on GPUs, so it is given heads that are normalised already."""
    inputs, weights = step(3, 3, 2), {"q_norm": floats(16), "k_norm": floats(16, seed=1)}

    def normalised(name, epsilon):
        x = inputs[name].reshape(-1, 16)
        y = x / np.sqrt((x * x).mean(1, keepdims=True) + np.float32(epsilon)) * weights[f"{name}_norm"]
        return y.reshape(inputs[name].shape)

    plain = inputs | {"q": normalised("q", 0.5), "k": normalised("k", 0.1)}
    wanted = check.peer(model(attention(plain | ANGLES, do_rotary=1), plain, ANGLES), plain)
    fused = attention(inputs | ANGLES | weights, do_rotary=1, qk_norm_epsilon=0.5, k_norm_epsilon=0.1)
    check.gives(model(fused, inputs, ANGLES | weights), inputs, wanted)


WINDOWED = {"do_rotary": 1, "local_window_size": 4, "sliding_window_cache": 1}


@pytest.mark.parametrize("capacity", [4, 7])
@pytest.mark.parametrize(
    ("held", "steps", "lengths"), [(0, 2, [2]), (0, 11, [11]), (7, 1, [8]), (13, 9, [22]), (15, 1, [16, 3])]
)
def test_a_windowed_cache(check, capacity, held, steps, lengths):
    inputs = step(capacity, held, steps, lengths) | {"bias": floats(1, 4, steps, held + steps)}
    got, want = both(check, attention(inputs | ANGLES, **WINDOWED), inputs, ANGLES, "named")
    assert relative_error(got[0], want[0]) < 1e-5
    spare = capacity - 3
    for row, length in enumerate(lengths):
        kept = length - spare * -(-max(length - capacity, 0) // spare)
        for ours, theirs in zip(got[1:], want[1:], strict=True):
            assert ours.shape == theirs.shape
            assert relative_error(ours[row, :, :kept], theirs[row, :, :kept]) < 1e-5


@pytest.mark.parametrize(("sizes", "message"), [("fixed", "shorter than its window"), ("named", "range")])
def test_a_cache_that_is_shorter_than_its_window_is_refused(check, sizes, message):
    inputs = step(3, 0, 2)
    proto = model(attention(inputs | ANGLES, **WINDOWED), inputs, ANGLES, sizes=sizes)
    assert message in check.refusal(proto, inputs)


def test_a_length_beyond_the_cache_is_refused(check):
    inputs = step(3, 3, 1, [9])
    assert "do not fit" in check.refusal(model(attention(inputs), inputs), inputs)


def test_a_quantised_cache_is_refused(check):
    inputs = step(3, 3, 1)
    assert "quantised cache" in check.refusal(model(attention(inputs, k_quant_type="PER_TENSOR"), inputs))


@pytest.mark.parametrize("held", [2, 7])
def test_long_rope_chooses_its_tables_without_a_branch(check, held):
    def tables(name, rows):
        angles = floats(rows, 8)
        values = {f"{name}_cos": np.cos(angles), f"{name}_sin": np.sin(angles)}
        nodes = [node("Constant", "", key, value=numpy_helper.from_array(x)) for key, x in values.items()]
        return graph(nodes, outputs=[port(key, shape=x.shape) for key, x in values.items()])

    inputs = step(held, held, 1)
    nodes = [
        node("Greater", "total limit", "long"),
        node("If", "long", "cos sin", then_branch=tables("long", 12), else_branch=tables("short", 4)),
        attention(inputs | ANGLES, do_rotary=1),
    ]
    check.agrees(nodes, inputs, {"limit": np.int32(4)})
    assert "If" not in check.steps()


@pytest.mark.parametrize("shape", [(2, 3, 48), (2, 2, 3, 24)])
@pytest.mark.parametrize("form", [{}, {"mrope_layout": 1}, {"interleaved": 1, "scale": 0.5}], ids=str)
def test_multimodal_rotary_embedding(check, shape, form):
    sizes = {"mrope_section": [4, 3, 1], "num_heads": 2, "rotary_embedding_dim": 16}
    positions = np.random.default_rng(0).integers(0, 40, (3, 2, 3))
    operator = node("ms:MRotaryEmbedding", "x p cos sin", **sizes, **form)
    check.agrees(operator, {"x": floats(*shape), "p": positions}, ANGLES)
