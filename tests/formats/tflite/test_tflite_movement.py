"""Operators that move or index data, and complex numbers, against LiteRT."""

from dataclasses import replace

import numpy as np
import pytest
from tflite_builder import Model, Scale, ints, normal, options, schema
from tflite_cases import ALL, BYTES, FLOAT, INT8, Case, Fed, Fixed, each_form, integer_case

X = normal(3, 4, 5)
ONCE = ("float32",)


def moving(name, inputs, settings=None, forms=INT8, count=1):
    return Case(name, inputs, settings, forms, (None,) * count, one_scale=True)


def strided(begin, end, steps, wrap=np.asarray, forms=FLOAT, **masks):
    inputs = [X, wrap(ints(begin)), wrap(ints(end)), ints(steps)]
    return moving("STRIDED_SLICE", inputs, options("StridedSlice", **masks), forms)


PADS = ints([[1, 0], [2, 3], [0, 2]])
SHAPES = [
    moving("RESHAPE", [X, ints(2, -1, 5)], forms=ALL),
    moving("RESHAPE", [X], options("Reshape", new_shape=[6, 10]), FLOAT),
    moving("RESHAPE", [X, Fed(ints(-1, 4))], forms=FLOAT),
    moving("RESHAPE", [normal(1, 1)], options("Reshape", new_shape=[0]), ONCE),
    moving("RESHAPE", [normal(0, 3), ints(3, 0, 2)], forms=ONCE),
    moving("SQUEEZE", [normal(1, 3, 1, 1)], options("Squeeze", squeeze_dims=[0, -1])),
    moving("SQUEEZE", [normal(1, 3, 1, 2)], options("Squeeze"), FLOAT),
    moving("EXPAND_DIMS", [X, np.int32(-1)]),
    moving("TRANSPOSE", [X, ints(2, 0, -2)], forms=ALL),
    moving("BROADCAST_TO", [normal(4, 1), ints(2, 4, 3)]),
    moving("BROADCAST_TO", [normal(4, 1), Fed(ints(2, 4, 3))], forms=FLOAT),
    moving("TILE", [normal(2, 1, 3, 2), ints(2, 3, 1, 2)], forms=BYTES),
    moving("TILE", [X, Fed(np.int64([1, 2, 2]))], forms=FLOAT),
    moving("CONCATENATION", [X, normal(3, 2, 5), Fixed(X)], options("Concatenation", axis=-2), ALL),
    Case("CONCATENATION", [X, X * 3], options("Concatenation", axis=2), ("uint8",)),
    moving("PACK", [X, -X], options("Pack", values_count=2, axis=-1), ALL),
    moving("PAD", [X, PADS], forms=ALL),
    moving("PAD", [X, Fed(np.int64(PADS))], forms=FLOAT),
    moving("PADV2", [X, PADS, Fixed(np.float32([1.5]))], forms=BYTES),
    *(moving("MIRROR_PAD", [X, PADS], options("MirrorPad", mode=mode)) for mode in (0, 1)),
    moving("DILATE", [X, ints(2, 1, 3), Fixed(np.float32(7))], forms=FLOAT),
    moving(
        "STABLEHLO_PAD",
        [X, Fixed(np.float32(7))],
        options(
            "StablehloPad",
            edge_padding_low=[1, -1, 0],
            edge_padding_high=[0, 2, -3],
            interior_padding=[0, 1, 2],
        ),
        FLOAT,
    ),
    moving("FILL", [Fed(ints(2, 3)), np.float32(1.5)], forms=ONCE),
    Case("ZEROS_LIKE", [X]),
    Case("SHAPE", [X], options("Shape", out_type=schema.TensorType.INT32), INT8, ("int32",)),
    Case("RANK", [X], outputs=("int32",)),
    Case("RANGE", [np.float32(1), np.float32(4), np.float32(0.7)], forms=ONCE),
    integer_case("RANGE", [np.int32(9), np.int32(-2), np.int32(-3)]),
    integer_case("BROADCAST_ARGS", [ints(3, 1, 5), ints(4, 1)]),
]

