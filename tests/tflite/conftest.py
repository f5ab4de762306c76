"""Fixtures that run a generated model in Inlay."""

import numpy as np
import pytest

from tools.driver import InlayError, on_backend
from tools.samples import relative_error


class Checker:
    def __init__(self, inlay, folder):
        self.inlay, self.path = inlay, folder / "model.tflite"

    def save(self, model):
        self.path.write_bytes(model if isinstance(model, bytes) else model.bytes())
        return self.path

    def __call__(self, model, want=None, repeat=1, feeds=None, tolerance=None, content=None):
        """Both host back ends agree with LiteRT, or with `want`. Quantised outputs may be one step off."""
        want = model.in_litert(repeat, feeds) if want is None else want
        path = self.save(content or model)
        for backend in ("reference", "cpu"):
            got = self.inlay.run(path, feeds or model.feeds, on_backend(backend), repeat)
            for tensor, mine, theirs in zip(model.table.outputs, got, want, strict=True):
                assert (mine.dtype, mine.shape) == (theirs.dtype, theirs.shape), backend
                scale = model.table.tensors[tensor].quantization
                if tolerance is not None:
                    zero = float(scale.zeroPoint[0]) if scale else 0
                    assert relative_error(mine - zero, theirs - zero) <= tolerance, backend
                elif mine.dtype.kind == "f":
                    bound = 2e-3 if mine.dtype == np.float16 else 2e-5
                    np.testing.assert_allclose(mine, theirs, rtol=bound, atol=bound, err_msg=backend)
                elif scale:
                    np.testing.assert_allclose(np.int64(mine), np.int64(theirs), atol=1, err_msg=backend)
                else:
                    np.testing.assert_array_equal(mine, theirs, err_msg=backend)

    def refusal(self, model, feeds=None):
        """The message with which a model is refused."""
        with pytest.raises(InlayError) as failure:
            self.inlay.run(self.save(model), feeds or getattr(model, "feeds", {}))
        assert failure.value.status == 1, failure.value
        return failure.value.message


@pytest.fixture
def check(inlay, tmp_path):
    return Checker(inlay, tmp_path)
