"""Products, pools and resizing against LiteRT."""

import itertools

import numpy as np
import pytest
from tflite_builder import NONE, RELU, RELU6, SAME, VALID, Model, Scale, ints, normal, options, schema, table
from tflite_cases import ALL, BYTES, FLOAT, INT8, SIGNED, Bias, Case, Fed, Weights, each_form

IMAGE, VOLUME = normal(2, 7, 8, 4), normal(1, 4, 5, 6, 3)
BIAS = Bias(normal(6))


def window(kind, padding, strides=(1, 1), activation=NONE, **fields):
    fields.update(padding=padding, stride_h=strides[0], stride_w=strides[1])
    return options(kind, fused_activation_function=activation, **fields)


def window_3d(padding):
    return window("Conv3D", padding, (1, 2), RELU, stride_d=2, dilation_h_factor=2)


def pool(padding, size, strides, activation=NONE):
    return window("Pool2D", padding, strides, activation, filter_height=size[0], filter_width=size[1])


def transposed(padding, kernel, strides, size, fed=False, forms=FLOAT):
    shape = ints(2, *size, 6)
    inputs = [Fed(shape) if fed else shape, Weights(normal(6, *kernel, 4), 0), IMAGE, BIAS]
    return Case("TRANSPOSE_CONV", inputs, window("TransposeConv", padding, strides, RELU), forms)


def dense(activation=NONE, **fields):
    return options("FullyConnected", fused_activation_function=activation, **fields)


PRODUCTS = [
    Case(
        "CONV_2D", [IMAGE, Weights(normal(6, 3, 3, 4), 0), BIAS], window("Conv2D", SAME, (2, 2), RELU6), ALL
    ),
    Case("CONV_2D", [IMAGE, Weights(normal(6, 2, 3, 4)), BIAS], window("Conv2D", VALID, (1, 2)), INT8),
    Case(
        "CONV_2D",
        [IMAGE, Weights(normal(6, 2, 3, 4), 0), BIAS],
        window("Conv2D", SAME, dilation_h_factor=3, dilation_w_factor=2),
        INT8,
    ),
    Case("CONV_2D", [IMAGE, Weights(normal(6, 3, 3, 2), 0), BIAS], window("Conv2D", SAME), INT8),
    Case("CONV_2D", [IMAGE, normal(6, 1, 1, 4), BIAS], window("Conv2D", SAME)),
    Case(
        "DEPTHWISE_CONV_2D",
        [IMAGE, Weights(normal(1, 3, 3, 4), 3), Bias(normal(4))],
        window("DepthwiseConv2D", SAME, (2, 2), RELU, depth_multiplier=1),
        ALL,
    ),
    Case(
        "DEPTHWISE_CONV_2D",
        [IMAGE, Weights(normal(1, 2, 3, 8), 3), Bias(normal(8))],
        window("DepthwiseConv2D", VALID, depth_multiplier=2, dilation_h_factor=2),
        BYTES,
    ),
    *(
        Case("CONV_3D", [VOLUME, Weights(normal(2, 2, 3, 3, 6)), BIAS], window_3d(padding))
        for padding in (SAME, VALID)
    ),
    Case(
        "CONV_3D_TRANSPOSE",
        [ints(1, 8, 5, 11, 6), Weights(normal(3, 2, 3, 6, 3)), VOLUME, BIAS],
        window_3d(SAME),
    ),
    Case(
        "CONV_3D_TRANSPOSE",
        [ints(1, 9, 7, 14, 6), Weights(normal(3, 2, 3, 6, 3)), VOLUME, BIAS],
        window_3d(VALID),
    ),
    transposed(SAME, (3, 3), (2, 2), (14, 16), forms=ALL),
    transposed(SAME, (4, 3), (2, 3), (13, 22)),
    transposed(SAME, (1, 2), (2, 3), (14, 24)),
    transposed(VALID, (3, 2), (2, 3), (16, 25), forms=INT8),
    transposed(SAME, (4, 5), (2, 2), (14, 15), fed=True, forms=INT8),
    transposed(VALID, (3, 3), (2, 1), (16, 10), fed=True),
    Case("FULLY_CONNECTED", [normal(3, 20), Weights(normal(6, 20)), BIAS], dense(RELU), ALL),
    Case("FULLY_CONNECTED", [IMAGE, Weights(normal(6, 32), 0), None], dense(), INT8),
    Case("FULLY_CONNECTED", [IMAGE, Weights(normal(6, 4), 0), BIAS], dense(keep_num_dims=True), SIGNED),
    Case("BATCH_MATMUL", [normal(2, 1, 3, 5), normal(4, 5, 6)], options("BatchMatMul"), SIGNED),
    Case(
        "BATCH_MATMUL",
        [normal(2, 5, 3), normal(2, 6, 5)],
        options("BatchMatMul", adj_x=True, adj_y=True),
        INT8,
    ),
]

