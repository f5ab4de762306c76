"""Models that carry state. Inlay and its peer each carry their own, so that any drift adds up."""

import numpy as np
import pytest

from tools import catalog, peers, samples
from tools.compare import Answer

FRAMES = 100

# For each model, the inputs that are fed from an output of the frame before.
STATE = {
    "silero_vad": {"state": 1},
    "dtln_stage2_dynamic_range": {"input_5": 1},
    "gtcrn_stream": {"conv_cache": 1, "tra_cache": 2, "inter_cache": 3},
}


def stream(name, run):
    """Every frame's outputs, as one array per output."""
    first = catalog.load(name).inputs
    state = {port: np.zeros_like(first[port]) for port in STATE[name]}
    frames = []
    for frame in range(FRAMES):
        frames.append(run(catalog.load(name, seed=frame).inputs | state))
        state = {port: frames[-1][index] for port, index in STATE[name].items()}
    return [np.stack(outputs) for outputs in zip(*frames, strict=True)]


@pytest.mark.parametrize("name", STATE)
def test_state_in_tensors(inlay, name):
    model = catalog.load(name)
    want = stream(name, peers.oracle(model.path).run)
    got = stream(name, lambda inputs: inlay.run(model.path, inputs))
    tolerances = [samples.QUANTISED_TOLERANCE if model.quantised else samples.FP32_TOLERANCE] * len(want)
    Answer(want, tolerances).check(got)
    Answer([output[-1] for output in want], tolerances).check([output[-1] for output in got])


@pytest.mark.parametrize("repeat", [2, FRAMES])
def test_state_in_variables(inlay, repeat):
    model = catalog.load("mnist_lstm_float")
    oracle = peers.oracle(model.path)
    faint = {port: 0.1 * value for port, value in model.inputs.items()}  # Keeps the softmax from saturating.
    history = [oracle.run(faint) for _ in range(repeat)]
    answer = Answer(history[-1], [samples.FP32_TOLERANCE])
    assert answer.complaints(history[0]), "the state must matter for this test to mean anything"
    answer.check(inlay.run(model.path, faint, repeat=repeat))


def decode(inputs, run, count):
    """Greedy decoding: the tokens chosen, and the outputs of every step."""
    cache_ports = [port for port in inputs if port.startswith("past.")]
    tokens, steps = [], []
    for _ in range(count):
        logits, *cache = run(inputs)
        tokens.append(int(logits[0, -1].argmax()))
        steps += [logits, *cache]
        mask = np.ones((1, cache[0].shape[2] + 1), np.int64)
        inputs = {"input_ids": np.array([tokens[-1:]]), "attention_mask": mask}
        inputs |= dict(zip(cache_ports, cache, strict=True))
    return tokens, steps


@pytest.mark.large
def test_decoding_with_a_key_value_cache(inlay):
    model = catalog.load("distilgpt2")
    want_tokens, want = decode(model.inputs, peers.oracle(model.path).run, 20)
    got_tokens, got = decode(model.inputs, lambda inputs: inlay.run(model.path, inputs), 20)
    assert got_tokens == want_tokens
    Answer(want, [samples.FP32_TOLERANCE] * len(want)).check(got)
