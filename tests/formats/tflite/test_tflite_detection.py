"""Box suppression against LiteRT, and MediaPipe's operators against LiteRT or their formulas."""

import numpy as np
import pytest
from flatbuffers import flexbuffers
from tflite_builder import Model, Scale, ints, normal

from tools.driver import on_backend

COUNT, CLASSES = 60, 4
CENTRES, SIZES = normal(COUNT, 2, scale=0.2), np.abs(normal(COUNT, 2, scale=0.1)) + 0.3
BOXES = np.concatenate([CENTRES - SIZES / 2, CENTRES + SIZES / 2], axis=1)
SCORES = 1 / (1 + np.exp(-normal(COUNT, CLASSES + 1)))


@pytest.mark.parametrize("sigma", [None, 0, 0.25])
@pytest.mark.parametrize(("most", "least_score"), [(5, 0.1), (40, 0.55), (3, 2)])
def test_non_max_suppression(most, least_score, sigma, check_on_each):
    model = Model()
    inputs = [
        model.input(BOXES),
        model.input(SCORES[:, 0]),
        np.int32(most),
        np.float32(0.4),
        np.float32(least_score),
    ]
    outputs = [model.tensor("int32"), model.tensor("int32")]
    if sigma is not None:
        inputs.append(np.float32(sigma))
        outputs.insert(1, model.tensor())
    check_on_each(
        model.give(*model.operator(f"NON_MAX_SUPPRESSION_V{4 if sigma is None else 5}", inputs, outputs))
    )


@pytest.mark.parametrize("quantized", [False, True])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"nms_score_threshold": 0.0, "num_classes": CLASSES + 1},
        {"nms_score_threshold": 0.85},
        {"nms_score_threshold": 2.0},
        {"max_classes_per_detection": 2},
        {"use_regular_nms": True, "detections_per_class": 4},
        {"use_regular_nms": True, "nms_score_threshold": 0.85},
    ],
    ids=str,
)
def test_detection_postprocess(settings, quantized, check_on_each):
    defaults = {"max_detections": 12, "max_classes_per_detection": 1, "num_classes": CLASSES}
    defaults |= {"nms_score_threshold": 0.3, "nms_iou_threshold": 0.4}
    defaults |= {"y_scale": 10.0, "x_scale": 8.0, "h_scale": 5.0, "w_scale": 4.0}
    model = Model()

    def stored(add, values):
        scale = Scale.covering(values, "uint8")
        return add(scale.store(values, "uint8"), scale) if quantized else add(values)

    anchors = stored(model.constant, np.concatenate([CENTRES, SIZES], axis=1))
    inputs = [stored(model.input, normal(1, COUNT, 4)), stored(model.input, SCORES[None]), anchors]
    outputs = [model.tensor() for _ in range(4)]
    model.give(
        *model.operator(
            "TFLite_Detection_PostProcess", inputs, outputs, flexbuffers.Dumps(defaults | settings)
        )
    )
    want = model.in_litert()
    for rows in want[:3]:  # LiteRT does not clear the rows that it leaves unused.
        rows[:, int(want[3][0]) * (defaults | settings)["max_classes_per_detection"] :] = 0
    check_on_each(model, want)
    placed = check_on_each.inlay.inspect(check_on_each.path, None, on_backend("cpu", fallback=False))["nodes"]
    assert [step["backend"] for step in placed if step["op"] == "NonMaxSuppression"] == ["cpu"]


SAME, VALID = 1, 2
IMAGE = normal(1, 4, 6, 3)


@pytest.mark.parametrize(
    ("padding", "kernel", "size"), [(SAME, 2, (8, 12)), (SAME, 4, (8, 12)), (VALID, 3, (9, 13))]
)
def test_transposed_convolution_with_bias(padding, kernel, size, check_on_each):
    model = Model()
    inputs = [model.input(IMAGE), normal(5, kernel, kernel, 3), normal(5)]
    model.give(
        model.op("Convolution2DTransposeBias", inputs, ints(padding, 2, 2).tobytes(), shape=(1, *size, 5))
    )
    check_on_each(model, model.in_litert(kernels="AUTO"))


def pool_struct(width, height, strides=None):
    return ints(SAME, *(strides or (width, height)), width, height, 0, 0, 0, 0, 0).tobytes()


