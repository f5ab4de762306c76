"""ONNX Runtime's mixtures of experts."""

import numpy as np
import pytest
from onnx_models import floats, integers, model, node

EXPERTS, HIDDEN, INNER = 5, 64, 96
SWIGLU = {"activation_type": "swiglu", "swiglu_fusion": 1}
GPT_OSS = SWIGLU | {"activation_alpha": 1.702, "activation_beta": 1.0, "swiglu_limit": 0.7}


def tokens(*shape, dtype=np.float32):
    return {"x": floats(*shape, HIDDEN, dtype=dtype), "r": floats(int(np.prod(shape)), EXPERTS, dtype=dtype)}


def experts(fused, dtype=np.float32):
    rows = INNER * (2 if fused else 1)
    return {
        "w1": floats(EXPERTS, rows, HIDDEN, dtype=dtype) / 8,
        "b1": floats(EXPERTS, rows, dtype=dtype),
        "w2": floats(EXPERTS, HIDDEN, INNER, dtype=dtype) / 8,
        "b2": floats(EXPERTS, HIDDEN, dtype=dtype),
    }


def mixture(names="x r w1 b1 w2 b2", **form):
    return node("ms:MoE", names, **form)


@pytest.mark.parametrize("normalize", [0, 1])
@pytest.mark.parametrize(
    "form",
    [*({"activation_type": name} for name in ("relu", "gelu", "silu", "identity")), SWIGLU, GPT_OSS],
    ids=str,
)
def test_activations_and_routing(check, normalize, form):
    operator = mixture(k=2, normalize_routing_weights=normalize, **form)
    check.agrees(operator, tokens(2, 3), experts("swiglu_fusion" in form))


@pytest.mark.parametrize("count", [1, 70])
def test_on_each_back_end(check_on_each, count):
    check_on_each.agrees(
        mixture("x r w1 - w2", k=3, **SWIGLU), tokens(count), experts(True), sizes=("named",)
    )


def test_weights_that_are_inputs(check):
    check.agrees(mixture(k=2), tokens(3) | experts(False), sizes=("fixed",))


def test_half_precision(check):
    narrow = tokens(9, dtype=np.float16), experts(True, np.float16)
    inputs, weights = ({name: x.astype(np.float32) for name, x in part.items()} for part in narrow)
    (want,) = check.peer(model(mixture(k=2, **SWIGLU), inputs, weights), inputs)
    check.gives(model(mixture(k=2, **SWIGLU), *narrow), narrow[0], [want.astype(np.float16)], 1e-3)


def test_experts_that_are_not_chosen_are_not_read(check):
    inputs, weights = tokens(6), experts(False)
    inputs["r"][:, 3] = -9
    wanted = check.peer(model(mixture(k=2), inputs, weights), inputs)
    for array in weights.values():
        array[3] = np.nan
    check.gives(model(mixture(k=2), inputs, weights), inputs, wanted)


@pytest.mark.parametrize("layout", ["halves", "separate", "separate silu"])
def test_the_other_layouts_of_a_gate(check, layout):
    """ONNX Runtime has these only on GPUs, so it is given the same weights interleaved."""
    inputs, weights = tokens(4), experts(True)
    wanted = check.peer(model(mixture(k=2, **SWIGLU), inputs, weights), inputs)
    for kind in "wb":
        gate, linear = weights[f"{kind}1"][:, 0::2], weights[f"{kind}1"][:, 1::2]
        weights[f"{kind}1"] = np.concatenate([gate, linear], 1) if layout == "halves" else gate
        weights[f"{kind}3"] = linear
    if layout == "halves":
        operator = mixture(k=2, activation_type="swiglu", swiglu_fusion=2)
    else:
        operator = mixture(
            "x r w1 b1 w2 b2 w3 b3", k=2, activation_type="silu" if "silu" in layout else "swiglu"
        )
    check.gives(model(operator, inputs, weights), inputs, wanted)


