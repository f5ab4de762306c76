"""Generation, against ONNX Runtime."""

import numpy as np
import pytest

from tests.cli.conftest import decoder  # noqa: F401
from tools import greedy, samples
from tools.driver import on_backend

inlay = pytest.importorskip("inlay_runtime")

PROMPT = greedy.prompt(21, 40)


@pytest.fixture
def path(request):
    return request.getfixturevalue("decoder")


def expected(path, prompt=PROMPT):
    return list(greedy.Decoder(path).generate(prompt, 12).tokens)


@pytest.mark.parametrize("backend", ["cpu", pytest.param("opencl", marks=pytest.mark.large)])
def test_every_way_makes_the_same_tokens(path, backend):
    generator, want = inlay.load_generator(path, **on_backend(backend)), expected(path)
    assert {node.backend for node in generator.model.info.nodes if "Attention" in node.op} == {backend}
    generator.append(np.array([PROMPT]))
    logits = greedy.Decoder(path).append(PROMPT)[-1]
    assert samples.relative_error(generator.logits(), logits) < samples.FP32_TOLERANCE
    assert generator.generate(12) == [want]
    assert generator.tokens() == PROMPT + want
    generator.rewind(len(PROMPT))
    assert list(generator.stream(12, stop=want[3])) == want[: want.index(want[3]) + 1]
    generator.rewind(len(PROMPT))
    assert generator.profile().steps
    assert generator.next() == want[1]


def test_rows_sampling_and_shared_weights(path):
    generator = inlay.Generator(inlay.load_generator(path).model, batch=2)
    generator.append(PROMPT)
    generator.append(PROMPT[:5], row=1)
    assert generator.generate(12) == [expected(path), expected(path, PROMPT[:5])]

    def draw(seed):
        generator.rewind(len(PROMPT))
        generator.set_sampling(temperature=5, top_k=20, top_p=0.95, seed=seed)
        return list(generator.stream(12))

    assert draw(1) == draw(1) != draw(2)


def test_a_refusal_loses_nothing(path):
    generator = inlay.load_generator(path, max_length=30)
    generator.append(PROMPT)
    assert (generator.max_length, generator.inputs) == (30, [])
    for tokens, words in [("text", "tokenise"), ([1.5], "whole"), ([-1], "whole"), ([1] * 10, "30")]:
        with pytest.raises(inlay.Error, match=words):
            generator.append(tokens)
    with pytest.raises(inlay.InvalidArgumentError, match="row"):
        generator.tokens(1)
    with pytest.raises(inlay.InvalidArgumentError, match="encoder_hidden_states"):
        generator.set_input("encoder_hidden_states", [1.0])
    with pytest.raises(TimeoutError):
        generator.generate(5, timeout=0)
    assert generator.generate(5) == [expected(path)[:5]]