def test_pool_and_unpool(check_on_each):
    model, settings = Model(), pool_struct(3, 2)
    halves = [model.tensor(shape=(1, 2, 2, 3)) for _ in range(2)]
    model.operator("MaxPoolingWithArgmax2D", [model.input(IMAGE)], halves, settings)
    model.give(model.op("MaxUnpooling2D", halves, settings, shape=IMAGE.shape))
    windows = IMAGE.reshape(1, 2, 2, 2, 3, 3)
    check_on_each(
        model, [np.where(windows == windows.max(axis=(2, 4), keepdims=True), windows, 0).reshape(IMAGE.shape)]
    )


def test_positions_count_from_the_padded_window(check_on_each):
    model = Model()
    outputs = [model.tensor(), model.tensor()]
    model.give(
        *model.operator("MaxPoolingWithArgmax2D", [model.input(IMAGE)], outputs, pool_struct(3, 3, (1, 1)))
    )
    padded = np.pad(IMAGE, [(0, 0), (1, 1), (1, 1), (0, 0)], constant_values=-np.inf)
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), axis=(1, 2)).reshape(*IMAGE.shape, 9)
    check_on_each(model, [windows.max(axis=-1), np.float32(windows.argmax(axis=-1) + 0.1)])


def affine(angle=0.0, scale=(1, 1), shift=(0, 0)):
    matrix = np.eye(4)
    matrix[:2, :2] = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) * scale
    matrix[:2, 3] = shift
    return matrix


LANDMARKS, MATRIX = normal(1, 9, 3), np.float32(affine(0.4, (0.7, 0.6), (1.2, -0.3)))


def test_transform_landmarks(check_on_each):
    model, want = Model(), LANDMARKS.copy()
    model.give(model.op("TransformLandmarks", [model.input(LANDMARKS), model.input(MATRIX[None])], version=2))
    want[..., :2] = LANDMARKS[..., :2] @ MATRIX[:2, :2].T + MATRIX[:2, 3]
    check_on_each(model, [want])


def test_transform_image(check_on_each):
    model, want = Model(), np.zeros((1, 5, 7, 3), np.float32)
    settings = flexbuffers.Dumps({"output_height": 5, "output_width": 7})
    model.give(
        model.op(
            "TransformTensorBilinear", [model.input(IMAGE), model.input(MATRIX[None])], settings, version=2
        )
    )
    for row, column in np.ndindex(5, 7):
        x, y = (MATRIX @ [column + 0.5, row + 0.5, 0, 1])[:2] - 0.5
        if 0 <= x <= 5 and 0 <= y <= 3:
            down, across = (np.maximum(1 - np.abs(np.arange(n) - at), 0) for n, at in [(4, y), (6, x)])
            want[0, row, column] = np.einsum("h,w,hwc->c", down, across, IMAGE[0])
    assert 0 < np.count_nonzero(want) < want.size
    check_on_each(model, [want])


def test_landmarks_to_matrix(check_on_each):
    subset = [0, 3, 4, 8, 5]
    builder = flexbuffers.Builder()
    with builder.Map():
        builder.TypedVectorFromElements("subset_idxs", subset)
        for key, value in [
            ("left_rotation_idx", 1),
            ("right_rotation_idx", 6),
            ("output_width", 16),
            ("output_height", 12),
        ]:
            builder.Int(key, value)
        for key, value in [("target_rotation_radians", 0.25), ("scale_x", 1.5), ("scale_y", 2.0)]:
            builder.Float(key, value)
    model = Model()
    model.give(model.op("Landmarks2TransformMatrix", [model.input(LANDMARKS)], builder.Finish(), version=2))

    dx, dy, _ = LANDMARKS[0, 6] - LANDMARKS[0, 1]
    angle = 0.25 - np.arctan2(dy, dx)
    upright = LANDMARKS[0, subset, :2] @ affine(angle)[:2, :2].T
    low, high = upright.min(axis=0), upright.max(axis=0)
    crop = affine(scale=(high - low) * [1.5 / 16, 2 / 12], shift=(low + high) / 2)
    check_on_each(model, [np.float32(affine(-angle) @ crop @ affine(shift=(-8, -6)))[None]])
