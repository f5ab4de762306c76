import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from PIL import Image

from tools import peers
from tools.catalog import shared


@pytest.fixture
def classify(example):
    """Gives (label, score) pairs. Plain names are those of the shared models and their inputs."""

    def run(model, picture, *labels, flag=None):
        model = shared(f"models/{model}") if isinstance(model, str) else model
        picture = shared(f"models/inputs/{picture}") if isinstance(picture, str) else picture
        lines = example("classify", *([flag] if flag else []), model, picture, *labels).split("\n")[:-1]
        return [(label, float(score)) for score, label in (line.split(maxsplit=1) for line in lines)]

    return run


@pytest.mark.parametrize(("picture", "label"), [("goldfish.jpg", "goldfish"), ("kitten.png", "tabby")])
def test_labels_come_from_the_model(classify, picture, label):
    labels, scores = zip(*classify("mobilenet_v2_224_uint8.tflite", picture), strict=True)
    assert labels[0].startswith(label)
    assert len(scores) == 5
    assert list(scores) == sorted(scores, reverse=True)
    assert 0.5 < sum(scores) < 1.01


def test_labels_come_from_a_file(classify):
    ranking = classify("shufflenet_v2_int8.onnx", "goldfish.jpg", shared("models/inputs/imagenet_labels.txt"))
    assert ranking[0][0].startswith("goldfish")


def test_labels_saved_on_windows(classify, tmp_path):
    (tmp_path / "labels.txt").write_text("café\npersonne\n\n", "utf-8-sig", newline="\r\n")
    ranking = classify("mlperf_tiny_vww_int8.tflite", "goldfish.jpg", tmp_path / "labels.txt")
    assert [label for label, _ in ranking] == ["café", "personne"]


@pytest.mark.parametrize("model", ["mnist_cntk.onnx", "mnist_lstm_float.tflite"])
def test_grey_input_without_labels(classify, model):
    assert classify(model, "digit_7.png", flag="--unit")[0][0] == "class 7"


@pytest.mark.parametrize(
    ("picture", "flag"), [("portrait", None), ("portrait", "--unit"), ("goldfish", None)]
)
def test_int8_model_sees_a_person(classify, portrait, picture, flag):
    file, want = (portrait, "class 1") if picture == "portrait" else ("goldfish.jpg", "class 0")
    assert classify("mlperf_tiny_vww_int8.tflite", file, flag=flag)[0][0] == want


@pytest.mark.parametrize("size", [(5, 4), (37, 90), (1500, 700)])
def test_resizing_agrees_with_pillow(classify, tmp_path, size):
    """A model that gives its input back shows the five largest elements of the tensor."""
    ports = [helper.make_tensor_value_info("x", TensorProto.FLOAT, [1, 3, 16, 16])]
    ports.append(helper.make_tensor_value_info("y", TensorProto.FLOAT, [1, 768]))
    graph = helper.make_graph([helper.make_node("Flatten", ["x"], ["y"])], "g", ports[:1], ports[1:])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)]), tmp_path / "same.onnx")
    pixels = np.random.default_rng(0).integers(0, 256, (size[1], size[0], 3), np.uint8)
    Image.fromarray(pixels).save(tmp_path / "noise.png")

    side = min(size)
    box = [(extent + sign * side) / 2 for sign in (-1, 1) for extent in size]
    planes = [Image.fromarray(plane) for plane in pixels.astype(np.float32).transpose(2, 0, 1)]
    want = np.ravel([np.array(plane.resize((16, 16), Image.Resampling.BILINEAR, box)) for plane in planes])
    ranking = classify(tmp_path / "same.onnx", tmp_path / "noise.png", flag="--bytes")
    scores = [score for _, score in ranking]
    assert scores == pytest.approx([want[int(label.split()[1])] for label, _ in ranking], abs=2e-3)
    assert scores == pytest.approx(np.sort(want)[::-1][:5], abs=2e-3)


def test_scores_are_the_peers(classify):
    model = shared("models/mnist_cntk.onnx")
    pixels = np.array(Image.open(shared("models/inputs/digit_7.png")).convert("L"), np.float32)
    [[want]] = peers.oracle(model).run({"Input3": pixels[None, None] / 255})
    assert classify(model, "digit_7.png", flag="--unit") == [
        (f"class {index}", pytest.approx(want[index], abs=1e-3)) for index in np.argsort(-want)[:5]
    ]


def test_failures_are_explained(example, tmp_path):
    model, picture = shared("models/mnist_cntk.onnx"), shared("models/inputs/digit_7.png")
    (tmp_path / "two.txt").write_text("cat\ndog\n")
    for arguments, words in [
        ((model, tmp_path / "absent.png"), "absent.png"),
        ((model, tmp_path / "two.txt"), "as a JPEG or PNG"),
        ((model, picture, tmp_path / "absent.txt"), "absent.txt"),
        ((model, picture, tmp_path / "two.txt"), "2 labels for 10 classes"),
        ((shared("models/silero_vad.onnx"), picture), "no classifier"),
        ((shared("models/mlperf_tiny_ad_int8.tflite"), picture), "one picture"),
    ]:
        assert words in example("classify", *arguments, status=1)
    assert "Usage" in example("classify", "--loudly", model, picture, status=2)
    assert "Usage" in example("classify", model, picture, "--unit", status=2)
