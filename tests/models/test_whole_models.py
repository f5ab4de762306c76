"""Real models against ONNX Runtime or LiteRT."""

from dataclasses import replace

import numpy as np
import pytest

from tools import catalog, peers, samples
from tools.compare import answer_in, right_answer
from tools.driver import on_backend

# Every node of these has a kernel on `cpu`, and on `opencl` too unless the model is quantised.
WITHOUT_FALLBACK = [
    *(name for name in catalog.SHARED_MODELS if name.startswith("mlperf_tiny")),
    "palm_detection_lite_fp16",
    "ultraface_rfb_320",
    "yunet_n_dynamic",
    "resnet50",
    "mobilenet_v2",
    "minilm",
    "minilm_xenova",
]
OTHER_SHARED = [name for name in catalog.SHARED_MODELS if name not in WITHOUT_FALLBACK]
LARGE = ["resnet50_qdq", "vit_b_16", "detr", "whisper_encoder"]
HEAVY_OPERATORS = ("Conv", "MatMul", "Gemm", "Attention")


def large(names):
    return [pytest.param(name, marks=pytest.mark.large) for name in names]


def check(inlay, model, options, tolerance=samples.FP32_TOLERANCE):
    right_answer(model, tolerance).check(inlay.run(model.path, model.inputs, options))


def backends_of(inlay, model, options, operators=("",)):
    nodes = inlay.inspect(model.path, model.inputs, options)["nodes"]
    return {node["backend"] for node in nodes if node["op"].startswith(operators)}


def check_without_fallback(inlay, name, backend):
    model, options = catalog.load(name), on_backend(backend, fallback=False)
    assert backends_of(inlay, model, options) == {backend}
    check(inlay, model, options)


def check_with_heavy_work_on(inlay, name, backend):
    model, options = catalog.load(name), on_backend(backend)
    assert backends_of(inlay, model, options, HEAVY_OPERATORS) == {backend}
    check(inlay, model, options)


@pytest.mark.parametrize("name", WITHOUT_FALLBACK)
def test_cpu_runs_the_whole_model(inlay, name):
    check_without_fallback(inlay, name, "cpu")


@pytest.mark.parametrize("name", [name for name in WITHOUT_FALLBACK if not catalog.is_quantised(name)])
def test_opencl_runs_the_whole_model(inlay, name):
    check_without_fallback(inlay, name, "opencl")


@pytest.mark.parametrize("name", [*OTHER_SHARED, "minilm_xenova_int8", *large(LARGE)])
def test_cpu_runs_the_heavy_work(inlay, name):
    check_with_heavy_work_on(inlay, name, "cpu")


@pytest.mark.parametrize(
    "name",
    ["mlperf_tiny_kws_int8", *large([*OTHER_SHARED, "mlperf_tiny_vww_int8", "mlperf_tiny_resnet_int8"])],
)
def test_opencl_runs_the_heavy_work(inlay, name):
    check_with_heavy_work_on(inlay, name, "opencl")


@pytest.mark.parametrize("name", ["mlperf_tiny_resnet_float", *large(["mobilenet_v2", "resnet50", "minilm"])])
def test_opencl_in_half_precision(inlay, name):
    options = on_backend("opencl", fallback=False, precision="fp16")
    check(inlay, catalog.load(name), options, samples.FP16_TOLERANCE)


@pytest.mark.parametrize(
    "name",
    [
        "ultraface_rfb_320",
        *large(["palm_detection_lite_fp16", "mobilenet_v2", "resnet50", "minilm", "vit_b_16"]),
    ],
)
@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_cpu_in_narrow_precision(inlay, name, precision):
    model, options = catalog.load(name), on_backend("cpu", fallback=False, precision=precision)
    answer_in(precision, model).check(inlay.run(model.path, model.inputs, options))


@pytest.mark.parametrize("name", ["mlperf_tiny_resnet_int8", "mlperf_tiny_resnet_float", "gtcrn_stream"])
@pytest.mark.parametrize("rewrite", [True, False])
def test_reference_runs_the_whole_model(inlay, name, rewrite):
    check(inlay, catalog.load(name), on_backend("reference", fallback=False, rewrite=rewrite))


@pytest.mark.parametrize("name", ["mlperf_tiny_vww_float", "mlperf_tiny_vww_int8", "ultraface_rfb_320"])
@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("gemm", ["own", "xnnpack"])
def test_every_cpu_setting_is_right(inlay, name, threads, gemm):
    check(inlay, catalog.load(name, seed=1), {"fallback": False, "cpu": {"threads": threads, "gemm": gemm}})


@pytest.mark.parametrize("name", [name for name in WITHOUT_FALLBACK if name.startswith("mlperf_tiny")])
def test_cpu_agrees_with_reference_at_every_step(inlay, name):
    """These end in a softmax that random inputs saturate, which could hide a mistake before it."""
    model = catalog.load(name)
    assert "agree" in inlay.on_model("verify", model.path, model.inputs, {"fallback": False})


@pytest.mark.parametrize("name", ["minilm", "minilm_xenova"])
@pytest.mark.parametrize(("batch", "length"), [(1, 1), (3, 17)])
def test_other_sentence_shapes(inlay, name, batch, length):
    check(inlay, replace(catalog.load(name), inputs=samples.sentences(batch, length)), {"fallback": False})


@pytest.mark.large
def test_most_short_int8_sentences_agree_closely(inlay):
    """One flipped rounding moves any runtime by a tenth on this model; short sentences seldom have one."""
    path = catalog.load("minilm_xenova_int8").path
    oracle = peers.oracle(path)
    batch = samples.sentences(7, 3)
    rows = [{name: values[row : row + 1] for name, values in batch.items()} for row in range(7)]
    errors = [
        samples.relative_error(inlay.run(path, row, {"fallback": False})[0], oracle.run(row)[0])
        for row in rows
    ]
    assert np.median(errors) < 1e-4


def test_other_picture_shape(inlay):
    pictures = np.clip(128 + 50 * samples.images(2, 96, 160), 0, 255)
    check(inlay, replace(catalog.load("yunet_n_dynamic"), inputs={"input": pictures}), {"fallback": False})
