import re
import struct
import wave

import numpy as np
import pytest

from tools import peers
from tools.catalog import shared

RATE = 16000


def wav_bytes(samples, rate=RATE, kind="i2", extensible=False):
    """`samples` has a column for each channel. An odd-sized chunk comes before the data, as tags do."""
    samples = samples.reshape(len(samples), -1)
    size, channels, encoding = int(kind[1]), samples.shape[1], 3 if kind[0] == "f" else 1
    if kind[0] == "f":
        data = samples.astype(f"<{kind}").tobytes()
    else:
        words = np.round(samples * 2.0 ** (8 * size - 1)).astype("<i4") + (128 if size == 1 else 0)
        data = np.ravel(words).view(np.uint8).reshape(-1, 4)[:, :size].tobytes()
    tag, block = 0xFFFE if extensible else encoding, size * channels
    header = struct.pack("<HHIIHH", tag, channels, rate, rate * block, block, 8 * size)
    if extensible:
        header += struct.pack("<HHIH", 22, 8 * size, 0, encoding) + bytes.fromhex(
            "000000001000800000aa00389b71"
        )
    chunks = [(b"fmt ", header), (b"LIST", b"INFO."), (b"data", data)]
    body = b"".join(
        name + struct.pack("<I", len(part)) + part + bytes(len(part) % 2) for name, part in chunks
    )
    return b"RIFF" + struct.pack("<I", len(body) + 4) + b"WAVE" + body


def resampled(samples, rate):
    count = len(samples) * rate // RATE
    return np.fft.irfft(np.fft.rfft(samples), count) * count / len(samples)


@pytest.fixture
def model():
    return shared("models/silero_vad.onnx")


@pytest.fixture
def find(example, model, tmp_path):
    def run(contents):
        (tmp_path / "sound.wav").write_bytes(contents)
        text = example("find_speech", model, tmp_path / "sound.wav")
        spans = re.findall(r"speech from (\S+) s to (\S+) s", text)
        assert spans or text == "no speech\n"
        return np.array(spans, float)

    return run


@pytest.fixture
def twice(sentence):
    """Eleven seconds of silence, with the three-second sentence at 1 s and at 6 s."""
    with wave.open(str(sentence)) as file:
        assert (file.getframerate(), file.getnchannels(), file.getsampwidth()) == (RATE, 1, 2)
        speech = np.frombuffer(file.readframes(3 * RATE), "<i2") / 32768
    samples = np.zeros(11 * RATE)
    for start in (RATE, 6 * RATE):
        samples[start : start + len(speech)] = speech
    return samples


def assert_finds_both(spans):
    """The recording has up to a third of a second of quiet at each end."""
    np.testing.assert_allclose(spans, [[1.2, 3.9], [6.2, 8.9]], atol=0.2)


@pytest.mark.parametrize("rate", [8000, 11025, 16000, 44100, 48000])
def test_speech_is_found_at_any_rate(find, twice, rate):
    assert_finds_both(find(wav_bytes(resampled(twice, rate), rate)))


@pytest.mark.parametrize(("kind", "extensible"), [("u1", False), ("i3", True), ("i4", False), ("f4", True)])
def test_any_sample_format_with_speech_in_one_channel(find, twice, kind, extensible):
    stereo = np.stack([np.zeros_like(twice), 0.9 * twice / np.abs(twice).max()], axis=1)
    assert_finds_both(find(wav_bytes(stereo, kind=kind, extensible=extensible)))


def test_state_is_carried_as_the_peer_carries_it(find, model, twice):
    peer, state, probabilities = peers.oracle(model), np.zeros((2, 1, 128), np.float32), []
    padded = np.concatenate([np.zeros(64), twice]).astype(np.float32)
    for start in range(0, len(twice) - 511, 512):
        inputs = {"input": padded[None, start : start + 576], "state": state, "sr": np.array(RATE)}
        probability, state = (output.copy() for output in peer.run(inputs))
        probabilities.append(probability.item())
    pieces = np.arange(len(probabilities))
    want = [
        [
            pieces[half & (np.array(probabilities) >= 0.5)][0],
            pieces[half & (np.array(probabilities) >= 0.35)][-1] + 1,
        ]
        for half in (pieces * 512 < 5 * RATE, pieces * 512 >= 5 * RATE)
    ]
    np.testing.assert_allclose(find(wav_bytes(twice)), np.array(want) * 0.032, atol=0.006)


@pytest.mark.parametrize("kind", ["silence", "noise", "tone", "short"])
def test_other_sounds_are_not_speech(find, kind):
    samples = {
        "silence": np.zeros(3 * RATE),
        "noise": np.random.default_rng(0).normal(0, 0.1, 3 * RATE),
        "tone": 0.5 * np.sin(np.arange(3 * RATE) * 2 * np.pi * 440 / RATE),
        "short": np.zeros(10),
    }
    assert len(find(wav_bytes(samples[kind]))) == 0


def test_a_recording_that_was_cut_off(find, twice):
    whole = wav_bytes(twice)
    np.testing.assert_array_equal(find(whole[: len(whole) // 2 + 1]), find(whole)[:1])


@pytest.mark.parametrize(
    ("contents", "words"),
    [
        (b"ID3 and then some music", "not a WAV file"),
        (wav_bytes(np.zeros(8))[:30], "not a WAV file"),
        (wav_bytes(np.zeros(8), kind="f8"), "PCM or 32-bit floats"),
        (wav_bytes(np.zeros(8), rate=0), "the least is 8000"),
    ],
    ids=["mp3", "cut header", "doubles", "no rate"],
)
def test_bad_files_are_explained(example, model, tmp_path, contents, words):
    (tmp_path / "bad.wav").write_bytes(contents)
    assert words in example("find_speech", model, tmp_path / "bad.wav", status=1)


def test_bad_arguments_are_explained(example, model, sentence, tmp_path):
    assert "absent.wav" in example("find_speech", model, tmp_path / "absent.wav", status=1)
    assert "state" in example("find_speech", shared("models/mnist_cntk.onnx"), sentence, status=1)
    assert "Usage" in example("find_speech", model, status=2)
