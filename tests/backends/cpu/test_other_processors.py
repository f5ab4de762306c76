"""Models, stored files and caches on other x86 processors, which QEMU emulates."""

import itertools
import platform
import shutil
from dataclasses import dataclass

import numpy as np
import onnx
import pytest

from tests.formats.onnx.onnx_models import floats, integers, model, node
from tools import catalog
from tools.compare import right_answer
from tools.driver import Inlay
from tools.samples import relative_error

pytestmark = pytest.mark.skipif(
    platform.machine() != "x86_64" or not shutil.which("qemu-x86_64"), reason="needs qemu-user on x86-64"
)

PROCESSORS = ["host", "Haswell", "Skylake-Client", "EPYC", "Nehalem", "qemu64"]


@dataclass(frozen=True)
class Emulated(Inlay):
    processor: str = "host"

    def call(self, *arguments):
        if self.processor == "host":
            return super().call(*arguments)
        return Inlay("qemu-x86_64").call("-cpu", self.processor, self.program, *arguments)


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """A model with each kind of pack, its inputs, and its outputs on `reference`."""
    nodes = [
        node("QLinearConv", "q s z dense s z step z", "int8", pads=[1] * 4),
        node("QLinearConv", "q s z pointwise s z step z", "int8_pointwise"),
        node("QLinearConv", "q s z small s z step z", "int8_clipped"),
        node("QLinearConv", "q s z depthwise s z step z", "int8_depthwise", group=32),
        node("Conv", "x filter", "winograd", pads=[1] * 4),
        node("Flatten", "x", "row"),
        node("DequantizeLinear", "matrix s z", "real_matrix"),
        node("MatMul", "row real_matrix", "narrow"),
    ]
    constants = {
        "s": np.float32(0.01),
        "step": np.float32(0.2),
        "z": np.int8(0),
        "dense": integers(np.int8, 32, 32, 3, 3),
        "pointwise": integers(np.int8, 64, 32, 1, 1),
        "small": integers(np.int8, 48, 32, 1, 1) // 8,
        "depthwise": integers(np.int8, 32, 1, 3, 3),
        "filter": floats(32, 32, 3, 3),
        "matrix": integers(np.int8, 32 * 12 * 12, 8),
    }
    inputs = {"q": integers(np.int8, 1, 32, 12, 12), "x": floats(1, 32, 12, 12)}
    path = tmp_path_factory.mktemp("mixed") / "model.onnx"
    outputs = "int8 int8_pointwise int8_clipped int8_depthwise winograd narrow"
    onnx.save(model(nodes, inputs, constants, outputs), path)
    return path, inputs, Inlay().run(path, inputs, {"backends": ["reference"]})


def assert_right(got, want):
    for mine, theirs in zip(got, want, strict=True):
        if theirs.dtype == np.int8:
            assert np.array_equal(mine, theirs)
        else:
            assert relative_error(mine, theirs) < 1e-4


@pytest.mark.parametrize("maker", PROCESSORS)
def test_a_compiled_file_is_right_everywhere(mixed, tmp_path, maker):
    path, inputs, want = mixed
    compiled = tmp_path / "model.inlay"
    Emulated(processor=maker).on_model("compile", path, None, None, "-o", compiled)
    assert Emulated(processor=maker).inspect(compiled)["precompiled"]
    for processor in PROCESSORS:
        assert_right(Emulated(processor=processor).run(compiled, inputs), want)


def test_a_cache_is_right_everywhere(mixed, tmp_path):
    path, inputs, want = mixed
    options = {"backends": ["cpu"], "fallback": False, "cache": {"dir": str(tmp_path)}}
    turns = [*PROCESSORS, "Skylake-Client", "Haswell", "Haswell"]
    uses = {}
    for before, processor in itertools.pairwise([None, *turns]):
        figures, got = Emulated(processor=processor).bench(
            path, inputs, options, "--runs", "1", "--seconds", "0"
        )
        assert_right(got, want)
        uses[before, processor] = figures["cache"]
    # These two have the same instructions, and pack int8 weights differently.
    assert uses["Haswell", "Skylake-Client"] == uses["Skylake-Client", "Haswell"] == "miss"
    assert uses["Haswell", "Haswell"] == "hit"


@pytest.mark.parametrize("name", catalog.SHARED_MODELS)
def test_real_models_need_only_sse2(name):
    loaded = catalog.load(name)
    right_answer(loaded).check(Emulated(processor="qemu64").run(loaded.path, loaded.inputs))
