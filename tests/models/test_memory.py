"""Arenas and declared state on real models."""

import numpy as np
import pytest

from tools import catalog, peers, samples
from tools.compare import Answer
from tools.driver import on_backend

# For each model, the output that feeds each state input, by name and position.
STATE = {
    "silero_vad": {"state": ("stateN", 1)},
    "gtcrn_stream": {
        "conv_cache": ("conv_cache_out", 1),
        "tra_cache": ("tra_cache_out", 2),
        "inter_cache": ("inter_cache_out", 3),
    },
}


@pytest.mark.parametrize("name", ["resnet50", "mobilenet_v2", "minilm"])
@pytest.mark.parametrize("backend", ["cpu", pytest.param("opencl", marks=pytest.mark.large)])
def test_the_arena_is_near_the_peak_of_live_bytes(inlay, name, backend):
    model = catalog.load(name)
    memory = inlay.inspect(model.path, model.inputs, on_backend(backend))["memory"]
    assert 0 < memory["peak_live_bytes"] <= memory["arena_bytes"] <= 1.15 * memory["peak_live_bytes"]


@pytest.mark.parametrize("name", STATE)
@pytest.mark.parametrize("backend", ["cpu", pytest.param("opencl", marks=pytest.mark.large)])
@pytest.mark.parametrize("seeded", [False, True])
def test_repeats_carry_declared_state(inlay, name, backend, seeded):
    model, repeat = catalog.load(name), 5
    given = {port: value for port, value in model.inputs.items() if seeded or port not in STATE[name]}
    inputs = {port: np.zeros_like(value) for port, value in model.inputs.items()} | given
    oracle, history = peers.oracle(model.path), []
    for _ in range(repeat):
        history.append(oracle.run(inputs))
        inputs |= {port: history[-1][index] for port, (_, index) in STATE[name].items()}
    answer = Answer(history[-1], [samples.FP32_TOLERANCE] * len(history[-1]))
    assert answer.complaints(history[-2]), "the state must matter for this test to mean anything"
    state = {port: output for port, (output, _) in STATE[name].items()}
    answer.check(inlay.run(model.path, given, on_backend(backend, state=state), repeat=repeat))