SLICES = [
    moving("SLICE", [X, ints(1, 0, 2), ints(2, -1, -1)], forms=ALL),
    moving("SLICE", [X, Fed(ints(1, 1, 0)), Fed(ints(1, -1, 3))], forms=FLOAT),
    strided([0, 1, -4], [9, 3, -1], [2, 1, 2], forms=ALL),
    strided([2, 3, 1], [0, -9, 1], [-1, -2, -1], begin_mask=4, end_mask=4),
    strided([-1, 2], [0, 3], [1, 1], shrink_axis_mask=3),
    strided([-1, 1, 0], [0, 3, 0], [1, 1, 1], Fed, shrink_axis_mask=1, begin_mask=4, end_mask=4),
    strided([1, 0, 0, 2], [2, 0, 0, 4], [1, 1, 1, 1], ellipsis_mask=2, new_axis_mask=4, shrink_axis_mask=1),
    strided([0, 1, 0], [0, 3, 0], [1, 1, 1], new_axis_mask=5),
    # LiteRT crashes on this one.
    replace(strided([1, 1, 2], [2, 2, 3], [1, 1, 1], Fed, offset=True), want=[X[1:3, 1:3, 2:5]]),
    strided([2], [1], [1]),
    moving("SPLIT", [np.int32(1), X], options("Split", num_splits=2), ALL, 2),
    moving("SPLIT_V", [X, ints(1, -1, 2), np.int32(-1)], options("SplitV", num_splits=3), INT8, 3),
    moving("SPLIT_V", [X, Fed(ints(-1, 1)), np.int32(0)], options("SplitV", num_splits=2), FLOAT, 2),
    moving("UNPACK", [X], options("Unpack", num=4, axis=-2), BYTES, 4),
    moving("REVERSE_V2", [X, ints(1, 2)]),
]

ROWS = Fed(ints(2, 0, 2))
INDEXING = [
    moving("GATHER", [X, Fed(ints([[3, 0], [1, 1]]))], options("Gather", axis=1), ALL),
    moving("GATHER", [X, Fed(np.int64(2))], options("Gather", axis=-1), FLOAT),
    *(
        moving("GATHER", [X, Fed(ints([[3, 0], [1, 1], [2, 3]]))], options("Gather", axis=axis, batch_dims=1))
        for axis in (1, 2)
    ),
    moving("GATHER_ND", [X, Fed(ints([[[2, 3]], [[0, 1]]]))]),
    moving("EMBEDDING_LOOKUP", [ROWS, Fixed(X)], forms=ONCE),
    Case("SCATTER_ND", [Fed(ints([[1], [3], [1]])), X, ints(4, 4, 5)]),
    Case(
        "SPARSE_TO_DENSE",
        [Fed(ints([[0, 1], [2, 2]])), ints(3, 4), normal(2), np.float32(9)],
        options("SparseToDense"),
    ),
    Case(
        "SPARSE_TO_DENSE",
        [Fed(ints(0, 3)), ints(5), np.float32(2), np.float32(9)],
        options("SparseToDense"),
        ONCE,
    ),
    moving("DYNAMIC_UPDATE_SLICE", [X, normal(3, 2, 5), Fed(ints(0, 1, 0))]),
    moving("DYNAMIC_UPDATE_SLICE", [X, normal(2, 2, 3), Fed(ints(5, -1, 1))], forms=FLOAT),
    *(
        Case(
            "ONE_HOT",
            [Fed(ints([[0, -1, 3], [2, 7, 1]])), np.int32(4), np.float32(5), np.float32(-1)],
            options("OneHot", axis=axis),
            ONCE,
        )
        for axis in (-1, 1)
    ),
    integer_case("WHERE", [X > 0.5], output="int64"),
    Case("UNIQUE", [X.reshape(-1).round() + 0], options("Unique"), outputs=(None, "int32")),
    moving(
        "REVERSE_SEQUENCE", [X, Fed(ints(5, 0, 3))], options("ReverseSequence", seq_dim=2, batch_dim=0), FLOAT
    ),
    Case("MATRIX_DIAG", [normal(2, 3)]),
    Case("MATRIX_SET_DIAG", [X, normal(3, 4)]),
    Case("MATRIX_SET_DIAG", [normal(2, 5, 3), normal(2, 3)]),
    Case("SEGMENT_SUM", [X, Fed(ints(0, 0, 1))]),
    *(
        Case("UNSORTED_SEGMENT_" + kind, [X, Fed(ints(2, -1, 2)), np.int32(4)])
        for kind in ["SUM", "PROD", "MAX", "MIN"]
    ),
]


