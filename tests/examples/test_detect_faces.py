import re

import numpy as np
import pytest
from PIL import Image

from tools.catalog import shared

# From the brow to the chin and from cheek to cheek, in the 512 x 600 portrait.
FACE = np.array([175, 130, 350, 330])


@pytest.fixture
def detect(example, tmp_path):
    """Gives the boxes that were printed, and the picture that was written."""

    def run(picture):
        picture.save(tmp_path / "in.png", compress_level=1)
        model = shared("models/ultraface_rfb_320.onnx")
        text = example("detect_faces", model, tmp_path / "in.png", tmp_path / "out.png")
        boxes = re.findall(r"face from \((\d+), (\d+)\) to \((\d+), (\d+)\)", text)
        assert boxes or text == "no faces\n"
        return sorted([int(edge) for edge in box] for box in boxes), np.array(
            Image.open(tmp_path / "out.png")
        )

    return run


def overlap(a, b):
    def area(box):
        return max(box[2] - box[0], 0) * max(box[3] - box[1], 0)

    both = area([*np.maximum(a[:2], b[:2]), *np.minimum(a[2:], b[2:])])
    return both / (area(a) + area(b) - both)


def test_the_box_is_drawn_on_the_face(detect, portrait):
    picture = Image.open(portrait)
    [box], drawn = detect(picture)
    assert overlap(box, FACE) > 0.7
    left, top, right, bottom = box
    want = np.array(picture)
    want[top:bottom, left:right] = (0, 255, 0)
    inside = np.s_[top + 2 : bottom - 2, left + 2 : right - 2]
    want[inside] = np.array(picture)[inside]
    np.testing.assert_array_equal(drawn, want)


@pytest.mark.parametrize(("size", "second"), [((1700, 620), (1150, 20)), ((700, 1250), (180, 640))])
def test_two_faces_in_a_wide_or_tall_picture(detect, portrait, size, second):
    picture = Image.new("RGB", size, "grey")
    for corner in ((0, 0), second):
        picture.paste(Image.open(portrait), corner)
    boxes, _ = detect(picture)
    assert len(boxes) == 2
    assert overlap(boxes[0], FACE) > 0.7
    assert overlap(boxes[1], FACE + np.tile(second, 2)) > 0.7


def test_a_fish_is_no_face(detect):
    picture = Image.open(shared("models/inputs/goldfish.jpg"))
    boxes, drawn = detect(picture)
    assert boxes == []
    np.testing.assert_array_equal(drawn, np.array(picture))


def test_jpeg_in_and_out(example, portrait, tmp_path):
    model = shared("models/ultraface_rfb_320.onnx")
    assert example("detect_faces", model, portrait, tmp_path / "out.jpg").count("face from") == 1
    with Image.open(tmp_path / "out.jpg") as written:
        assert (written.format, written.size) == ("JPEG", (512, 600))


def test_failures_are_explained(example, portrait, tmp_path):
    model, other = shared("models/ultraface_rfb_320.onnx"), shared("models/mnist_cntk.onnx")
    assert "not UltraFace" in example("detect_faces", other, portrait, tmp_path / "out.png", status=1)
    assert "cannot write" in example("detect_faces", model, portrait, tmp_path / "no/out.png", status=1)
    assert "Usage" in example("detect_faces", model, status=2)