def test_the_sparse_mixer(check):
    """Worked out from Phi-3.5-MoE's rule, with experts that each give a constant."""
    logits = np.float32([[0, 5, 4.95, 1, 4.88], [3, -1, 0, 2, 1]])
    inputs, weights = tokens(2) | {"r": logits}, experts(False)
    weights["w2"] *= 0
    constant = weights["b2"]
    close = constant[1] / (1 + np.exp(-0.05)) + constant[2] / (1 + np.exp(-0.07))
    want = np.float32([close, constant[0] + constant[3]])
    check.gives(model(mixture(k=2, use_sparse_mixer=1), inputs, weights), inputs, [want])


def quantized(bits, block, zero_points):
    """The constants of a QMoE, and of the MoE that they stand for."""
    packed, real = experts(True), experts(True)

    def unpacked(array, count):
        shifts = np.arange(0, 8, bits, dtype=np.uint8)
        codes = (array[..., None] >> shifts) & (2**bits - 1)
        return codes.reshape(*array.shape[:-1], -1)[..., :count].astype(np.float32)

    for layer in "12":
        _, rows, depth = real[f"w{layer}"].shape
        shape = (EXPERTS, rows, depth // block) if block else (EXPERTS, rows)
        codes = packed[f"w{layer}"] = integers(np.uint8, EXPERTS, rows, depth * bits // 8)
        scales = packed[f"s{layer}"] = (1 + np.abs(floats(*shape))) / 2**bits / 4
        zeros = packed[f"z{layer}"] = integers(np.uint8, *shape[:-1], -(-shape[-1] * bits // 8))
        zeros = unpacked(zeros, shape[-1]) if zero_points else np.full(shape, 2 ** (bits - 1), np.float32)
        blocks = unpacked(codes, depth).reshape(*shape, -1)
        real[f"w{layer}"] = ((blocks - zeros[..., None]) * scales[..., None]).reshape(EXPERTS, rows, depth)
    return packed, real


def quantized_mixture(bits, block, more="", **form):
    sizes = {"expert_weight_bits": bits} | ({"block_size": block} if block else {})
    return node("ms:QMoE", f"x r w1 s1 b1 w2 s2 b2 {more}", k=2, **sizes, **GPT_OSS, **form)


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("block", [0, 32])
@pytest.mark.parametrize("zero_points", ["", "- - - z1 z2"], ids=["symmetric", "asymmetric"])
def test_quantised_experts_stand_for_their_real_weights(check, bits, block, zero_points):
    """The oracle is MoE, since ONNX Runtime's QMoE rounds its activations for some of these."""
    inputs, (packed, real) = tokens(2, 9), quantized(bits, block, zero_points)
    wanted = check.peer(model(mixture(k=2, normalize_routing_weights=1, **GPT_OSS), inputs, real), inputs)
    operator = quantized_mixture(bits, block, zero_points, normalize_routing_weights=1)
    check.gives(model(operator, inputs, packed, sizes="named"), inputs, wanted, 1e-4)


# Without given shares, ONNX Runtime's CPU kernel normalises even where the node says not to.
@pytest.mark.parametrize(
    ("more", "normalize"), [("", 1), ("- - - z1 z2", 1), ("- - - - - - shares", 0), ("- - - - - - shares", 1)]
)
def test_quantised_routing(check_on_each, normalize, more):
    inputs = tokens(7) | {"shares": np.abs(floats(7, EXPERTS, seed=1))}
    operator = quantized_mixture(4, 32, more, normalize_routing_weights=normalize)
    check_on_each.agrees(
        operator, inputs, quantized(4, 32, "z1" in more)[0], sizes=("fixed",), tolerance=1e-4
    )


def test_gated_add(check):
    inputs = {"x": floats(2, 3, 8), "shared": floats(2, 3, 8, seed=1), "gate": floats(2, 3, 1)}
    check.agrees(node("ms:GatedAdd", "x shared gate"), inputs)


def test_what_does_not_fit_is_refused(check):
    inputs, weights = tokens(2), experts(False)
    assert "the input" in check.refusal(model(mixture(**SWIGLU), inputs, weights))
    inputs["r"] = np.float32([np.arange(EXPERTS + 1)] * 2)
    assert "Reshape" in check.refusal(model(mixture(), inputs, weights, sizes="named"), inputs)
    packed = quantized(4, 32, False)[0]
    assert "fp4" in check.refusal(model(quantized_mixture(4, 32, quant_type="fp4"), tokens(2), packed))
