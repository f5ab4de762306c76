"""The layers that carry a state of a fixed size."""

import numpy as np
import pytest
from onnx_models import floats, model, node


def unit(*shape, size, seed=0):
    x = floats(*shape, seed=seed).reshape(-1, size)
    return (x / np.linalg.norm(x, axis=1, keepdims=True)).reshape(shape)


def rates(*shape):
    return 1 / (1 + np.exp(floats(*shape, seed=3)))


@pytest.mark.parametrize("steps", [1, 2, 9])
@pytest.mark.parametrize(
    ("names", "form"),
    [
        ("x w", {}),
        ("x w b s", {"activation": "silu"}),
        ("x w - s", {"dilation": 2}),
        ("x w b s", {"channels_last": 1}),
    ],
    ids=str,
)
def test_causal_conv_with_state(check, steps, names, form):
    def shaped(length):
        return (2, length, 4, 5) if "channels_last" in form else (2, 20, length)

    inputs = {"x": floats(*shaped(steps)), "s": floats(*shaped(3 * form.get("dilation", 1)), seed=1)}
    operator = node("ms:CausalConvWithState", names, "y state", **form)
    check.agrees(operator, inputs, {"w": floats(20, 1, 4), "b": floats(20)})


def recurrence(steps, heads, size=24, width=20, per_key=False):
    queries, keys, values = heads
    return {
        "q": floats(2, steps, queries * size),
        "k": unit(2, steps, keys * size, size=size, seed=1),
        "v": floats(2, steps, values * width, seed=2),
        "s": floats(2, values, size, width),
        "decay": np.log(rates(2, steps, values * (size if per_key else 1))),
        "beta": rates(2, steps, values),
    }


RULES = {
    "linear": "q k v",
    "gated": "q k v s decay",
    "delta": "q k v s - beta",
    "gated_delta": "q k v s decay beta",
}


def linear_attention(heads, rule="gated_delta", op="ms:LinearAttention", **form):
    return node(
        op, RULES[rule], "y state", q_num_heads=heads[0], kv_num_heads=heads[2], update_rule=rule, **form
    )


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("heads", [(2, 2, 2), (6, 2, 2), (2, 2, 4)], ids=str)
def test_linear_attention(check, rule, heads):
    check.agrees(linear_attention(heads, rule), recurrence(5, heads))


@pytest.mark.parametrize("steps", [1, 2, 7])
@pytest.mark.parametrize("per_key", [False, True])
def test_linear_attention_on_each_back_end(check_on_each, steps, per_key):
    inputs = recurrence(steps, (2, 2, 4), width=83, per_key=per_key)
    check_on_each.agrees(linear_attention((2, 2, 4), scale=0.5), inputs, sizes=("fixed",))


def test_the_standard_operators_are_the_same(check):
    heads = (4, 2, 2)
    inputs = recurrence(3, heads) | {"beta": rates(2, 3, 1)}
    wanted = check.peer(model(linear_attention(heads), inputs), inputs)
    check.gives(model(linear_attention(heads, op="LinearAttention"), inputs, opset=27), inputs, wanted)
    inputs = {"x": floats(2, 6, 5), "w": floats(6, 1, 3)}
    wanted = check.peer(model(node("ms:CausalConvWithState", "x w", "y s"), inputs), inputs)
    check.gives(model(node("CausalConvWithState", "x w", "y s"), inputs, opset=27), inputs, wanted)


@pytest.mark.parametrize("tokens", [(2, 3), (6,)], ids=str)
@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("gate", ["none", "softplus", "sigmoid"])
def test_gated_delta_net(check, tokens, packed, gate):
    per_key = (16,) if gate == "sigmoid" else ()
    heads = {"q": floats(*tokens, 2, 16), "k": floats(*tokens, 2, 16, seed=1), "v": floats(*tokens, 4, 8)}
    if packed:
        heads = {"q": np.concatenate([x.reshape(*tokens, -1) for x in heads.values()], axis=-1)}
    inputs = heads | {
        "decay": np.log(rates(*tokens, 4, *per_key)),
        "beta": floats(*tokens, 4),
        "s": floats(2, 4, 8, 16),
    }
    names = f"q {'- -' if packed else 'k v'} - decay beta s {'' if gate == 'none' else 'a bias'}"
    form = {"gate_activation": gate, "beta_activation": "sigmoid", "qk_l2_norm": 1}
    parameters = {"a": floats(4), "bias": floats(4, *per_key, seed=1)}
    check.agrees(node("ms:GatedDeltaNet", names, "y state", **form), inputs, parameters)


def test_linear_attention_gate(check):
    operator = node("ms:LinearAttentionGate", "a bias scale b", "decay beta")
    inputs = {"a": floats(2, 3, 4) * 30, "b": floats(2, 3, 4, seed=1)}
    check.agrees(operator, inputs, {"bias": floats(4), "scale": -rates(4)})


@pytest.mark.parametrize("form", [{}, {"activation": "sigmoid", "epsilon": 0.1}], ids=str)
def test_gated_rms_norm(check, form):
    inputs = {"x": floats(2, 3, 24), "gate": floats(2, 3, 24, seed=1)}
    check.agrees(node("ms:GatedRMSNorm", "x scale gate", **form), inputs, {"scale": floats(8)})


def test_what_does_not_fit_is_refused(check):
    inputs = recurrence(2, (2, 2, 3))
    assert "do not go with" in check.refusal(model(linear_attention((2, 2, 3)), inputs))
    inputs = recurrence(2, (2, 2, 2))
    assert "state_window" in check.refusal(model(linear_attention((2, 2, 2), state_window=2), inputs))
    inputs["s"] = floats(2, 2, 24, 8)
    assert "the state" in check.refusal(model(linear_attention((2, 2, 2)), inputs, sizes="named"), inputs)
