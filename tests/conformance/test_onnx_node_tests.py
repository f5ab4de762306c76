"""The node tests of the installed onnx package. Each is right, or is listed here and refused."""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper

from tools.driver import InlayError

FOLDER = Path(onnx.__file__).parent / "backend" / "test" / "data" / "node"

PLAIN_TYPES = {
    getattr(TensorProto, name)
    for name in (
        "BOOL",
        "FLOAT16",
        "FLOAT",
        "DOUBLE",
        *(f"{sign}INT{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)),
    )
}

# Training, losses, randomness, text, sequences and optionals.
LEFT_OUT = re.compile(r"training|adagrad|adam|momentum|nllloss|sce_|bernoulli|tfidf|sequence_|optional")

REFUSED = re.compile(r"image_decoder|ai_onnx_ml")


def saturated_product(a, a_scale, a_zero, b, b_scale, b_zero, scale, zero):
    sums = (a.astype(np.int32) - a_zero) @ (b.astype(np.int32) - b_zero)
    return (np.rint(sums * a_scale * b_scale / scale) + zero).clip(-128, 127).astype(np.int8)


def inverse_transform(x, axis=1):
    signal = np.fft.ifft(x.astype(np.float64) @ [1, 1j], axis=int(axis))
    return np.stack([signal.real, signal.imag], -1).astype(np.float32)


# These stored answers break the specification, so the right ones are computed here. The first wrap where they
# should saturate; the second hold rounding noise, larger than the tolerance, where the answer is zero.
CORRECTED = {
    **{f"qlinearmatmul_{rank}D_int8_float{bits}": saturated_product for rank in (2, 3) for bits in (16, 32)},
    **dict.fromkeys(("dft_inverse", "dft_inverse_opset19"), inverse_transform),
}


def has_plain_tensors(case):
    graph = onnx.load(case / "model.onnx").graph
    return all(port.type.tensor_type.elem_type in PLAIN_TYPES for port in (*graph.input, *graph.output))


CASES = [
    case.name.removeprefix("test_")
    for case in sorted(FOLDER.iterdir())
    if not LEFT_OUT.search(case.name) and has_plain_tensors(case)
]


def tensors(data, kind):
    count = len(list(data.glob(f"{kind}_*.pb")))
    return [numpy_helper.to_array(onnx.load_tensor(data / f"{kind}_{index}.pb")) for index in range(count)]


def run(inlay, name):
    model, data = FOLDER / f"test_{name}" / "model.onnx", FOLDER / f"test_{name}" / "test_data_set_0"
    names = [port.name for port in onnx.load(model).graph.input]
    inputs = tensors(data, "input")
    wanted = [CORRECTED[name](*inputs)] if name in CORRECTED else tensors(data, "output")
    return inlay.run(model, dict(zip(names, inputs, strict=True))), wanted


@pytest.mark.parametrize("name", [name for name in CASES if not REFUSED.search(name)])
def test_right_answer(inlay, name):
    for got, want in zip(*run(inlay, name), strict=True):
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        if want.dtype.kind == "f":
            np.testing.assert_allclose(got, want, rtol=1e-3, atol=1e-7)  # The package's own tolerance.
        else:
            np.testing.assert_array_equal(got, want)


@pytest.mark.parametrize("name", [name for name in CASES if REFUSED.search(name)])
def test_refused(inlay, name):
    with pytest.raises(InlayError, match="does not support") as refusal:
        run(inlay, name)
    assert refusal.value.status == 1


def test_nearly_all_are_supported():
    assert len(CASES) >= 1280
    assert sum(not REFUSED.search(name) and name not in CORRECTED for name in CASES) >= 0.97 * len(CASES)
