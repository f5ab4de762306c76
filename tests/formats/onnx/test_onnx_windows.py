"""Every padding and rounding mode of the operators that slide over or resample an image."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator
from onnx_models import floats, int64s, integers, model, node

PADDINGS = [
    {},
    {"pads": [1, 0, 2, 1]},
    {"auto_pad": "VALID"},
    {"auto_pad": "SAME_UPPER"},
    {"auto_pad": "SAME_LOWER"},
]
X = floats(2, 4, 8, 7)


def follows_specification(check, operator, inputs, constants):
    """Compares with the onnx package's own evaluator."""
    wanted = ReferenceEvaluator(model(operator, inputs, constants)).run(None, inputs)
    for sizes in ("fixed", "named"):
        check.gives(model(operator, inputs, constants, sizes=sizes), inputs, wanted)


def explicit_pads(padding, kernel, strides, dilations=(1, 1)):
    if not padding.get("auto_pad", "").startswith("SAME"):
        return padding.get("pads", [0] * 4)
    sizes = np.array(X.shape[2:])
    totals = np.maximum((sizes - 1) // strides * strides + (np.array(kernel) - 1) * dilations + 1 - sizes, 0)
    before = (totals + (padding["auto_pad"] == "SAME_LOWER")) // 2
    return [*before.tolist(), *(totals - before).tolist()]


@pytest.mark.parametrize("padding", PADDINGS, ids=str)
@pytest.mark.parametrize("form", [{"strides": [2, 3]}, {"dilations": [2, 3], "strides": [2, 1]}], ids=str)
@pytest.mark.parametrize("group", [1, 2, 4])
def test_conv(check, padding, form, group):
    # ONNX Runtime refuses automatic padding with dilations, so it gets the specification's pads.
    weights = {"w": floats(8, 4 // group, 3, 2), "b": floats(8)}
    explicit = node("Conv", "x w b", group=group, pads=explicit_pads(padding, (3, 2), **form), **form)
    wanted = check.peer(model(explicit, {"x": X}, weights), {"x": X})
    for sizes in ("fixed", "named"):
        proto = model(node("Conv", "x w b", group=group, **form, **padding), {"x": X}, weights, sizes=sizes)
        check.gives(proto, {"x": X}, wanted)


@pytest.mark.parametrize("spatial", [(9,), (4, 5, 6)])
@pytest.mark.parametrize("op", ["Conv", "ConvTranspose"])
def test_other_ranks(check, op, spatial):
    operator = node(op, "x w", strides=[2] * len(spatial), pads=[1] * 2 * len(spatial), group=2)
    filters = floats(4, 2, *[3] * len(spatial))
    check.agrees(operator, {"x": floats(1, 4, *spatial)}, {"w": filters}, sizes=("fixed", "nothing"))


@pytest.mark.parametrize(
    "padding",
    [*PADDINGS, {"output_padding": [1, 0]}, {"output_shape": [14, 13]}, {"dilations": [2, 3]}],
    ids=str,
)
@pytest.mark.parametrize("group", [1, 2])
def test_conv_transpose(check, padding, group):
    operator = node("ConvTranspose", "x w b", strides=[2, 2], group=group, **padding)
    check.agrees(operator, {"x": X}, {"w": floats(4, 3, 3, 2), "b": floats(3 * group)})


@pytest.mark.parametrize("padding", PADDINGS, ids=str)
@pytest.mark.parametrize("group", [1, 2])
def test_conv_integer(check, padding, group):
    operator = node("ConvInteger", "x w xz wz", strides=[2, 3], group=group, **padding)
    inputs = {"x": integers(np.uint8, 2, 4, 8, 7), "xz": np.uint8(77)}
    check.agrees(operator, inputs, {"w": integers(np.uint8, 6, 4 // group, 3, 2), "wz": np.uint8(130)})


@pytest.mark.parametrize("constant", [False, True])
def test_conv_integer_is_exact_past_the_precision_of_float32(check, constant):
    x, w = integers(np.uint8, 1, 999, 3) | 192, integers(np.uint8, 2, 999, 3) | 192
    zeros = np.array([1, 4], np.uint8)
    want = ((x.astype(np.int32) - 3) * (w.astype(np.int32) - zeros[:, None, None])).sum((1, 2), np.int32)
    inputs, weights = {"x": x, "xz": np.array(3, np.uint8)}, {"w": w, "wz": zeros}
    inputs, weights = (inputs, weights) if constant else (inputs | weights, {})
    check.gives(model(node("ConvInteger", "x w xz wz"), inputs, weights), inputs, [want.reshape(1, 2, 1)])


POOLS = [
    ("MaxPool", {}),
    ("AveragePool", {}),
    ("AveragePool", {"count_include_pad": 1}),
    ("LpPool", {"p": 3}),
]
ROUNDINGS = [{"ceil_mode": 1}, {"ceil_mode": 1, "pads": [1, 1, 1, 1]}, {"ceil_mode": 1, "dilations": [2, 2]}]


@pytest.mark.parametrize("padding", PADDINGS + ROUNDINGS, ids=str)
@pytest.mark.parametrize(("op", "form"), POOLS, ids=str)
def test_pool(check, op, form, padding):
    operator = node(op, "x", kernel_shape=[3, 2], strides=[2, 2], **form, **padding)
    check.agrees(operator, {"x": X}, opset=19)


@pytest.mark.parametrize("storage_order", [0, 1])
def test_max_pool_positions_count_batches_and_channels(check, storage_order):
    operator = node("MaxPool", "x", "y i", kernel_shape=[3, 2], strides=[2, 2], storage_order=storage_order)
    check.agrees(operator, {"x": X})


def test_max_unpool_inverts_max_pool(check):
    window = {"kernel_shape": [2, 2], "strides": [2, 2]}
    nodes = [node("MaxPool", "x", "p i", **window), node("MaxUnpool", "p i", **window)]
    check.agrees(nodes, {"x": floats(2, 3, 4, 6)})


COORDINATES = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]
ROUNDING_MODES = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]


@pytest.mark.parametrize("coordinates", COORDINATES)
@pytest.mark.parametrize(
    "mode",
    [{"mode": "linear"}, {"mode": "cubic"}, *({"nearest_mode": mode} for mode in ROUNDING_MODES)],
    ids=str,
)
def test_resize(check, coordinates, mode):
    # These sizes put coordinates exactly on cells and on the ties between them.
    operator = node("Resize", "x - - n", coordinate_transformation_mode=coordinates, **mode)
    check.agrees(operator, {"x": floats(1, 2, 8, 5)}, {"n": int64s(1, 2, 4, 10)}, sizes=("named",))


@pytest.mark.parametrize("mode", ["linear", "nearest", "cubic"])
@pytest.mark.parametrize("padding_mode", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("align_corners", [0, 1])
def test_grid_sample(check, mode, padding_mode, align_corners):
    operator = node("GridSample", "x g", mode=mode, padding_mode=padding_mode, align_corners=align_corners)
    inputs = {"x": floats(2, 2, 4, 5), "g": floats(2, 3, 4, 2)}
    if (mode, padding_mode) == ("cubic", "border"):
        check.agrees(operator, inputs)  # As PyTorch does. onnx's evaluator clamps the position too.
    else:
        follows_specification(check, operator, inputs, {})


def test_deform_conv_with_groups(check):
    operator = node("DeformConv", "x w o b m", group=2, offset_group=2, strides=[2, 1], pads=[1, 0, 1, 1])
    inputs = {"x": floats(2, 4, 5, 4), "o": floats(2, 24, 3, 4), "m": floats(2, 12, 3, 4)}
    follows_specification(check, operator, inputs, {"w": floats(6, 2, 3, 2), "b": floats(6)})


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("scales", [(1.7, 0.6), (0.2, 1.1)])
def test_aligned_corners_when_the_scaled_length_is_not_whole(check_on_each, mode, scales):
    operator = node("Resize", "x - scales", mode=mode, coordinate_transformation_mode="align_corners")
    follows_specification(check_on_each, operator, {"x": X}, {"scales": np.float32([1, 1, *scales])})


def test_unpooling_undoes_pooling_of_an_odd_size(check_on_each):
    window = {"kernel_shape": [2, 2], "strides": [2, 2]}
    pool = model(node("MaxPool", "x", "y places", **window), {"x": X})
    largest, places = check_on_each.peer(pool, {"x": X})
    inputs = {"largest": largest, "places": places}
    proto = model(node("MaxUnpool", "largest places shape", **window), inputs, {"shape": int64s(*X.shape)})
    check_on_each.gives(proto, inputs, [np.where(np.isin(X, largest), X, 0)])


@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_an_output_that_lies_on_a_cell_ignores_its_neighbours(check_on_each, mode):
    inputs = {"x": X.copy()}
    inputs["x"][:, :, 3, 4] = np.nan
    operator = node("Resize", "x - scales", mode=mode, coordinate_transformation_mode="asymmetric")
    (y,) = check_on_each.run(model(operator, inputs, {"scales": np.float32([1, 1, 2, 2])}), inputs)
    np.testing.assert_allclose(y[:, :, ::2, ::2], inputs["x"], rtol=1e-6)
