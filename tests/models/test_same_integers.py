"""A fully quantised model gives the same bits on every back end, instruction set and number of threads."""

import numpy as np
import onnx
import pytest

from tests.formats.onnx.onnx_models import model, node
from tests.models import built_models
from tests.models.quantised_graphs import FORMS, RandomGraph
from tools import catalog
from tools.driver import on_backend

EVERY_CPU = [
    on_backend("cpu", cpu={"gemm": "own", "isa": isa, "threads": threads})
    for isa in ("baseline", "avx2", "avx512", "amx")
    for threads in (1, 3)
]
OPENCL = [on_backend("opencl")]
SHARED = [name for name in catalog.SHARED_MODELS if name.endswith("int8")]


def large(*values):
    return pytest.param(*values, marks=pytest.mark.large)


def run_on_one(inlay, path, inputs, options):
    """Without fallback, a load fails unless the one back end takes every node."""
    return inlay.run(path, inputs, {**options, "fallback": False})


def check_same(inlay, path, inputs, settings):
    wanted = run_on_one(inlay, path, inputs, on_backend("reference"))
    assert sum(len(np.unique(want)) for want in wanted) > len(wanted), "the outputs are constant"
    for options in settings:
        got = run_on_one(inlay, path, inputs, options)
        differing = {
            index: f"{np.count_nonzero(mine != want)} of {want.size}"
            for index, (mine, want) in enumerate(zip(got, wanted, strict=True))
            if mine.tobytes() != want.tobytes()
        }
        assert not differing, options
    nodes = inlay.inspect(path, inputs, settings[0])["nodes"]
    assert [*{node["backend"] for node in nodes}] == settings[0]["backends"]


@pytest.mark.parametrize("seed", [*range(3), *map(large, range(3, 40))])
@pytest.mark.parametrize("form", FORMS, ids="-".join)
def test_random_graphs_on_cpu(inlay, tmp_path, form, seed):
    check_same(inlay, *RandomGraph(form, seed).save(tmp_path), EVERY_CPU)


@pytest.mark.parametrize(
    ("form", "seed"),
    [
        (form, seed) if (form, seed) == (("qdq", "int8"), 0) else large(form, seed)
        for form in FORMS
        for seed in range(3)
    ],
    ids=lambda value: "-".join(value) if isinstance(value, tuple) else None,
)
def test_random_graphs_on_opencl(inlay, tmp_path, form, seed):
    check_same(inlay, *RandomGraph(form, seed).save(tmp_path), OPENCL)


@pytest.mark.parametrize("seed", [*range(4), *map(large, range(4, 40))])
@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16"])
def test_each_operator_is_within_a_step_of_its_specification(inlay, tmp_path, dtype, seed):
    """Without rewrites, `reference` dequantises, applies the float operator in float64, and quantises."""
    path, inputs = RandomGraph(("qdq", dtype), seed, flat=True).save(tmp_path)
    specified = run_on_one(inlay, path, inputs, on_backend("reference", rewrite=False))
    got = run_on_one(inlay, path, inputs, on_backend("reference"))
    errors = [np.abs(mine.astype(int) - want).max() for mine, want in zip(got, specified, strict=True)]
    assert max(errors) <= 1, errors


@pytest.mark.parametrize("name", [*SHARED, "resnet50_qdq"])
def test_real_models_on_cpu(inlay, name):
    loaded = catalog.load(name)
    check_same(inlay, loaded.path, loaded.inputs, EVERY_CPU)


@pytest.mark.parametrize("name", [name if "kws" in name else large(name) for name in SHARED])
def test_real_models_on_opencl(inlay, name):
    loaded = catalog.load(name)
    check_same(inlay, loaded.path, loaded.inputs, OPENCL)


def test_a_network_with_float_ports(inlay, tmp_path):
    built = built_models.save("cnn_qdq", tmp_path)
    check_same(inlay, built.path, built.inputs, EVERY_CPU + OPENCL)


def test_quantising_rounds_the_quotient_correctly(inlay, tmp_path):
    """Each input is a tie or next to one, and some are subnormal."""
    scales = np.float32([0.1, 0.037, 3, 1.7e-38, 4.3e33])
    ties = (np.arange(-2000, 2000) + 0.5).astype(np.float32)[:, None] * scales
    x = np.stack([np.nextafter(ties, -np.inf), ties, np.nextafter(ties, np.inf)])
    x[0, :3] = np.float32([[np.nan], [np.inf], [-np.inf]])
    nodes = [node("QuantizeLinear", "x scales zeros", "y", axis=2)]
    constants = {"scales": scales, "zeros": np.full(len(scales), 7, np.int16)}
    onnx.save(model(nodes, {"x": x}, constants, "y", opset=21), tmp_path / "model.onnx")
    want = np.clip(np.nan_to_num(np.rint(x / scales)) + 7, -32768, 32767)
    for options in [on_backend("reference"), *EVERY_CPU, *OPENCL]:
        assert np.array_equal(run_on_one(inlay, tmp_path / "model.onnx", {"x": x}, options)[0], want), options