@each_form(SHAPES + SLICES + INDEXING)
def test_operator(case, form, check_on_each):
    case.check(form, check_on_each)


@pytest.mark.parametrize("axis", [None, 0])
def test_lookup_in_a_quantised_table(axis, check_on_each):
    model, scale = Model(), Scale.symmetric(X, axis)
    rows = model.constant(scale.store(X, "int8"), scale)
    check_on_each(model.give(model.op("EMBEDDING_LOOKUP", [model.input(ROWS.values), rows])))


def test_moving_between_scales_keeps_the_real_numbers(check_on_each):
    model, before, after = Model(), Scale.covering(X, "int8"), Scale(0.05, 7)
    stored = before.store(X, "int8")
    model.give(model.op("RESHAPE", [model.input(stored, before), ints(-1)], None, "int8", after))
    check_on_each(model, [after.store(before.real(stored), "int8").reshape(-1)])


def test_shape_arithmetic_follows_the_input(check_on_each):
    model = Model()
    x = model.input(normal(1, 4, 5), shape_signature=[-1, -1, 5])
    shape = model.op("SHAPE", [x], options("Shape", out_type=schema.TensorType.INT32), "int32")
    first = options("StridedSlice", shrink_axis_mask=1)
    batch = model.op("STRIDED_SLICE", [shape, ints(0), ints(1), ints(1)], first, "int32")
    target = model.op("PACK", [batch, np.int32(-1), np.int32(5)], options("Pack", values_count=3), "int32")
    rows = model.op("RESHAPE", [x, target])
    model.give(model.op("FULLY_CONNECTED", [rows, normal(2, 5), normal(2)], options("FullyConnected")))
    check_on_each(model, feeds={name: normal(3, 7, 5) for name in model.feeds})


@pytest.mark.parametrize(("shape", "lengths"), [((3, 1, 50), (1, 64)), ((2, 5, 9), (4, 8)), ((3, 6), (8, 8))])
def test_spectrum(shape, lengths, check_on_each):
    model = Model()
    x = model.input(normal(*shape), shape_signature=[-1] * len(shape))
    spectrum = model.op("RFFT2D", [x, ints(lengths)], dtype="complex64")
    flat = model.op("RESHAPE", [spectrum, ints(-1, lengths[1] // 2 + 1)], dtype="complex64")
    gain = model.op("CAST", [model.input(normal(lengths[1] // 2 + 1, scale=0.2))], dtype="complex64")
    filtered = model.op("MUL", [flat, gain], options("Mul"), "complex64")
    squared = model.op("MUL", [filtered, filtered], options("Mul"), "complex64")
    check_on_each(
        model.give(model.op("COMPLEX_ABS", [flat]), model.op("REAL", [squared]), model.op("IMAG", [squared]))
    )


def test_long_spectrum(check_on_each):
    model = Model()
    spectrum = model.op("RFFT2D", [model.input(normal(2, 1, 3000)), ints(1, 4096)], dtype="complex64")
    check_on_each(model.give(model.op("REAL", [spectrum]), model.op("IMAG", [spectrum])))
