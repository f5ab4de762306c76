"""Inputs that are resized, and shapes that follow from data, against LiteRT."""

import numpy as np
import pytest
from tflite_builder import SAME, Model, Scale, ints, normal, options, table

from tools.driver import InlayError, on_backend


def classifier(**fields):
    """Its file has the sizes of one 4x4 image."""
    model = Model()
    x = model.input(normal(1, 4, 4, 3), name="x", **fields)
    window = options("Conv2D", padding=SAME, stride_w=2, stride_h=2)
    x = model.op("CONV_2D", [x, normal(5, 3, 3, 3), normal(5)], window, shape=[1, 2, 2, 5])
    x = model.op("MEAN", [x, ints(1, 2)], options("Reducer"), shape=[1, 5])
    return model.give(
        model.op("FULLY_CONNECTED", [x, normal(2, 5), None], options("FullyConnected"), shape=[1, 2])
    )


def agrees(got, model, x):
    np.testing.assert_allclose(got[0], model.in_litert(feeds={"x": x})[0], rtol=2e-5, atol=2e-5, strict=True)


@pytest.mark.parametrize("backend", ["reference", "cpu", pytest.param("opencl", marks=pytest.mark.large)])
def test_shapes_resizes_a_fixed_input(inlay, check, backend):
    model, x = classifier(), normal(3, 7, 6, 3)
    settings = on_backend(backend, fallback=False, shapes={"x": x.shape})
    agrees(inlay.run(check.save(model), {"x": x}, settings), model, x)


def test_resizing_leaves_open_dimensions_open(inlay, check):
    model, x = classifier(shape_signature=[-1, 4, 4, 3]), normal(5, 7, 6, 3)
    settings = {"shapes": {"x": [2, 7, 6, 3]}}
    agrees(inlay.run(check.save(model), {"x": x}, settings), model, x)
    assert inlay.inspect(check.path, None, settings)["metadata"]["default_shape:x"] == "[1, 7, 6, 3]"


def test_resizing_may_change_the_rank(inlay, check):
    model, x = Model(), normal(2, 3, 4)
    model.give(model.op("TANH", [model.input(normal(4), name="x")], shape=[4]))
    agrees(inlay.run(check.save(model), {"x": x}, {"shapes": {"x": x.shape}}), model, x)


def test_a_size_that_the_operators_cannot_take_blames_the_option(inlay, check):
    with pytest.raises(InlayError, match=r"resized by option 'shapes'.*channels"):
        inlay.inspect(check.save(classifier()), None, {"shapes": {"x": [1, 4, 4, 2]}})


def test_each_size_has_its_own_cache_entry(inlay, check, tmp_path):
    model = classifier()
    path = check.save(model)
    for batch in (3, 1, 2, 3, 1):
        x = normal(batch, 4, 4, 3)
        shapes = {"x": x.shape} if batch != 1 else {}
        agrees(
            inlay.run(path, {"x": x}, {"cache": {"dir": str(tmp_path / "cache")}, "shapes": shapes}), model, x
        )


def test_a_compiled_file_keeps_the_size_of_the_signature_it_was_made_for(inlay, check, tmp_path):
    model, x = classifier(), normal(3, 4, 4, 3)
    ports = {"inputs": [table("TensorMap", name="x", tensor_index=model.table.inputs[0])]}
    ports["outputs"] = [table("TensorMap", name="y", tensor_index=model.table.outputs[0])]
    model.file.signatureDefs = [table("SignatureDef", signature_key=key, **ports) for key in ("many", "one")]
    compiled, many = tmp_path / "model.inlay", {"signature": "many"}
    inlay.on_model(
        "compile", check.save(model), None, many | {"shapes": {"x": x.shape}}, "--output", compiled
    )
    agrees(inlay.run(compiled, {"x": x}, many), model, x)
    agrees(inlay.run(compiled, {"x": x[:1]}, {"signature": "one"}), model, x[:1])
    with pytest.raises(InlayError, match=r"option 'shapes' gives \[2, 4, 4, 3\]"):
        inlay.inspect(compiled, None, many | {"shapes": {"x": [2, 4, 4, 3]}})


