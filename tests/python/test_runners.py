"""Runners: state, and bound arrays."""

import gc

import numpy as np
import pytest
from small_models import accumulator, unary

inlay = pytest.importorskip("inlay_runtime")


@pytest.fixture(params=[2, 8192])
def size(request):
    return request.param


def test_state_is_carried_saved_and_reset(size):
    model = inlay.load(accumulator(size), state={"total": "sum"})
    runner, ones = model.runner(), np.ones(size, np.float32)
    results = [runner.run({"x": ones}), runner.run(), runner.run({"x": 2 * ones})]
    assert [[np.unique(output).item() for output in run] for run in results] == [[1, 0.5], [2, 1], [4, 2]]
    saved = runner.save()
    assert [(name, value[0]) for name, value in saved] == [("total", 4)]
    runner.reset()
    assert [output[0] for output in runner.run(outputs=["half", "sum", "half"])] == [1, 2, 1]
    runner.restore(saved)
    assert runner.run()[0][0] == 6
    runner.restore({"total": [10] * size})
    assert model.runner(share_state_with=runner).run({"x": ones})[0][0] == 11
    assert runner.run()[0][0] == 13
    assert runner.profile().steps
    assert runner.save()[0][1][0] == 15
    assert model.run({"x": ones})[0][0] == 1


def test_bound_arrays_are_used_in_place_and_kept_alive(size):
    runner = inlay.load(unary("Neg")).runner()
    x, y = np.ones((1, size), np.float32), np.zeros((1, size), np.float32)
    runner.bind("x", x)
    runner.bind("y", y)
    runner.forbid_copies()
    assert [runner.copy_reason("x"), runner.copy_reason("y")] == [None, None]
    x *= 3
    assert runner.run()[0] is y
    assert (y == -3).all()
    del x, y
    gc.collect()
    others = [np.full((1, size), 7, np.float32) for _ in range(4)]
    assert (runner.run()[0] == -3).all()
    assert (np.array(others) == 7).all()


def test_what_cannot_be_used_in_place_is_not_bound():
    runner = inlay.load(unary("Neg")).runner()
    grid = np.ones((2, 3), np.float32)
    for given in (grid.T, grid.tolist(), grid.astype(">f4")):
        with pytest.raises(inlay.InvalidArgumentError, match="would have to be copied"):
            runner.bind("x", given)
    with pytest.raises(inlay.InvalidArgumentError, match="read-only"):
        runner.bind("y", np.frombuffer(grid.tobytes(), np.float32).reshape(2, 3))
    with pytest.raises(inlay.InvalidArgumentError, match="is an output"):
        runner.run({"x": grid, "y": grid})
    with pytest.raises(inlay.InvalidArgumentError, match="no output named 'z'"):
        runner.run(outputs=["z"])
    assert runner.run({"x": grid.T})[0].shape == (3, 2)
    runner.forbid_copies()
    with pytest.raises(inlay.InvalidArgumentError, match="would have to be copied"):
        runner.run({"x": grid.T})
