"""What the package takes as an input, and what it gives back."""

import array
import gc
import tracemalloc
import types

import ml_dtypes
import numpy as np
import pytest
from small_models import model_of, node, port, unary

inlay = pytest.importorskip("inlay_runtime")

GRID = np.arange(12, dtype=np.float32).reshape(3, 4)
TYPES = "float16 float32 float64 int8 uint8 int16 uint16 int32 uint32 int64 uint64 bool"


class OnlyDlpack:
    def __init__(self, values):
        self.values = values

    def __dlpack__(self, **options):
        return self.values.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.values.__dlpack_device__()


def read_only(values):
    values = values.copy()
    values.flags.writeable = False
    return values


@pytest.fixture(scope="module")
def negate():
    return inlay.load(unary("Neg"))


@pytest.mark.parametrize("dtype", [*TYPES.split(), ml_dtypes.bfloat16])
def test_every_type_goes_through(dtype):
    model, x = inlay.load(unary("Transpose", dtype)), (GRID % 5).astype(dtype)
    assert model.inputs[0].dtype == x.dtype
    for given in (x, np.asfortranarray(x), x.astype(np.float64).tolist() if x.dtype != bool else x.tolist()):
        (y,) = model.run({"x": given})
        assert y.dtype == x.dtype
        assert np.array_equal(y, x.T)


@pytest.mark.parametrize(
    "given",
    [
        read_only(GRID),
        np.asfortranarray(GRID),
        GRID[::-1, ::-1].copy()[::-1, ::-1],
        GRID.repeat(2, 1)[:, ::2],
        GRID.astype(">f4"),
        np.frombuffer(b"\0" + GRID.tobytes(), np.float32, offset=1).reshape(3, 4),
        GRID.view(np.matrix),
        memoryview(GRID),
        memoryview(array.array("f", range(12))).cast("B").cast("f", (3, 4)),
        OnlyDlpack(GRID),
        OnlyDlpack(read_only(GRID)),
        OnlyDlpack(np.asfortranarray(GRID)),
        GRID.tolist(),
        [range(4), (4, 5, 6, 7), GRID[2]],
    ],
    ids=lambda given: type(given).__name__,
)
def test_any_layout_gives_the_same_answer(negate, given):
    assert np.array_equal(negate.run({"x": given})[0], -GRID)


def test_broadcast_empty_and_scalar_inputs(negate):
    assert np.array_equal(negate.run({"x": np.broadcast_to(GRID[0], (2, 4))})[0], -GRID[[0, 0]])
    assert negate.run({"x": np.zeros((0, 4), np.float32)})[0].shape == (0, 4)
    scalar = inlay.load(unary("Neg", shape=[]))
    for given in (2, 2.0, np.float32(2), np.array(2, np.float32)):
        (y,) = scalar.run(types.MappingProxyType({"x": given}))
        assert (y.shape, y.dtype, y) == ((), np.float32, -2)


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        ({"x": GRID.astype(np.float64)}, "has type float32, but was given float64"),
        ({"x": GRID.astype(np.uint8)}, "was given uint8"),
        ({"x": GRID.astype(np.complex64)}, "complex64"),
        ({"x": GRID.astype(object)}, "object"),
        ({"x": OnlyDlpack(GRID.astype(np.complex64))}, "of one of Inlay's types"),
        ({"x": GRID[0]}, r"was given \[4\]"),
        ({"x": np.zeros([1] * 20, np.float32)}, "has shape"),
        ({"x": [[1, 2], [3]]}, "makes no array"),
        ({"x": [["1"]]}, "not such numbers"),
        ({"x": [[1e300]]}, "cannot hold 1e"),
        ({"x": None}, "not NoneType"),
        ({"x": "cat.png"}, "not str"),
        ({"z": [[1.0]]}, "no input named 'z'"),
        ({0: GRID}, "must be a str"),
        ({}, "was not given"),
        (GRID, r"as \{'x': ...\}"),
        (None, r"as \{'x': ...\}"),
    ],
)
def test_a_wrong_input_is_refused(negate, inputs, words):
    with pytest.raises(inlay.InvalidArgumentError, match=words):
        negate.run(inputs)


@pytest.mark.parametrize("number", [1.5, 256, -1, float("nan"), 2**70])
def test_a_number_is_not_bent_to_fit_an_integer(number):
    with pytest.raises(inlay.InvalidArgumentError, match="has type uint8"):
        inlay.load(unary("Identity", np.uint8)).run({"x": [[number]]})


@pytest.mark.parametrize("wrap", [np.asarray, read_only, OnlyDlpack, memoryview, np.asfortranarray])
def test_only_a_scattered_input_is_copied(negate, wrap):
    given = wrap(np.ones((512, 512), np.float32))
    negate.run({"x": given})
    tracemalloc.start()
    negate.run({"x": given})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (peak > 1 << 20) == (wrap is np.asfortranarray)


@pytest.mark.parametrize("size", [2, 256])
@pytest.mark.parametrize("through_runner", [False, True])
def test_outputs_are_independent_and_outlive_everything(size, through_runner):
    nodes = [node("Neg", ["x"], ["a"]), node("Identity", ["a"], ["b"]), node("Identity", ["x"], ["c"])]
    model = inlay.load(model_of(nodes, [port("x", shape=[size, size])], [port(name) for name in "abc"]))
    runs = model.runner() if through_runner else model
    x = np.ones((size, size), np.float32)
    first = runs.run({"x": x})
    second = runs.run({"x": first[0]})
    model.unload()
    del model, runs
    gc.collect()
    for number, output in enumerate(first + second):
        output += number
    x += 100
    assert [np.unique(output).item() for output in first + second] == [-1, 0, 3, 4, 5, 4]
    assert np.shares_memory(np.from_dlpack(first[0]), first[0])
