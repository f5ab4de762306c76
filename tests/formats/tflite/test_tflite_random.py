"""The random operators. With a seed they give LiteRT's own numbers."""

import numpy as np
import pytest
from tflite_builder import Model, ints, normal, options

from tools.driver import on_backend

SEEDED = options("Random", seed=-87654321, seed2=(3 << 40) + 17)
LOGITS = normal(3, 9)
LOGITS[0, :4], LOGITS[1, 8], LOGITS[2, 3] = -np.inf, np.nan, np.inf


@pytest.mark.parametrize("runs", [1, 3])
@pytest.mark.parametrize("name", ["RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL"])
def test_seeded_numbers(name, runs, check_on_each):
    model = Model()
    fixed = model.op(name, [ints(3, 7)], SEEDED)
    check_on_each(
        model.give(fixed, model.op(name, [model.input(ints(5))], options("Random", seed2=1))), repeat=runs
    )


@pytest.mark.parametrize(("dtype", "runs"), [("int64", 1), ("int32", 3)])
def test_seeded_samples(dtype, runs, check_on_each):
    model = Model()
    samples = model.op("MULTINOMIAL", [model.input(LOGITS), np.int32(21)], SEEDED, dtype)
    check_on_each(model.give(samples), repeat=runs)


def in_loop(settings):
    """Each of two trips moves `last` to `before`, and draws it again."""
    model = Model()
    test, body = model.subgraph(), model.subgraph()
    (trip, _, _), (count, _, last) = (
        [g.parameter("int32"), g.parameter(shape=[6]), g.parameter(shape=[6])] for g in (test, body)
    )
    test.give(test.op("LESS", [trip, np.int32(2)], dtype="bool"))
    body.give(
        body.op("ADD", [count, np.int32(1)], options("Add"), "int32"), body.op("ABS", [last], shape=[6])
    )
    body.give(body.op("RANDOM_UNIFORM", [ints(6)], settings, shape=[6]))
    inputs = [model.input(np.int32(0)), model.input(normal(6)), model.input(normal(6))]
    outputs = [model.tensor("int32"), model.tensor(shape=[6]), model.tensor(shape=[6])]
    model.operator("WHILE", inputs, outputs, options("While", cond_subgraph_index=1, body_subgraph_index=2))
    return model.give(*outputs[1:])


def test_seeded_numbers_in_a_loop(check_on_each):
    check_on_each(in_loop(SEEDED))


def test_a_loop_without_a_seed_never_repeats(inlay, check):
    model = in_loop(options("Random"))
    numbers = [inlay.run(check.save(model), model.feeds) for _ in range(2)]
    assert len(np.unique(numbers)) > 20


@pytest.mark.parametrize("backend", ["reference", "cpu", pytest.param("opencl", marks=pytest.mark.large)])
def test_numbers_without_a_seed(inlay, check, backend):
    count, model, settings = 20000, Model(), options("Random")
    for name in ("RANDOM_UNIFORM", "RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL"):
        model.give(model.op(name, [ints(count)], settings))
    chances = np.float32([[0.5, 0, 0.125, 0.375]])
    with np.errstate(divide="ignore"):
        model.give(
            model.op("MULTINOMIAL", [model.input(np.log(chances)), np.int32(count)], settings, "int32")
        )

    def draw(runs=1, **more):
        return inlay.run(check.save(model), model.feeds, on_backend(backend, fallback=False, **more), runs)

    uniform, other, gaussian, samples = draw(seed=1)
    assert uniform.min() >= 0 and uniform.max() < 1 and abs(np.corrcoef(uniform, other)[0, 1]) < 0.03
    np.testing.assert_allclose(np.histogram(uniform, 4, (0, 1))[0] / count, 0.25, atol=0.015)
    np.testing.assert_allclose([gaussian.mean(), gaussian.std()], [0, 1], atol=0.03)
    np.testing.assert_allclose(np.bincount(samples[0]) / count, chances[0], rtol=0.08)
    np.testing.assert_array_equal(draw(seed=1)[0], uniform)
    assert len({numbers[0].tobytes() for numbers in (draw(), draw(), draw(2, seed=1), [uniform])}) == 4
