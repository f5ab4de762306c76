"""Real pictures, whose answers need no peer."""

from dataclasses import replace

import numpy as np
import pytest

from tools import catalog
from tools.compare import right_answer


def picture(name, *shape):
    return np.fromfile(catalog.shared(f"models/inputs/{name}"), np.uint8).reshape(shape)


def normalised(pixels):
    scaled = (pixels / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return scaled.transpose(0, 3, 1, 2).astype(np.float32)


def classify(inlay, name, pixels):
    model = catalog.load(name)
    model = replace(model, inputs=dict.fromkeys(model.inputs, pixels))
    outputs = inlay.run(model.path, model.inputs)
    right_answer(model).check(outputs)
    return int(outputs[0].argmax())


def imagenet_label(index):
    """Index 0 is the background."""
    return catalog.shared("models/inputs/imagenet_labels.txt").read_text().splitlines()[index]


@pytest.mark.parametrize(("file", "word"), [("goldfish", "goldfish"), ("kitten", "cat")])
def test_quantised_mobilenet(inlay, file, word):
    pixels = picture(f"{file}_224x224.rgb", 1, 224, 224, 3)
    assert word in imagenet_label(classify(inlay, "mobilenet_v2_224_uint8", pixels))


@pytest.mark.parametrize("name", ["shufflenet_v2_int8", "resnet50"])
def test_onnx_classifiers_see_a_goldfish(inlay, name):
    pixels = normalised(picture("goldfish_224x224.rgb", 1, 224, 224, 3))
    assert "goldfish" in imagenet_label(classify(inlay, name, pixels) + 1)


@pytest.mark.parametrize(
    ("name", "shape"), [("mnist_lstm_float", (1, 28, 28)), ("mnist_cntk", (1, 1, 28, 28))]
)
def test_seven(inlay, name, shape):
    assert classify(inlay, name, picture("digit_7_28x28.gray", *shape) / np.float32(255)) == 7
