"""Kokoro-82M, which takes the phase of a spectrum that holds exact zeros."""

import numpy as np
import onnx
import pytest

from tools import catalog, peers
from tools.driver import on_backend
from tools.samples import FP32_TOLERANCE, relative_error

GENERATOR = "/decoder/decoder/generator/"
PITCH, SPECTRUM = "/encoder/F0_proj/Conv_output_0", GENERATOR + "STFT_output_0"
SIZES_AND_PHASES = GENERATOR + "Concat_3_output_0"
INPUTS = {
    "input_ids": np.array([[0, 50, 83, 54, 156, 57, 135, 0]]),  # "Hello"
    "style": np.zeros((1, 256), np.float32),
    "speed": np.float32([1]),
}


def cut_at_the_phases(source, target):
    """The model with the phases as an input, and the pitch as a second output."""
    model = onnx.load(source)
    model.graph.node.remove(next(node for node in model.graph.node if SIZES_AND_PHASES in node.output))
    model.graph.input.append(
        onnx.helper.make_tensor_value_info(SIZES_AND_PHASES, onnx.TensorProto.FLOAT, None)
    )
    model.graph.output.append(onnx.helper.make_empty_tensor_value_info(PITCH))
    onnx.save(model, target)
    return target


@pytest.mark.large
@pytest.mark.parametrize("backend", ["cpu", "opencl"])
def test_kokoro(inlay, tmp_path, backend):
    """The phase of a nearly empty bin is rounding noise in any runtime, and the sound depends on it. So the
    phases are checked against the spectrum, and ONNX Runtime checks the rest from those same phases."""
    path, options = catalog.exported("kokoro"), on_backend(backend, taps=[PITCH, SPECTRUM, SIZES_AND_PHASES])
    nodes = inlay.inspect(path, INPUTS, options)["nodes"]
    assert {node["backend"] for node in nodes if node["op"].startswith(("Conv", "Atan2"))} == {backend}
    sound, pitch, spectrum, sizes_and_phases = inlay.run(path, INPUTS, options)
    assert np.isfinite(sound).all()

    real, imaginary = spectrum[0].T
    phases = np.where((real == 0) & (imaginary == 0), 0, np.arctan2(imaginary, real))
    assert relative_error(sizes_and_phases[0, len(phases) :], phases) <= FP32_TOLERANCE

    oracle = peers.oracle(cut_at_the_phases(path, tmp_path / "cut.onnx"))
    want_sound, want_pitch = oracle.run(INPUTS | {SIZES_AND_PHASES: sizes_and_phases})
    assert relative_error(pitch, want_pitch) <= FP32_TOLERANCE
    assert relative_error(sound, want_sound) <= FP32_TOLERANCE
