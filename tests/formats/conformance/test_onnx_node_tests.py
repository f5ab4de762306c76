"""The node tests of the installed onnx package. Each on numeric tensors is right, or is listed here."""

import re
from functools import partial

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from tools import hosts, node_tests, samples
from tools.driver import InlayError, on_backend

FOLDER = node_tests.folder()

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

NUMERIC_TYPES = set(TensorProto.DataType.values()) - {
    TensorProto.UNDEFINED,
    TensorProto.STRING,
    TensorProto.COMPLEX64,
    TensorProto.COMPLEX128,
}

REFUSED = re.compile(r"image_decoder")
# The stored answers are draws of NumPy's generator, which the specification does not prescribe.
RANDOM = re.compile(r"bernoulli|training_dropout(?!_zero_ratio)")
# The specification leaves floats outside the range undefined.
FLOAT_TO_NARROW_INTEGER = re.compile(r"cast(like)?_FLOAT(16)?_to_U?INT[24]")


def inverse_transform(x, axis=1):
    signal = np.fft.ifft(x.astype(np.float64) @ [1, 1j], axis=int(axis))
    return np.stack([signal.real, signal.imag], -1).astype(np.float32)


def dilated_average(x):
    for axis in (2, 3, 4):
        windows = [range(start, min(start + 9, 32), 2) for start in range(0, 25, 3)]
        x = np.stack([x.take(cells, axis).mean(axis, np.float64) for cells in windows], axis)
    return x.astype(np.float32)


CORRECTED = {
    # The stored answers hold rounding noise, larger than the tolerance, where the answer is zero.
    **dict.fromkeys(("dft_inverse", "dft_inverse_opset19"), inverse_transform),
    # The stored answer counts cells past the end as padding, though the node has none.
    "averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": dilated_average,
}


def port_types(graph):
    return {port.type.tensor_type.elem_type for port in (*graph.input, *graph.output)}


TYPES = {case.name: port_types(onnx.load(case / "model.onnx").graph) for case in sorted(FOLDER.iterdir())}
CASES = [name for name, types in TYPES.items() if types <= NUMERIC_TYPES]
ACCEPTED = [name for name in CASES if not REFUSED.match(name) and not RANDOM.match(name)]


def load(name):
    """The model and its inputs. Ports of types that NumPy's files lack become float32, behind a Cast."""
    model = onnx.load(FOLDER / name / "model.onnx")
    graph, inputs = model.graph, {}
    for port, value in zip(graph.input, node_tests.tensors(FOLDER / name, "input"), strict=True):
        kind = port.type.tensor_type.elem_type
        if kind not in PLAIN_TYPES:
            exact = {"saturate": 0} if kind == TensorProto.FLOAT8E5M2 else {}
            graph.node.insert(
                0, helper.make_node("Cast", [f"{port.name}/f32"], [port.name], to=kind, **exact)
            )
            port.name, port.type.tensor_type.elem_type = f"{port.name}/f32", TensorProto.FLOAT
        inputs[port.name] = plain(value)
    for port in graph.output:
        if port.type.tensor_type.elem_type not in PLAIN_TYPES:
            graph.node.append(
                helper.make_node("Cast", [port.name], [f"{port.name}/f32"], to=TensorProto.FLOAT)
            )
            port.name, port.type.tensor_type.elem_type = f"{port.name}/f32", TensorProto.FLOAT
    return model, inputs


def plain(value):
    return value if helper.np_dtype_to_tensor_dtype(value.dtype) in PLAIN_TYPES else value.astype(np.float32)


def outputs_of(run, folder, name):
    model, inputs = load(name)
    onnx.save(model, folder / f"{name}.onnx")
    return inputs, run(folder / f"{name}.onnx", inputs)


def check(run, folder, name, error=None):
    """With `error`, floats are judged as a model's are, in the 2-norm."""
    inputs, outputs = outputs_of(run, folder, name)
    stored = node_tests.tensors(FOLDER / name, "output")
    wanted = [CORRECTED[name](*inputs.values())] if name in CORRECTED else stored
    rtol, atol = node_tests.tolerance(FOLDER / name)
    for got, want in zip(outputs, wanted, strict=True):
        assert (got.dtype, got.shape) == (plain(want).dtype, want.shape)
        if FLOAT_TO_NARROW_INTEGER.match(name):
            x, limits = next(iter(inputs.values())), ml_dtypes.iinfo(want.dtype)
            defined = (x >= limits.min) & (x <= limits.max)
            np.testing.assert_array_equal(got[defined], plain(want)[defined])
        elif got.dtype.kind == "f" and error:
            assert samples.relative_error(got, plain(want)) <= error
        elif got.dtype.kind == "f":
            least = 2**-6 if want.dtype.name == "bfloat16" else 0  # As in the package's own runner.
            np.testing.assert_allclose(got, plain(want), rtol=max(rtol, least), atol=atol)
        else:
            np.testing.assert_array_equal(got, want)


@pytest.mark.parametrize("backend", ["reference", "cpu"])
@pytest.mark.parametrize("name", ACCEPTED)
def test_right_answer(inlay, tmp_path, name, backend):
    check(partial(inlay.run, options=on_backend(backend)), tmp_path, name)


# Each new kernel takes PoCL a second or so to compile, so this is a case for each family.
# test_node_tests_on_drivers.py has them all.
ALWAYS_ON_OPENCL = [
    "attention_4d_gqa_causal_nonpad_decode",
    "attention_4d_softcap_neginf_mask_poison",
    "attention_causal_boolmask_nan_robustness",
    "averagepool_2d_ceil",
    "bitshift_right_int8",
    "conv_with_strides_and_asymmetric_padding",
    "convinteger_with_padding",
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


@pytest.mark.parametrize("name", ALWAYS_ON_OPENCL)
def test_right_answer_on_opencl(run_on_opencl, tmp_path, name):
    check(run_on_opencl, tmp_path, name)


def run_in_onnx_runtime(path, inputs):
    """Inlay must take every node."""
    try:
        host = hosts.InOnnxRuntime(path)
    except Exception as error:
        if "Inlay" in str(error) or "fallback to CPU" in str(error):
            raise
        pytest.skip("ONNX Runtime does not load this node test")
    return host.run(inputs)


@pytest.mark.large
@pytest.mark.skipif(not hosts.PROVIDER.exists(), reason="this build has -Dhosts=false")
@pytest.mark.parametrize("name", ACCEPTED)
def test_right_answer_inside_onnx_runtime(tmp_path, name):
    check(run_in_onnx_runtime, tmp_path, name)


@pytest.mark.parametrize("name", [name for name in CASES if RANDOM.match(name)])
def test_random_answer_is_a_possible_one(inlay, tmp_path, name):
    inputs, (y, *_) = outputs_of(inlay.run, tmp_path, name)
    x, *settings = inputs.values()
    assert (y.dtype, y.shape) == (node_tests.tensors(FOLDER / name, "output")[0].dtype, x.shape)
    kept = x / (1 - settings[0]) if settings else np.ones_like(y)
    np.testing.assert_allclose(y, np.where(y == 0, 0, kept), rtol=1e-6)


@pytest.mark.parametrize("name", [name for name in CASES if REFUSED.match(name)])
def test_refused(inlay, tmp_path, name):
    with pytest.raises(InlayError, match="does not support") as refusal:
        check(inlay.run, tmp_path, name)
    assert refusal.value.status == 1


def test_the_lists_above_leave_out_little():
    assert len(ACCEPTED) >= 2000
    assert len(CASES) - len(ACCEPTED) + len(CORRECTED) <= 30
