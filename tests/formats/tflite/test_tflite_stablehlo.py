"""StableHLO's windowed operators against LiteRT."""

import numpy as np
import pytest
from tflite_builder import Model, ints, normal, options

X = normal(3, 4, 5)


def combiner(model, name):
    body = model.subgraph()
    old, new = body.parameter(), body.parameter()
    return body.give(body.op("STABLEHLO_" + name, [old, new]) if name else new).index


@pytest.mark.parametrize(
    ("starts", "shape", "fields"),
    [
        (
            ints([[[0, 0], [1, 0], [2, 1]], [[0, 1], [1, 1], [0, 9]]]),
            (2, 3, 2, 3),
            {
                "offset_dims": [2, 3],
                "collapsed_slice_dims": [0],
                "start_index_map": [1, 0],
                "index_vector_dim": 2,
                "slice_sizes": [1, 2, 3],
            },
        ),
        (
            ints([[4], [0]]),
            (3, 4, 2),
            {
                "offset_dims": [0, 1],
                "collapsed_slice_dims": [2],
                "start_index_map": [2],
                "index_vector_dim": 1,
                "slice_sizes": [3, 4, 1],
            },
        ),
    ],
)
def test_gather(starts, shape, fields, check_on_each):
    model = Model()
    inputs = [model.input(X), model.input(starts)]
    check_on_each(
        model.give(model.op("STABLEHLO_GATHER", inputs, options("StablehloGather", **fields), shape=shape))
    )


@pytest.mark.parametrize("function", [None, "ADD", "MULTIPLY", "MAXIMUM", "MINIMUM"])
def test_scatter(function, check_on_each):
    model = Model()
    starts = ints([[[0, 2], [1, 0], [2, 1]], [[0, 1], [1, 0], [0, 9]]])
    settings = options(
        "StablehloScatter",
        update_window_dims=[2, 3],
        inserted_window_dims=[0],
        scatter_dims_to_operand_dims=[1, 0],
        index_vector_dim=2,
        update_computation_subgraph_index=combiner(model, function),
    )
    inputs = [model.input(X), model.input(starts), model.input(normal(2, 3, 2, 5))]
    check_on_each(model.give(model.op("STABLEHLO_SCATTER", inputs, settings)))


@pytest.mark.parametrize(("function", "initial"), [("ADD", 0.5), ("MAXIMUM", -np.inf)])
def test_reduce_window(function, initial, check_on_each):
    model = Model()
    settings = options(
        "StablehloReduceWindow",
        window_dimensions=[1, 2, 3],
        window_strides=[2, 1, 2],
        base_dilations=[1, 2, 1],
        window_dilations=[1, 3, 1],
        padding=[0, 0, 1, 0, 2, 1],
        body_subgraph_index=combiner(model, function),
    )
    check_on_each(
        model.give(model.op("STABLEHLO_REDUCE_WINDOW", [model.input(X), np.float32(initial)], settings))
    )


def test_a_decomposition_in_stablehlo(check_on_each):
    """LiteRT has no kernels for most of these."""
    model, a, b = Model(), normal(3, 4), np.abs(normal(4, 3).T) + 0.5
    body = model.subgraph()
    x, y, p, q = (body.parameter(dtype, a.shape) for dtype in ("float32", "float32", "bool", "bool"))
    cases = [
        ("ABS", [x], np.abs(a)),
        ("CLAMP", [np.float32(-0.5), x, y], np.clip(a, -0.5, b)),
        ("COSINE", [x], np.cos(a)),
        ("DIVIDE", [x, y], a / b),
        ("EXPONENTIAL", [x], np.exp(a)),
        ("FLOOR", [x], np.floor(a)),
        ("LOG", [y], np.log(b)),
        ("LOGISTIC", [x], 1 / (1 + np.exp(-a))),
        ("NEGATE", [x], -a),
        ("OR", [p, q], (a > 0) | (b > 1)),
        ("POWER", [y, x], b**a),
        ("RSQRT", [y], b**-0.5),
        ("SELECT", [p, x, y], np.where(a > 0, a, b)),
        ("SUBTRACT", [x, y], a - b),
        ("TANH", [x], np.tanh(a)),
    ]
    body.give(*(body.op(f"STABLEHLO_{name}", inputs, dtype=want.dtype) for name, inputs, want in cases))
    settings = options("StableHLOComposite", name="test.all", decomposition_subgraph_index=body.index)
    inputs = [model.input(values) for values in (a, b, a > 0, b > 1)]
    outputs = [model.tensor(want.dtype) for _, _, want in cases]
    model.give(*model.operator("STABLEHLO_COMPOSITE", inputs, outputs, settings))
    check_on_each(model, [want for _, _, want in cases])