POOLS = [
    *(
        Case(name, [IMAGE], settings, forms, one_scale=True)
        for name in ["AVERAGE_POOL_2D", "MAX_POOL_2D"]
        for settings, forms in [
            (pool(SAME, (3, 2), (2, 3)), ALL),
            (pool(VALID, (2, 3), (1, 2), RELU), INT8),
            (pool(VALID, (7, 8), (1, 1)), BYTES),
            (pool(SAME, (7, 8), (1, 1)), FLOAT),
        ]
    ),
    Case("L2_POOL_2D", [IMAGE], pool(SAME, (3, 3), (2, 2), RELU6)),
    *(
        Case(
            "LOCAL_RESPONSE_NORMALIZATION",
            [IMAGE],
            options("LocalResponseNormalization", radius=radius, bias=1.5, alpha=0.3, beta=0.75),
        )
        for radius in (1, 5)
    ),
]


def resizing(name, kind, forms):
    modes = [{}, {"align_corners": True}, {"half_pixel_centers": True}]
    for mode, size in itertools.product(modes, [(13, 5), (14, 16), (1, 11)]):
        stored = forms if size == (13, 5) else ("float32",)
        # LiteRT's integer interpolation has only ten fractional bits.
        yield Case(
            name, [IMAGE, ints(size)], options(kind, **mode), stored, one_scale=True, via_float=("int16",)
        )
    yield Case(name, [IMAGE, Fed(ints(9, 4))], options(kind))


RESAMPLING = [
    *resizing("RESIZE_BILINEAR", "ResizeBilinear", ALL),
    *resizing("RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighbor", BYTES),
    Case(
        "SPACE_TO_DEPTH", [normal(2, 6, 9, 2)], options("SpaceToDepth", block_size=3), BYTES, one_scale=True
    ),
    Case(
        "DEPTH_TO_SPACE", [normal(2, 3, 4, 12)], options("DepthToSpace", block_size=2), BYTES, one_scale=True
    ),
    Case("SPACE_TO_BATCH_ND", [IMAGE, ints(2, 3), ints([[1, 0], [2, 2]])], forms=BYTES, one_scale=True),
    Case("SPACE_TO_BATCH_ND", [normal(2, 5, 3), Fed(ints(3)), Fed(ints([[0, 1]]))]),
    Case(
        "BATCH_TO_SPACE_ND",
        [normal(12, 2, 3, 2), ints(2, 3), ints([[1, 0], [2, 1]])],
        forms=BYTES,
        one_scale=True,
    ),
    Case("BATCH_TO_SPACE_ND", [normal(4, 3, 2), Fed(ints(2)), Fed(ints([[0, 1]]))]),
]


@each_form(PRODUCTS + POOLS + RESAMPLING)
def test_operator(case, form, check_on_each):
    case.check(form, check_on_each)


