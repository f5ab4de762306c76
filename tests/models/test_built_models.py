"""Whole networks that the tests build themselves, against ONNX Runtime."""

import built_models
import pytest

from tools import samples
from tools.compare import right_answer
from tools.driver import on_backend

FLOAT_MODELS = ["cnn", "encoder"]


def check(inlay, model, backend, tolerance=samples.FP32_TOLERANCE, **more):
    """Gives the steps' operators, all of which ran on `backend`."""
    options = on_backend(backend, fallback=False, **more)
    nodes = inlay.inspect(model.path, model.inputs, options)["nodes"]
    assert {node["backend"] for node in nodes} == {backend}
    right_answer(model, tolerance).check(inlay.run(model.path, model.inputs, options))
    return [node["op"] for node in nodes]


@pytest.mark.parametrize("backend", ["reference", "cpu", "opencl"])
@pytest.mark.parametrize("name", built_models.MODELS)
def test_a_back_end_runs_the_whole_model(inlay, tmp_path, name, backend):
    operators = check(inlay, built_models.save(name, tmp_path), backend)
    if name == "encoder":
        assert sum(op.startswith("Attention") for op in operators) == 2
    else:
        assert not [op for op in operators if op.startswith(("BatchNormalization", "Relu"))]


@pytest.mark.parametrize("name", FLOAT_MODELS)
def test_opencl_in_half_precision(inlay, tmp_path, name):
    check(inlay, built_models.save(name, tmp_path), "opencl", samples.FP16_TOLERANCE, precision="fp16")


@pytest.mark.parametrize("name", built_models.MODELS)
def test_the_graph_as_imported(inlay, tmp_path, name):
    check(inlay, built_models.save(name, tmp_path), "reference", rewrite=False)


@pytest.mark.parametrize("name", built_models.MODELS)
@pytest.mark.parametrize(("batch", "size", "threads"), [(1, 9, 1), (3, 61, 3)])
def test_other_shapes_and_threads(inlay, tmp_path, name, batch, size, threads):
    check(inlay, built_models.save(name, tmp_path, batch, size), "cpu", cpu={"threads": threads})


@pytest.mark.parametrize("name", built_models.MODELS)
def test_a_compiled_model_and_a_cached_one(inlay, tmp_path, name):
    model, compiled = built_models.save(name, tmp_path), tmp_path / "model.inlay"
    answer, cached = right_answer(model), {"cache": {"dir": str(tmp_path / "cache")}}
    inlay.on_model("compile", model.path, None, None, "-o", compiled)
    assert inlay.inspect(compiled)["precompiled"]
    answer.check(inlay.run(compiled, model.inputs))
    assert [inlay.inspect(model.path, None, cached)["cache"] for _ in range(2)] == ["miss", "hit"]
    answer.check(inlay.run(model.path, model.inputs, cached))


@pytest.mark.parametrize("name", FLOAT_MODELS)
def test_the_arena_is_near_the_peak_of_live_bytes(inlay, tmp_path, name):
    model = built_models.save(name, tmp_path, size=64)
    memory = inlay.inspect(model.path, model.inputs)["memory"]
    assert 0 < memory["peak_live_bytes"] <= memory["arena_bytes"] <= 1.15 * memory["peak_live_bytes"]
