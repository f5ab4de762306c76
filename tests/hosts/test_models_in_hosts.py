"""Whole models inside their own hosts, against those hosts alone."""

import built_models
import numpy as np
import pytest
from test_streams import STATE, stream

from tools import catalog, peers, samples
from tools.compare import Answer, right_answer
from tools.driver import on_backend
from tools.hosts import hosted

ALWAYS_ON_OPENCL = ("mlperf_tiny_resnet_float", "mnist_cntk")


def check(model, backend, dump):
    host, answer = hosted(model.path, on_backend(backend, **dump.options)), right_answer(model)
    answer.check(host.run(model.inputs))
    if model.path.suffix == ".tflite":
        host.interpreter.reset_all_variables()
    # From the second run on, outputs whose sizes are open are written in place too.
    answer.check(host.run(model.inputs))
    assert (dump.loads(), dump.runs()) == (1, 2)
    heavy = ("Conv", "MatMul", "Gemm", "Attention", "LSTM", "GRU")
    assert {place for operator, place in dump.steps() if operator.startswith(heavy)} == {backend}


@pytest.mark.parametrize("name", [*catalog.SHARED_MODELS, "resnet50", "resnet50_qdq", "minilm", "distilgpt2"])
def test_on_cpu(name, dump):
    check(catalog.load(name), "cpu", dump)


@pytest.mark.parametrize(
    "name",
    [
        name if name in ALWAYS_ON_OPENCL else pytest.param(name, marks=pytest.mark.large)
        for name in catalog.SHARED_MODELS
    ],
)
def test_on_opencl(name, dump):
    check(catalog.load(name), "opencl", dump)


@pytest.mark.parametrize("name", built_models.MODELS)
def test_built_model(name, dump, tmp_path):
    check(built_models.save(name, tmp_path), "cpu", dump)


@pytest.mark.parametrize(
    ("name", "kept"),
    [
        ("mlperf_tiny_resnet_int8", "ADD"),
        ("palm_detection_lite_fp16", "RESIZE_BILINEAR"),
        ("mnist_lstm_float", "FULLY_CONNECTED"),
        ("ultraface_rfb_320", "Concat"),
        ("shufflenet_v2_int8", "Transpose"),
        ("silero_vad", "If"),
        ("gtcrn_stream", "GRU"),
    ],
)
def test_shared_with_the_host(name, kept, dump):
    model = catalog.load(name)
    host = hosted(model.path, {"host.keep": [kept], **dump.options}, whole=False)
    right_answer(model).check(host.run(model.inputs))
    assert dump.runs() >= 1 + (name != "mnist_lstm_float")
    if model.path.suffix == ".onnx":
        assert kept in host.placement()[1]


@pytest.mark.parametrize("name", STATE)
def test_state_in_tensors(name):
    model = catalog.load(name)
    want = stream(name, peers.oracle(model.path).run)
    tolerance = samples.QUANTISED_TOLERANCE if model.quantised else samples.FP32_TOLERANCE
    Answer(want, [tolerance] * len(want)).check(stream(name, hosted(model.path).run))


def test_other_picture_shapes(dump):
    path = catalog.load("yunet_n_dynamic").path
    host = hosted(path, dump.options)
    for shape in [(1, 64, 64), (2, 96, 160), (2, 96, 160), (1, 64, 64)]:
        model = catalog.Model(path, {"input": np.clip(128 + 50 * samples.images(*shape), 0, 255)})
        right_answer(model).check(host.run(model.inputs))
    assert (dump.loads(), dump.runs()) == (1, 4)
