"""The node tests of the installed onnx package. Each is right, or is listed here and refused."""

import re
from functools import partial

import numpy as np
import onnx
import pytest
from onnx import TensorProto

from tools import node_tests
from tools.driver import InlayError, on_backend

FOLDER = node_tests.folder()
NEWEST_OPSET = 28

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

# A case is refused if it uses one of these, or what opset 29 adds to an older operator.
MISSING = {
    *("DequantizePacked", "Expm1", "FlexAttention", "GeGLU", "GroupedMatMul"),
    *("ImageDecoder", "Log1p", "LogCumSumExp", "Pack", "SwiGLU", "Unpack"),
}
LATER_FORMS = re.compile(
    r"(?!.*expanded)(gemm_(linear|high_rank)|hammingwindow_alpha|mvn_epsilon|scatter.*_mean"
    r"|causal_conv_with_state_dilated|linear_attention_(compact_value|state_trajectory))"
)


def inverse_transform(x, axis=1):
    signal = np.fft.ifft(x.astype(np.float64) @ [1, 1j], axis=int(axis))
    return np.stack([signal.real, signal.imag], -1).astype(np.float32)


def dilated_average(x):
    for axis in (2, 3, 4):
        windows = [range(start, min(start + 9, 32), 2) for start in range(0, 25, 3)]
        x = np.stack([x.take(cells, axis).mean(axis, np.float64) for cells in windows], axis)
    return x.astype(np.float32)


def hamming(size, period):
    return np.float32(25 / 46 - 21 / 46 * np.cos(2 * np.pi * np.arange(size) / period))


CORRECTED = {
    # The stored answers hold rounding noise, larger than the tolerance, where the answer is zero.
    **dict.fromkeys(("dft_inverse", "dft_inverse_opset19"), inverse_transform),
    # The stored answer counts cells past the end as padding, though the node has none.
    "averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": dilated_average,
    # Opset 29 changes the coefficients.
    "hammingwindow": lambda size: hamming(size, size),
    "hammingwindow_symmetric": lambda size: hamming(size, size - 1),
}


def has_plain_tensors(graph):
    return all(port.type.tensor_type.elem_type in PLAIN_TYPES for port in (*graph.input, *graph.output))


def operators_in(graph):
    nested = (operators_in(field.g) for node in graph.node for field in node.attribute if field.HasField("g"))
    return {node.op_type for node in graph.node}.union(*nested)


def is_refused(name):
    return bool(LATER_FORMS.match(name) or MISSING & operators_in(GRAPHS[name]))


GRAPHS = {case.name: onnx.load(case / "model.onnx").graph for case in sorted(FOLDER.iterdir())}
CASES = [name for name, graph in GRAPHS.items() if not LEFT_OUT.search(name) and has_plain_tensors(graph)]
ACCEPTED = [name for name in CASES if not is_refused(name)]


def load(name):
    """The model and its inputs. A later opset than Inlay's is stamped down, to check the operator anyway."""
    model = onnx.load(FOLDER / name / "model.onnx")
    for opset in model.opset_import:
        if not opset.domain:
            opset.version = min(opset.version, NEWEST_OPSET)
    names = [port.name for port in model.graph.input]
    return model, dict(zip(names, node_tests.tensors(FOLDER / name, "input"), strict=True))


def check(run, folder, name):
    model, inputs = load(name)
    onnx.save(model, folder / f"{name}.onnx")
    outputs = run(folder / f"{name}.onnx", inputs)
    stored = node_tests.tensors(FOLDER / name, "output")
    wanted = [CORRECTED[name](*inputs.values())] if name in CORRECTED else stored
    for got, want in zip(outputs, wanted, strict=True):
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        if want.dtype.kind == "f":
            np.testing.assert_allclose(got, want, rtol=1e-3, atol=1e-7)  # The package's own tolerance.
        else:
            np.testing.assert_array_equal(got, want)


@pytest.mark.parametrize("backend", ["reference", "cpu"])
@pytest.mark.parametrize("name", ACCEPTED)
def test_right_answer(inlay, tmp_path, name, backend):
    check(partial(inlay.run, options=on_backend(backend)), tmp_path, name)


# Each new kernel takes PoCL a second or so to compile, so a case for each family runs by default.
ALWAYS_ON_OPENCL = [
    "attention_4d_gqa_causal_nonpad_decode",
    "attention_4d_softcap_neginf_mask_poison",
    "attention_causal_boolmask_nan_robustness",
    "averagepool_2d_ceil",
    "bitshift_right_int8",
    "conv_with_strides_and_asymmetric_padding",
    "convtranspose_dilations",
    "cumsum_1d_int32_exclusive",
    "dynamicquantizelinear",
    "gather_negative_indices",
    "gemm_all_attributes",
    "layer_normalization_3d_axis1_epsilon",
    "logsoftmax_large_number",
    "lstm_with_peepholes",
    "maxpool_with_argmax_2d_precomputed_pads",
    "maxunpool_export_with_output_shape",
    "mod_mixed_sign_int64",
    "qlinearmatmul_2D_int8_float32",
    "reduce_log_sum_exp_empty_set",
    "reflect_pad",
    "resize_downsample_scales_cubic_align_corners",
    "scatternd_max",
    "top_k_same_values",
]


@pytest.mark.parametrize(
    "name",
    ALWAYS_ON_OPENCL
    + [pytest.param(name, marks=pytest.mark.large) for name in ACCEPTED if name not in ALWAYS_ON_OPENCL],
)
def test_right_answer_on_opencl(run_on_opencl, tmp_path, name):
    check(run_on_opencl, tmp_path, name)


@pytest.mark.parametrize("name", [name for name in CASES if is_refused(name)])
def test_refused(inlay, tmp_path, name):
    with pytest.raises(InlayError, match=r"does not support|A must have 2 dimensions") as refusal:
        check(inlay.run, tmp_path, name)
    assert refusal.value.status == 1


def test_nearly_all_are_supported(inlay, tmp_path):
    """Counts what Inlay gets right of the cases up to its newest opset, whatever the lists above say."""

    def is_right(name):
        try:
            check(inlay.run, tmp_path, name)
        except (InlayError, AssertionError):
            return False
        return name not in CORRECTED

    def newest_opset(name):
        return max(opset.version for opset in onnx.load(FOLDER / name / "model.onnx").opset_import)

    names = [name for name in CASES if newest_opset(name) <= NEWEST_OPSET]
    right = sum(map(is_right, names))
    assert len(names) >= 1400
    assert right >= 0.95 * len(names), f"{right} of {len(names)}"
