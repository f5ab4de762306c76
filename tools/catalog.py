"""The real models that tests and benchmarks run, each with fixed inputs."""

import fcntl
import json
import os
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tools import decoders, samples
from tools.paths import CACHE, ROOT, SHARED
from tools.samples import Array, Arrays
from tools.torch_suite import cases as torch_cases

SHARED_MODELS = (
    "mlperf_tiny_ad_int8",
    "mlperf_tiny_kws_int8",
    "mlperf_tiny_resnet_float",
    "mlperf_tiny_resnet_int8",
    "mlperf_tiny_vww_float",
    "mlperf_tiny_vww_int8",
    "mobilenet_v2_224_uint8",
    "palm_detection_lite_fp16",
    "mnist_lstm_float",
    "dtln_stage2_dynamic_range",
    "ultraface_rfb_320",
    "yunet_n_dynamic",
    "silero_vad",
    "magika_standard_v3_3",
    "basic_pitch",
    "gtcrn_stream",
    "shufflenet_v2_int8",
    "mnist_cntk",
)


def decoder_prompt() -> Arrays:
    """The GPT-2 tokens of "The quick brown fox", with an empty cache."""
    empty = np.zeros((1, 12, 0, 64), np.float32)
    cache = {f"past.{layer}.{part}": empty for layer in range(6) for part in ("key", "value")}
    tokens = np.array([[464, 2068, 7586, 21831]])
    return {"input_ids": tokens, "attention_mask": np.ones_like(tokens), **cache}


# The inputs of each model that tools/export.py makes.
EXPORTED_MODELS: dict[str, Callable[[], Arrays]] = {
    "resnet50": lambda: {"input": samples.images(1)},
    "resnet50_qdq": lambda: {"input": samples.images(1)},
    "mobilenet_v2": lambda: {"input": samples.images(1)},
    "mobilenet_v2_qdq": lambda: {"input": samples.images(1)},
    "minilm": lambda: samples.sentences(1, 128),
    "minilm_xenova": lambda: samples.sentences(1, 128),
    # One flipped rounding can move a sentence by a tenth, in any runtime, so several are judged together.
    "minilm_xenova_int8": lambda: samples.sentences(8, 32),
    "vit_b_16": lambda: {"pixel_values": samples.images(1)},
    "vit_b_16_int8": lambda: {"pixel_values": samples.images(1)},
    "detr": lambda: {"pixel_values": samples.images(1, 320, 416)},
    "whisper_encoder": lambda: {"input_features": 0.5 * samples.images(1, 80, 3000)[:, 0]},
    "distilgpt2": decoder_prompt,
}

NAMES = (*SHARED_MODELS, *EXPORTED_MODELS)


class UnavailableError(Exception):
    """A model, a package or a driver is absent."""


class NoSharedFolderError(UnavailableError):
    """There is no ../shared, which is no part of the repository."""


@dataclass(frozen=True)
class Model:
    path: Path
    inputs: Arrays
    quantised: bool = False


def shared(path: str) -> Path:
    if not SHARED.exists():
        raise NoSharedFolderError("there is no ../shared, which holds optional real models and cases")
    if not (SHARED / path).exists():
        raise UnavailableError(f"needs ../shared/{path}")
    return SHARED / path


def exported(name: str) -> Path:
    path = CACHE / "models" / f"{name}.onnx"
    if name in decoders.NAMES:
        name, path = "decoders", decoders.path_of(name)
    arguments = [name]
    if name.startswith("optimum/"):
        # A folder. Starting the exporter takes longer than all its models.
        arguments, path = ["optimum"], CACHE / "models" / name
    if name.startswith("torch/"):
        group = name.removeprefix("torch/")
        arguments, path = ["torch", "--group", group], torch_cases.marker(group)
    if name == "tabular":
        path = CACHE / "models" / name
    if not path.exists():
        (CACHE / "models").mkdir(parents=True, exist_ok=True)
        with (CACHE / "models" / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # Tests run in parallel.
            result = subprocess.run(
                [ROOT / "dev", "export", *arguments], stdout=subprocess.DEVNULL, check=False
            )
        if result.returncode == os.EX_UNAVAILABLE:
            raise UnavailableError(f"needs a download to make {name}")
        result.check_returncode()
    return path


def draw(description: dict[str, Any], random: np.random.Generator) -> Array:
    """An input as ../shared/models/manifest.json describes it."""
    shape, dtype = description["shape"], np.dtype(description["dtype"])
    if "value" in description:
        return np.full(shape, description["value"], dtype)
    low, high = description["range"]
    if dtype.kind == "f":
        return np.asarray(random.uniform(low, high, shape), dtype)
    return np.asarray(random.integers(low, high, shape, endpoint=True), dtype)


def is_quantised(name: str) -> bool:
    return name.endswith(("int8", "qdq", "dynamic_range"))


def load(name: str, seed: int = 0) -> Model:
    """`seed` varies the inputs of the shared models."""
    if name in EXPORTED_MODELS:
        return Model(exported(name), EXPORTED_MODELS[name](), is_quantised(name))
    manifest = json.loads(shared("models/manifest.json").read_text())
    entry = next(entry for entry in manifest if Path(entry["file"]).stem == name)
    random = np.random.default_rng(seed)
    inputs = {description["name"]: draw(description, random) for description in entry["inputs"]}
    return Model(shared(f"models/{entry['file']}"), inputs, is_quantised(name))
