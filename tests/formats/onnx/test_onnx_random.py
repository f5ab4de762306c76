"""The random operators: their distributions, and when their numbers repeat."""

import numpy as np
import pytest
from onnx_models import graph, model, node, port

from tools.driver import on_backend

COUNT = 40_000
ZEROS = {"x": np.zeros(COUNT, np.float32)}
CHANCES = np.array([0.1, 0.6, 0.3], np.float32)


@pytest.fixture(autouse=True)
def seeded(check):
    """Fresh numbers would fail these statistics now and then. test_verify.py runs without a seed."""
    check.options = {**(check.options or {}), "seed": 1}


@pytest.mark.parametrize(
    ("operator", "mean", "deviation", "below_mean_plus_deviation"),
    [
        (node("RandomNormal", "", shape=[COUNT], mean=2.0, scale=3.0), 2, 3, 0.8413),
        (node("RandomNormalLike", "x"), 0, 1, 0.8413),
        (node("RandomUniform", "", shape=[200, 200], low=-1.0, high=5.0), 2, 6 / 12**0.5, 0.7887),
        (node("RandomUniformLike", "x", seed=3.0), 0.5, 1 / 12**0.5, 0.7887),
    ],
)
def test_distribution(check, operator, mean, deviation, below_mean_plus_deviation):
    standard = (check.run(model(operator, ZEROS), ZEROS)[0].flatten() - mean) / deviation
    assert standard.size == COUNT
    assert (standard.mean(), standard.std()) == pytest.approx((0, 1), abs=0.02)
    assert (standard < 1).mean() == pytest.approx(below_mean_plus_deviation, abs=0.01)
    assert abs(np.corrcoef(standard[1:], standard[:-1])[0, 1]) < 0.02


def test_bernoulli(check):
    inputs = {"x": np.tile(CHANCES, (COUNT, 1))}
    assert check.run(model(node("Bernoulli", "x"), inputs), inputs)[0].mean(0) == pytest.approx(
        CHANCES, abs=0.01
    )


def test_multinomial(check):
    inputs = {"x": np.log(CHANCES)[None] + 5}
    [classes] = check.run(model(node("Multinomial", "x", sample_size=COUNT), inputs), inputs)
    assert np.bincount(classes[0]) / COUNT == pytest.approx(CHANCES, abs=0.01)


def test_numbers_differ_between_nodes_and_between_runs_of_one_runner(check):
    proto = model(
        [node("RandomNormalLike", "x", "a"), node("RandomNormalLike", "x", "b")], ZEROS, outputs="a b"
    )
    first, other = check.run(proto, ZEROS)
    second, _ = check.inlay.run(check.path, ZEROS, check.options, repeat=2)
    assert np.abs(np.corrcoef([first, other, second]) - np.eye(3)).max() < 0.02
    np.testing.assert_array_equal(check.run(proto, ZEROS)[0], first)


def in_a_branch_in_a_loop(**attributes):
    """Three trips, each of which draws in a branch."""
    drawn = graph([node("RandomNormalLike", "x", "a", **attributes)], outputs=[port("a")])
    other = graph([node("Neg", "x", "b")], outputs=[port("b")])
    nodes = [node("Identity", "go", "again"), node("If", "go", "item", then_branch=drawn, else_branch=other)]
    body = graph(nodes, [port("i", np.int64, []), port("go", bool, [])], [port("again", bool), port("item")])
    return model(node("Loop", "n -", body=body), ZEROS, {"n": np.int64(3)})


@pytest.mark.parametrize("backend", ["reference", "cpu", "opencl"])
def test_numbers_in_a_subgraph_differ_between_trips_and_runs(check, backend):
    check.options |= on_backend(backend)
    [first] = check.run(in_a_branch_in_a_loop(), ZEROS)
    [second] = check.inlay.run(check.path, ZEROS, check.options, repeat=2)
    assert first.std(1) == pytest.approx(1, abs=0.02)
    assert np.abs(np.corrcoef([*first, *second]) - np.eye(6)).max() < 0.03


@pytest.mark.parametrize("attributes", [{}, {"seed": 2.0}], ids=str)
def test_only_a_seed_repeats_the_numbers_of_a_subgraph(check, attributes):
    check.options = None
    first, second = (check.run(in_a_branch_in_a_loop(**attributes), ZEROS)[0] for _ in range(2))
    assert np.array_equal(first, second) == bool(attributes)