@pytest.mark.parametrize("dtype", ["float32", "uint8", "int8", "int16"])
@pytest.mark.parametrize("mode", [{}, {"align_corners": True}, {"half_pixel_centers": True}])
def test_nearest_neighbour_breaks_ties_as_litert_does(mode, dtype, check_on_each):
    """Its rounded scale falls just short of a few ties, such as the middle of 14 cells made into 23."""
    model, parts = Model(), []
    settings = options("ResizeNearestNeighbor", **mode)
    scale = None if dtype == "float32" else Scale(1.0)
    for size in (*range(1, 16), 26, 333):
        # Neighbours lie further apart than the one step that a quantised result may be off.
        x = model.input((np.arange(size) * 3 % 120).astype(dtype).reshape(1, 1, size, 1), scale)
        for wanted in (*range(1, 26), 46, 82, 1001):
            parts.append(model.op("RESIZE_NEAREST_NEIGHBOR", [x, ints(1, wanted)], settings, dtype, scale))
    check_on_each(
        model.give(model.op("CONCATENATION", parts, options("Concatenation", axis=2), dtype, scale))
    )


LAYERS = {
    "CONV_2D": ((6, 3, 3, 4), 0, window("Conv2D", SAME, activation=RELU)),
    "DEPTHWISE_CONV_2D": ((1, 3, 3, 4), 3, window("DepthwiseConv2D", SAME, depth_multiplier=1)),
    "FULLY_CONNECTED": ((6, 32), 0, dense()),
}


def layer(name, add_weights, x=IMAGE):
    shape, axis, settings = LAYERS[name]
    model = Model()
    return model.give(model.op(name, [model.input(x), add_weights(model), normal(shape[axis])], settings))


