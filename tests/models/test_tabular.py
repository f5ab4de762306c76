"""Real exports of scikit-learn, XGBoost and LightGBM, beside ONNX Runtime."""

import json

import numpy as np
import pytest

from tools import catalog
from tools.driver import InlayError, on_backend
from tools.peers import OnnxRuntime
from tools.samples import FP32_TOLERANCE, relative_error

NEEDS_FALLBACK = {
    "reference": (),
    # It multiplies no matrices of doubles.
    "cpu": ("logistic-double",),
    # It takes no doubles, and ranks no rows whose length only a loop decides.
    "opencl": ("forest-double", "logistic-double", "lightgbm-poisson", "neighbours-two", "neighbours-words"),
}


def compare(inlay, model, options):
    inputs = {"X": np.load(model.with_suffix(".npy"))}
    peer = OnnxRuntime(model)
    metadata = inlay.inspect(model)["metadata"]
    outputs = zip(
        peer.session.get_outputs(), inlay.run(model, inputs, options), peer.run(inputs), strict=True
    )
    for port, got, want in outputs:
        labels = json.loads(metadata.get(f"labels {port.name}", "[]"))
        if isinstance(want, list):
            want = np.float32([[row[label] for label in labels] for row in want])
        elif want.dtype == object:
            want = np.vectorize(labels.index)(want)
        assert got.dtype == want.dtype, port.name
        assert relative_error(got, want) <= (FP32_TOLERANCE if want.dtype.kind == "f" else 0), port.name


@pytest.mark.large
@pytest.mark.parametrize("backend", ["reference", "cpu", "opencl"])
def test_exports_agree_with_onnx_runtime(inlay, backend):
    models, faults = sorted(catalog.exported("tabular").glob("*.onnx")), []
    assert len(models) > 60
    for model in models:
        options = on_backend(backend, fallback=model.stem in NEEDS_FALLBACK[backend])
        try:
            compare(inlay, model, options)
        except (AssertionError, InlayError) as error:
            faults.append(f"{model.stem}: {error}")
    assert not faults, "\n".join(faults)
