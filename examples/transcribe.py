"""Writes down what is said in a recording, with Whisper.

This half reads the sound, computes its log-mel features and has the tokeniser. transcribe.cpp runs the model.
"""

import argparse
import json
import signal
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile
import soxr

from tools import pretrained
from tools.paths import BUILD
from tools.pretrained import ModelError

Samples = np.typing.NDArray[np.float32]

ENCODER, DECODER = "encoder_model.onnx", "decoder_model_merged.onnx"


class Recording(soundfile.SoundFile):
    def seekable(self) -> bool:
        """Or the library would seek after each read, which makes an MP3 click."""
        return False


def find_model(source: str) -> tuple[Path, Path]:
    """The folder with the tokeniser, and that with the models. Weights are exported if need be."""
    if Path(source).is_dir() or not pretrained.place(source, "speech").exists():
        if file := pretrained.ready_made(source, DECODER):
            wanted = [f"{Path(file).with_name(name)}*" for name in (ENCODER, DECODER)]
            folder = pretrained.checkpoint(source, [*pretrained.DESCRIPTIONS, *wanted])
            return folder, (folder / file).parent
        config = pretrained.checkpoint(source, ["config.json"]) / "config.json"
        if not config.exists() or json.loads(config.read_text()).get("model_type") != "whisper":
            raise ModelError(f"{source} is not a Whisper model")
    folder = pretrained.speech_model(source)
    return folder, folder


def pieces(sound: Recording, rate: int, longest: int) -> Iterator[Samples]:
    """One channel at `rate`. A piece ends at the quietest moment of its last third, so as to cut no word."""
    resampler = soxr.ResampleStream(sound.samplerate, rate, 1)
    pending, ended, moment = np.zeros(0, np.float32), False, rate // 4
    while not ended:
        block = sound.read(sound.samplerate, "float32", always_2d=True)
        ended = len(block) == 0
        mixed = np.nan_to_num(block, posinf=0, neginf=0).mean(axis=1)
        pending = np.concatenate([pending, resampler.resample_chunk(mixed, last=ended)])
        while len(pending) > longest:
            earliest = longest * 2 // 3
            energy = np.cumsum(np.square(pending[earliest:longest], dtype=np.float64))
            cut = earliest + int((energy[moment:] - energy[:-moment]).argmin()) + moment // 2
            yield pending[:cut]
            pending = pending[cut:]
    if len(pending):
        yield pending


def transcribe(sound: Recording, settings: argparse.Namespace) -> Iterator[str]:
    folder, models = find_model(settings.model)
    config = folder / "generation_config.json"
    tokenizer, extractor = (
        pretrained.load(kind, folder) for kind in ("AutoTokenizer", "AutoFeatureExtractor")
    )
    if settings.language:
        known = [token.strip("<|>") for token in json.loads(config.read_text()).get("lang_to_id") or ["en"]]
        if settings.language not in known:
            raise ModelError(
                f"the model has no language '{settings.language}'; it has {' '.join(sorted(known))}"
            )
    command = [BUILD / "examples/transcribe", models / ENCODER, models / DECODER, config]
    command += [settings.language, settings.options]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as program:
        assert program.stdin and program.stdout
        for piece in pieces(sound, extractor.sampling_rate, extractor.n_samples):
            features = extractor(piece, sampling_rate=extractor.sampling_rate).input_features[0]
            program.stdin.write(b"%d %d\n" % features.shape + features.astype(np.float32).tobytes())
            program.stdin.flush()
            if ids := program.stdout.readline().split():
                yield tokenizer.decode([int(token) for token in ids]).strip()
    if program.returncode:
        raise ModelError(f"cannot transcribe with {settings.model}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev transcribe", description=__doc__)
    parser.add_argument("sound", type=Path, help="a WAV, FLAC, MP3 or Ogg file, of any rate and length")
    parser.add_argument(
        "model", nargs="?", default=pretrained.WHISPER, help="a name on Hugging Face, or a folder"
    )
    parser.add_argument("--language", default="", help="such as en or de; by default the model tells")
    parser.add_argument("--options", default="{}", help="Inlay's options, as JSON")
    settings = parser.parse_args()
    if not settings.sound.exists():
        sys.exit(f"there is no file '{settings.sound}'")
    heard = False
    try:
        with Recording(settings.sound) as sound:
            for text in transcribe(sound, settings):
                print(text, flush=True)
                heard = True
    except soundfile.LibsndfileError as error:
        sys.exit(f"cannot read '{settings.sound}' as WAV, FLAC, MP3 or Ogg: {error.error_string}")
    except (ModelError, OSError) as error:
        broken = isinstance(error, BrokenPipeError)
        sys.exit(f"cannot transcribe with {settings.model}" if broken else str(error))
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    if not heard:
        print("no speech", file=sys.stderr)


if __name__ == "__main__":
    main()
