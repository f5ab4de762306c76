"""The real models through the package, against ONNX Runtime or LiteRT."""

import pytest

from tools import catalog
from tools.compare import right_answer
from tools.driver import on_backend

inlay = pytest.importorskip("inlay_runtime")

HEAVY_OPERATORS = ("Conv", "MatMul", "Gemm", "Attention", "LSTM", "GRU")
# PoCL takes long to compile kernels.
CASES = [
    pytest.param(
        name, backend, marks=pytest.mark.large if backend == "opencl" and name != "mnist_cntk" else ()
    )
    for backend in ("cpu", "opencl")
    for name in catalog.SHARED_MODELS
]


@pytest.mark.parametrize(("name", "backend"), CASES)
def test_it_is_right(name, backend):
    case = catalog.load(name)
    answer, model = right_answer(case), inlay.load(case.path, **on_backend(backend))
    assert {node.backend for node in model.info.nodes if node.op.startswith(HEAVY_OPERATORS)} == {backend}
    for runs in (model, model, model.runner()):
        answer.check(runs.run(case.inputs))
