import os
import re
import subprocess
import sys
import wave

import numpy as np
import pytest
from test_find_speech import RATE, resampled, wav_bytes

from tools import pretrained
from tools.catalog import UnavailableError
from tools.paths import ROOT

pytestmark = pytest.mark.large


@pytest.fixture(scope="module")
def folder():
    subprocess.run([ROOT / "dev", "setup", "examples"], check=True)
    try:
        return pretrained.speech_model(pretrained.WHISPER)
    except pretrained.DownloadError as error:
        raise UnavailableError(str(error)) from error


@pytest.fixture
def transcribe(folder, tmp_path):
    def run(contents, *arguments, status=0):
        if contents is not None:
            (tmp_path / "sound").write_bytes(contents)
        command = [sys.executable, ROOT / "examples/transcribe.py", tmp_path / "sound", *arguments]
        environment = {**os.environ, "PYTHONPATH": str(ROOT)}
        result = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=300)
        assert result.returncode == status, result.stderr
        assert "Traceback" not in result.stderr
        return result.stderr if status else result.stdout

    return run


def samples_of(path):
    with wave.open(str(path)) as file:
        return np.frombuffer(file.readframes(file.getnframes()), "<i2") / 32768


def words(text):
    return " ".join(re.findall(r"[a-z]+", text.lower()))


def test_the_text_is_what_transformers_gives(transcribe, sentence):
    subprocess.run([ROOT / "dev", "setup", "export"], check=True)
    import transformers

    weights = pretrained.checkpoint(pretrained.WHISPER)
    processor = transformers.AutoProcessor.from_pretrained(weights)
    features = processor(samples_of(sentence), sampling_rate=RATE, return_tensors="pt").input_features
    ids = transformers.AutoModelForSpeechSeq2Seq.from_pretrained(weights).generate(features)[0]
    want = processor.decode(ids, skip_special_tokens=True).strip()
    assert "young man" in want
    assert transcribe(sentence.read_bytes()) == f"{want}\n"


@pytest.mark.parametrize(("rate", "kind"), [(8000, "u1"), (44100, "i3"), (48000, "f8")])
def test_any_rate_and_format_with_speech_in_one_channel(transcribe, folder, sentence, rate, kind):
    speech = resampled(samples_of(sentence), rate)
    stereo = np.stack([np.zeros_like(speech), 0.9 * speech / np.abs(speech).max()], axis=1)
    assert "young man" in words(transcribe(wav_bytes(stereo, rate, kind), folder))


def test_a_long_recording_is_cut_between_words(transcribe, sentence):
    parts = [samples_of(path) for path in sorted(sentence.parent.glob("*.wav"))]
    sound = np.concatenate([*parts, np.zeros(RATE), *parts])
    assert 30 * RATE < len(sound) < 60 * RATE
    text = transcribe(wav_bytes(sound), "--language", "en")
    assert text.count("\n") >= 2
    for phrase in ("john dashwood", "in his power", "young man", "rather selfish", "still more respectable"):
        assert words(text).count(phrase) == 2, phrase


def test_silence_and_a_tone_have_no_words(transcribe):
    assert transcribe(wav_bytes(np.zeros(3 * RATE))) == ""
    assert transcribe(wav_bytes(0.3 * np.sin(0.17 * np.arange(5 * RATE)))) == ""


def test_an_mp3_is_read_without_clicks(folder, sentence, tmp_path):
    import soundfile

    from examples.transcribe import Recording, pieces

    soundfile.write(tmp_path / "sound.mp3", samples_of(sentence), RATE)
    with Recording(tmp_path / "sound.mp3") as sound:
        (piece,) = pieces(sound, RATE, 30 * RATE)
    np.testing.assert_allclose(piece, soundfile.read(tmp_path / "sound.mp3")[0], atol=1e-4)


def test_mistakes_are_explained(transcribe, sentence, tmp_path):
    assert "there is no file" in transcribe(None, status=1)
    assert "cannot read" in transcribe(b"These are only words.", status=1)
    assert "no language 'english'" in transcribe(sentence.read_bytes(), "--language=english", status=1)
    assert "not a Whisper model" in transcribe(None, tmp_path, status=1)
    assert "threds" in transcribe(None, "--options", '{"cpu": {"threds": 1}}', status=1)