def packed(values, bits):
    pieces = values.reshape(-1, 8 // bits).astype(np.uint8) & ((1 << bits) - 1)
    return np.uint8((pieces << np.arange(0, 8, bits)).sum(axis=1)).tobytes()


@pytest.mark.parametrize("name", LAYERS)
def test_half_precision_weights(name, check_on_each):
    check_on_each(layer(name, lambda model: model.op("DEQUANTIZE", [np.float16(normal(*LAYERS[name][0]))])))


def test_a_large_half_precision_matrix_stays_narrow(check):
    model, weights = Model(), np.float16(normal(130, 128))
    wide = model.op("DEQUANTIZE", [weights])
    check(model.give(model.op("FULLY_CONNECTED", [model.input(normal(2, 128)), wide, normal(130)], dense())))
    assert check.inlay.inspect(check.save(model))["memory"]["weight_bytes"] < 1.05 * weights.nbytes


@pytest.mark.parametrize(
    ("name", "per_channel"), [*((name, True) for name in LAYERS), ("FULLY_CONNECTED", False)]
)
def test_dynamic_range_weights(name, per_channel, check_on_each):
    shape, axis, _ = LAYERS[name]
    scale = Scale.symmetric(normal(*shape), axis if per_channel else None)
    stored = scale.store(normal(*shape), "int8")
    model = layer(name, lambda model: model.constant(stored, scale))
    check_on_each(model, layer(name, lambda _: scale.real(stored)).in_litert())
    check_on_each(model, tolerance=3e-2)  # LiteRT also rounds the activations.


def test_early_dynamic_range_weights_declared_unsigned(check_on_each):
    scale = Scale.symmetric(normal(6, 32))
    stored = scale.store(normal(6, 32), "int8").view(np.uint8)
    check_on_each(layer("FULLY_CONNECTED", lambda model: model.constant(stored, scale)), tolerance=3e-2)


@pytest.mark.parametrize(("name", "bits"), [*((name, 4) for name in LAYERS), ("FULLY_CONNECTED", 2)])
def test_narrow_weights(name, bits, check_on_each):
    shape, axis, settings = LAYERS[name]
    scale, x_scale = Scale.symmetric(normal(*shape), axis, 2 ** (bits - 1)), Scale.covering(IMAGE, "int8")
    stored = np.minimum(scale.store(normal(*shape), "int8"), 2 ** (bits - 1) - 1)
    model = Model()
    x = model.input(x_scale.store(IMAGE, "int8"), x_scale)
    weights = model.stored(packed(stored, bits), f"int{bits}", shape, scale)
    bias = model.constant(np.int32(normal(shape[axis]) * 99), Scale(scale.scale * x_scale.scale))
    check_on_each(model.give(model.op(name, [x, weights, bias], settings, "int8", Scale(0.1, 3))))


def test_blockwise_weights(check_on_each):
    stored, scales = np.int8(np.clip(normal(6, 64) * 3, -8, 7)), np.float16(np.abs(normal(6, 2)) + 0.1)
    model = Model()
    blocks = table("BlockwiseQuantization", scales=model.constant(scales), zero_points=-1, block_size=32)
    details = table(
        "QuantizationParameters",
        details_type=schema.QuantizationDetails.BlockwiseQuantization,
        details=blocks,
    )
    weights = model.stored(packed(stored, 4), "int4", stored.shape, quantization=details)
    x = normal(3, 64)
    model.give(model.op("FULLY_CONNECTED", [model.input(x), weights, None], dense()))
    check_on_each(model, [x @ (stored * np.float32(scales).repeat(32, axis=1)).T])
    check_on_each(model, model.in_litert(kernels="AUTO"), tolerance=3e-2)


def test_integer_product_without_a_scale(check_on_each):
    model = Model()
    a, b = (model.input(np.int8(normal(*shape) * 30), Scale(1.0)) for shape in [(2, 3, 9), (2, 9, 4)])
    check_on_each(model.give(model.op("BATCH_MATMUL", [a, b], options("BatchMatMul"), "int32")))


def test_bias_ignores_its_own_scale(check_on_each):
    model, scale = Model(), Scale.covering(IMAGE, "uint8")
    weights = model.constant(np.uint8(normal(6, 32) * 20 + 128), Scale(0.01, 128))
    inputs = [model.input(scale.store(IMAGE, "uint8"), scale), weights, np.int32(normal(6) * 2000)]
    model.give(model.op("FULLY_CONNECTED", inputs, dense(), "uint8", Scale(0.05, 120)))
    check_on_each(model)


def compressed(segments, indices, kind):
    vectors = [table(kind, values=list(values)) for values in (segments, indices)]
    tag = getattr(schema.SparseIndexVector, kind)
    return table(
        "DimensionMetadata",
        format=1,
        array_segments_type=tag,
        array_segments=vectors[0],
        array_indices_type=tag,
        array_indices=vectors[1],
    )


@pytest.mark.parametrize(
    ("block", "kind"), [((1, 1), "Int32Vector"), ((1, 4), "Uint8Vector"), ((2, 4), "Uint16Vector")]
)
def test_sparse_weights(block, kind, check_on_each):
    rows, columns = 6 // block[0], 32 // block[1]
    kept = normal(rows, columns) > 0.3
    values = normal(int(kept.sum()), *block)
    blocked = [axis for axis in range(2) if block[axis] > 1]
    levels = [
        table("DimensionMetadata", dense_size=rows),
        compressed([0, *kept.sum(axis=1).cumsum()], np.nonzero(kept)[1], kind),
        *(table("DimensionMetadata", dense_size=block[axis]) for axis in blocked),
    ]
    sparsity = table(
        "SparsityParameters", traversal_order=list(range(len(levels))), block_map=blocked, dim_metadata=levels
    )

    def densified(model):
        return model.op("DENSIFY", [model.stored(values.tobytes(), "float32", (6, 32), sparsity=sparsity)])

    check_on_each(layer("FULLY_CONNECTED", densified))


def test_transposed_convolution_with_a_changing_batch_is_one_step(inlay, check_on_each):
    """Keras computes the output's shape from the batch, and only the batch is then unknown."""
    model = Model()
    x = model.input(IMAGE, shape_signature=[-1, *IMAGE.shape[1:]])
    shape = model.op("SHAPE", [x], options("Shape", out_type=schema.TensorType.INT32), "int32")
    first = options("StridedSlice", shrink_axis_mask=1)
    batch = model.op("STRIDED_SLICE", [shape, ints(0), ints(1), ints(1)], first, "int32")
    sizes = model.op("PACK", [batch, *ints(14, 16, 6)], options("Pack", values_count=4), "int32")
    model.give(
        model.op("TRANSPOSE_CONV", [sizes, normal(6, 3, 3, 4), x], window("TransposeConv", SAME, (2, 2)))
    )
    check_on_each(model)
    steps = inlay.inspect(check_on_each.path)["nodes"]
    assert [(step["op"], step["backend"]) for step in steps] == [("ConvTranspose", "cpu")]
