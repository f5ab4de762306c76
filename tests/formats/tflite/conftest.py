"""Fixtures that run a generated model in Inlay."""

import re

import numpy as np
import pytest

from tools import hosts
from tools.driver import InlayError, on_backend
from tools.samples import relative_error

# What the delegate leaves to LiteRT. It must take every node of a model that has none of these.
LEFT_BY_DELEGATE = re.compile(r"resource|a delegate cannot see|Inlay's input or output|only version 2")


def through_delegate(path, feeds, repeat):
    """Inlay's outputs inside LiteRT; None for a model that LiteRT cannot read or must help to run."""
    if not hosts.DELEGATE.exists():
        return None
    try:
        host = hosts.InLiteRt(path.read_bytes())
    except Exception as error:
        if "Inlay: " in str(error) and not LEFT_BY_DELEGATE.search(str(error)):
            raise
        return None
    return [host.run(feeds) for _ in range(repeat)][-1]


class Checker:
    def __init__(self, inlay, folder, run_on_opencl=None):
        self.inlay, self.path, self.run_on_opencl = inlay, folder / "model.tflite", run_on_opencl

    def save(self, model):
        self.path.write_bytes(model if isinstance(model, bytes) else model.bytes())
        return self.path

    def __call__(self, model, want=None, repeat=1, feeds=None, tolerance=None, content=None):
        """The back ends agree with LiteRT, or with `want`. Quantised outputs may be one step off."""
        want = model.in_litert(repeat, feeds) if want is None else want
        path = self.save(content or model)
        for backend in ("opencl",) if self.run_on_opencl else ("reference", "cpu", "delegate"):
            if self.run_on_opencl:
                got = self.run_on_opencl(path, feeds or model.feeds, repeat)
            elif backend == "delegate":
                if (got := through_delegate(path, feeds or model.feeds, repeat)) is None:
                    continue
            else:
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


@pytest.fixture(params=["host", "opencl"])
def check_on_each(inlay, tmp_path, run_on_opencl, request):
    """Once for `reference` and `cpu`, and once for `opencl`."""
    return Checker(inlay, tmp_path, run_on_opencl if request.param == "opencl" else None)


# Each new kernel takes PoCL a second or so to compile, so only these run on it by default.
ALWAYS_ON_OPENCL = re.compile(
    r"-(ADD|CONV_2D|DEPTHWISE_CONV_2D|FULLY_CONNECTED|MEAN|RESIZE_BILINEAR|SOFTMAX)-1-int8"
    r"|-(BATCH_MATMUL|GATHER_ND|MIRROR_PAD|STRIDED_SLICE|TRANSPOSE_CONV)-1-changing"
    r"|test_variables_carry_over.*3|test_while_with_a_growing_value|test_nearest_neighbour.*mode2-int8"
)


def pytest_itemcollected(item):
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    if parameters.get("check_on_each") == "opencl" and not ALWAYS_ON_OPENCL.search(item.name):
        item.add_marker(pytest.mark.large)
