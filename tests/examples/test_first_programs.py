"""The quick start, the digits that `./dev run` shows, and the graph built in code."""

import re

import numpy as np
import pytest

from tools import catalog, peers
from tools.paths import ROOT

DIGITS = ROOT / "examples/digits.onnx"


def test_digits(example):
    assert re.search(r"8 of 8 right, in \d+ microseconds each on the cpu back end", example("digits", DIGITS))


def test_build_a_graph(example):
    assert example("build_a_graph").splitlines() == [f"{a} xor {b} = {a ^ b}" for a in (0, 1) for b in (0, 1)]


def test_quickstart_prints_the_right_numbers(example):
    [want] = peers.oracle(DIGITS).run({"pixels": np.zeros((1, 1, 8, 8), np.float32)})
    title, _, numbers = example("quickstart", DIGITS).partition(":")
    assert title == "probabilities [1, 10]"
    np.testing.assert_allclose(np.array(numbers.split(), float), want[0], rtol=1e-3)


@pytest.mark.parametrize("name", catalog.SHARED_MODELS)
def test_quickstart_runs_any_model(example, inlay, name):
    model = catalog.load(name).path
    lines = [re.fullmatch(r"(.+) (\[.*\]):(.*)", line) for line in example("quickstart", model).splitlines()]
    assert [line[1] for line in lines] == [output["name"] for output in inlay.inspect(model)["outputs"]]
    for line in lines:
        numbers = np.array(line[3].split(), float)
        assert len(numbers) == min(10, np.prod([int(size) for size in re.findall(r"\d+", line[2])])) > 0
        assert np.isfinite(numbers).all()


def test_quickstart_explains_failures(example, tmp_path):
    assert re.search("absent.onnx.*No such file", example("quickstart", tmp_path / "absent.onnx", status=1))
    assert "not an ONNX or TFLite model" in example("quickstart", __file__, status=1)


def test_from_c(example, tmp_path):
    ink = re.search(r"pixels\[64\] = \{(.*?)\}", (ROOT / "examples/from_c.c").read_text(), re.S)[1]
    pixels = np.array(re.findall(r"\d+", ink), np.float32).reshape(1, 1, 8, 8)
    [want] = peers.oracle(DIGITS).run({"pixels": pixels})
    scores = re.findall(r": a 7, with probabilities\[7\] = (\S+)", example("from_c", DIGITS))
    np.testing.assert_allclose(np.array(scores, float), [want[0, 7]] * 2, atol=1e-4)
    assert re.search("absent.onnx.*No such file", example("from_c", tmp_path / "absent.onnx", status=1))