def transposing(x, permutation, scale=None):
    model = Model()
    inputs = [model.input(x, scale), model.input(ints(permutation))]
    return model.give(model.op("TRANSPOSE", inputs, dtype=x.dtype, scale=scale))


@pytest.mark.parametrize("permutation", [(0,), (1, 0), (0, 1, 2), (2, 0, 1), (1, -1, 0), (3, 1, 4, 0, 2)])
def test_permutation_at_run_time(permutation, check_on_each):
    check_on_each(transposing(normal(*(2, 3, 4, 1, 5)[: len(permutation)]), permutation))


def test_permutation_of_quantised_and_empty_tensors(check_on_each):
    check_on_each(transposing(np.arange(24, dtype=np.int8).reshape(2, 3, 4), (1, 2, 0), Scale(0.1, 3)))
    check_on_each(transposing(normal(2, 0, 4), (1, 2, 0)), [normal(0, 4, 2)])


@pytest.mark.parametrize("permutation", [(0, 0, 1), (0, 1, 3), (0, 1, -4)])
def test_what_is_no_permutation_fails_the_run(permutation, check):
    assert "out of range" in check.refusal(transposing(normal(2, 2, 2), permutation))


def striding(strides, **masks):
    model = Model()
    inputs = [model.input(normal(5, 6, 7)), ints(1, 5, 2), ints(4, 0, 7), model.input(ints(strides))]
    return model.give(model.op("STRIDED_SLICE", inputs, options("StridedSlice", **masks)))


@pytest.mark.parametrize("strides", [(2, -2, 3), (-1, 2, 1)])
@pytest.mark.parametrize(
    "masks", [{}, {"begin_mask": 3, "end_mask": 7}, {"end_mask": 3, "shrink_axis_mask": 4}]
)
def test_strides_at_run_time(strides, masks, check_on_each):
    # LiteRT's Python cannot return this empty result.
    is_empty = strides[0] < 0 and not masks
    check_on_each(striding(strides, **masks), [normal(0, 0, 5)] if is_empty else None)


def test_a_stride_of_zero_fails_the_run(check):
    assert "step" in check.refusal(striding((1, 0, 1)))


def test_axes_to_reverse_at_run_time(check_on_each):
    model = Model()
    check_on_each(model.give(model.op("REVERSE_V2", [model.input(normal(3, 4, 5)), model.input(ints(1, 2))])))


@pytest.mark.parametrize("fed", [False, True])
@pytest.mark.parametrize(
    ("source", "target"),
    [((4, 0), (2, 0, -1)), ((4, 0), (2, -1)), ((3, 0), (-1, 0, 0)), ((0, 0), (0, -1)), ((4, 3), (-1, 2))],
)
def test_reshaping_with_an_open_size(source, target, fed, check_on_each):
    model = Model()
    inputs = [model.input(normal(*source)), model.input(ints(target)) if fed else ints(target)]
    check_on_each(model.give(model.op("RESHAPE", inputs)))


@pytest.mark.parametrize("open_sizes", [[-1, 3, 4], [-1, -1, 1], [-1, -1, -1]])
@pytest.mark.parametrize("rows", [0, 2])
def test_flattening_rows_that_may_be_none(rows, open_sizes, check_on_each):
    model = Model()
    x = model.input(normal(rows, 3, 1 if open_sizes[2] == 1 else 4), shape_signature=open_sizes)
    count = model.op(
        "SLICE",
        [model.op("SHAPE", [x], options("Shape", out_type=2), "int32"), ints(0), ints(1)],
        dtype="int32",
    )
    target = model.op("CONCATENATION", [count, ints(-1)], options("Concatenation"), "int32")
    check_on_each(model.give(model.op("RESHAPE", [x, target])))
