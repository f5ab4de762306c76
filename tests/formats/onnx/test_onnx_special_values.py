"""What rewrites must keep: subnormals and Pow's special cases. And what they add: atan2 at the origin."""

import numpy as np
import pytest
from onnx_models import model, node

from tools.driver import on_backend

QUOTIENT = [node("Div", "im re", "slope"), node("Atan", "slope", "angle")]
TURNED = [*QUOTIENT, node("Add", "angle pi", "up"), node("Sub", "angle pi", "down")]
LEFT = node("Less", "re zero", "left")
ATAN2 = {
    "by quadrant": [
        *TURNED,
        node("Greater", "im zero", "above"),
        node("Where", "above up down", "turned"),
        LEFT,
        node("Where", "left turned angle"),
    ],
    "right half first": [
        *TURNED,
        node("GreaterOrEqual", "im zero", "above"),
        node("Where", "above up down", "turned"),
        node("GreaterOrEqual", "re zero", "right"),
        node("Where", "right angle turned"),
    ],
    "by masks": [
        *QUOTIENT,
        LEFT,
        node("Less", "im zero", "below"),
        node("Not", "below", "above"),
        *(node("And", f"left {side}", f"{side}_left") for side in ("above", "below")),
        *(node("CastLike", f"{side}_left pi", f"{side}_turns") for side in ("above", "below")),
        node("Sub", "above_turns below_turns", "turns"),
        node("Mul", "turns pi", "shift"),
        node("Add", "angle shift"),
    ],
    "by sign": [
        *QUOTIENT,
        node("Shape", "re", "shape"),
        node("ConstantOfShape", "shape", "zeros"),
        node("Less", "re zeros", "left"),
        node("Sign", "im", "sign"),
        node("Mul", "sign pi", "turn"),
        node("Where", "left turn zeros", "shift"),
        node("Add", "angle shift"),
    ],
}
POINTS = {
    "im": np.float32([0, -0.0, 0, 1, -1, 2, -3, 1, 0, 0, 1, np.nan]),
    "re": np.float32([0, 0, -0.0, 2, 2, -1, -1, 0, 4, -4, -0.0, 1]),
}
NUMBERS = {"zero": np.float32(0), "pi": np.float32(np.pi)}


@pytest.mark.parametrize("sizes", ["fixed", "named"])
@pytest.mark.parametrize("spelling", ATAN2)
def test_atan2_is_zero_at_the_origin(check_on_each, spelling, sizes):
    want = np.arctan2(POINTS["im"], POINTS["re"] + 0)
    check_on_each.gives(model(ATAN2[spelling], POINTS, NUMBERS, sizes=sizes), POINTS, [want])


def test_the_phase_of_a_spectrum_s_real_bins(check):
    """Frames of silence, and then frames whose first and last bins are negative."""
    inputs = {"signal": np.float32([0] * 20 + [-3, 1] * 20).reshape(1, -1, 1)}
    parts = [node("Gather", f"bins {part}_index", part, axis=-1) for part in ("re", "im")]
    nodes = [node("STFT", "signal size - size", "bins"), *parts, *ATAN2["by quadrant"]]
    constants = NUMBERS | {"size": np.int64(20), "re_index": np.int64(0), "im_index": np.int64(1)}
    for backend in ("reference", "cpu"):
        check.options = on_backend(backend)
        (phase,) = check.run(model(nodes, inputs, constants), inputs)
        np.testing.assert_array_equal(phase[0, 0], 0)
        np.testing.assert_allclose(phase[0, 1:, ::10], np.pi, rtol=1e-6, err_msg=backend)


@pytest.mark.parametrize("last", [node("Add", "angle pi"), node("Where", "left up angle")])
def test_other_uses_of_an_arctangent_keep_their_nan(check, last):
    check.agrees([*TURNED, LEFT, last], POINTS, NUMBERS)


TINY = np.float32(1e-42)
PRODUCT = node("MatMul", "x w", "p")


@pytest.mark.parametrize(
    ("nodes", "want"),
    [
        ([PRODUCT, node("Add", "p tiny")], [TINY, 2]),
        ([PRODUCT, node("Max", "p tiny")], [TINY, 2]),
        ([PRODUCT, node("Mul", "p tiny")], [0, 2 * TINY]),
        ([node("Add", "tiny tiny", "twice"), node("Add", "x twice")], [2 * TINY, 1]),
        (
            [node("HardSigmoid", "x", "h", beta=0.0), node("Add", "h tiny", "s"), node("Div", "s one")],
            [TINY, 0.2],
        ),
    ],
)
def test_rewrites_keep_subnormal_constants(check, nodes, want):
    inputs = {"x": np.float32([[0, 1]])}
    constants = {"w": 2 * np.eye(2, dtype=np.float32), "tiny": TINY, "one": np.float32(1)}
    (got,) = check.run(model(nodes, inputs, constants), inputs)
    np.testing.assert_allclose(got, np.float32([want]), rtol=1e-6)


@pytest.mark.parametrize("folded", [False, True])
@pytest.mark.parametrize("exponent", [0, 0.5, -0.5, 1, -1, 1.7, 2, 3, np.inf])
def test_pow_keeps_its_special_cases(check, exponent, folded):
    base = {"x": np.float32([-np.inf, -2, -1, -0.0, 0, 1, np.inf, np.nan])}
    inputs, constants = ({}, base) if folded else (base, {})
    (got,) = check.run(model(node("Pow", "x e"), inputs, constants | {"e": np.float32(exponent)}), inputs)
    with np.errstate(all="ignore"):
        want = np.power(np.float64(base["x"]), np.full(8, np.float32(exponent), np.float64))
    np.testing.assert_allclose(got, want, rtol=1e-6)
