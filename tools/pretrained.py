"""Language and speech models from Hugging Face or a folder, exported once into the cache."""

import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tools.paths import CACHE, ROOT

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
WHISPER = "openai/whisper-tiny"
PRECISIONS = ("int4", "int8", "fp16", "fp32")
DESCRIPTIONS = ["*.json", "*.jinja", "*.txt", "*.model"]  # Configurations and tokenisers.


class ModelError(Exception):
    """A model cannot be had, or is of the wrong kind."""


class DownloadError(ModelError):
    pass


def from_hub(function: str, source: str, **options: Any) -> Any:
    import huggingface_hub

    try:
        return getattr(huggingface_hub, function)(source, **options)
    except Exception as error:  # Its HTTP client's errors have no common base with its own.
        reason = str(error).strip().partition("\n")[0]
        raise DownloadError(f"'{source}' is not a folder, and cannot be downloaded: {reason}") from error


def checkpoint(source: str, patterns: list[str] | None = None) -> Path:
    """The folder `source`, or a copy of the repository of that name."""
    if Path(source).is_dir():
        return Path(source).resolve()
    wanted = patterns or [*DESCRIPTIONS, "*.safetensors"]
    return Path(from_hub("snapshot_download", source, allow_patterns=wanted))


def ready_made(source: str, name: str) -> str | None:
    """Where `source` has this ONNX file. A repository with the original weights is exported instead."""
    places = (name, f"onnx/{name}")
    if Path(source).is_dir():
        return next((file for file in places if (Path(source) / file).exists()), None)
    files = from_hub("list_repo_files", source)
    if any(file.endswith(".safetensors") for file in files):
        return None
    return next((file for file in places if file in files), None)


def load(kind: str, folder: Path) -> Any:
    """A tokeniser or a feature extractor, by its class in Transformers."""
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    sys.modules.setdefault("torch", None)  # type: ignore[arg-type]  # Importing it would take seconds.
    import transformers

    try:
        return getattr(transformers, kind).from_pretrained(folder, trust_remote_code=False)
    except (OSError, ValueError, TypeError) as error:
        reason = str(error).strip().partition("\n")[0]
        raise ModelError(f"{kind} cannot read {folder}: {reason}") from error


def place(source: str, kind: str) -> Path:
    """Where an export of `source` is kept. A folder's is made again when its files change."""
    if not Path(source).is_dir():
        return CACHE / "models" / f"{source.replace('/', '--')}-{kind}"
    folder = Path(source).resolve()
    files = sorted((str(file), file.stat().st_mtime_ns) for file in folder.iterdir() if file.is_file())
    return CACHE / "models" / f"{folder.name}-{hashlib.sha256(repr(files).encode()).hexdigest()[:12]}-{kind}"


@contextmanager
def drafted(path: Path) -> Iterator[Path]:
    """Yields a place to write the file or folder `path`, which appears only when it is complete."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        yield Path(folder) / path.name
        if not path.exists():  # Another process may have been quicker.
            shutil.move(Path(folder) / path.name, path)


def run_quietly(purpose: str, *command: str | Path) -> None:
    """Says what takes the time, and shows a talkative program's last words only if it fails."""
    print(f"{purpose}...", file=sys.stderr, flush=True)
    environment = {**os.environ, "PYTHONPATH": str(ROOT), "ORT_DISABLE_TELEMETRY": "1"}
    result = subprocess.run(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, env=environment
    )
    if result.returncode:
        last_lines = result.stdout.decode(errors="replace").strip().splitlines()[-5:]
        raise ModelError("\n  ".join([f"{purpose} failed:", *last_lines]))


def weights_to_export(source: str) -> Path:
    """Also installs the exporters, which those who bring ONNX files never need."""
    folder = checkpoint(source)
    if not (folder / "config.json").exists() or not any(folder.glob("*.safetensors")):
        raise ModelError(f"{source} has neither an ONNX model nor config.json and .safetensors weights")
    if subprocess.run([ROOT / "dev", "setup", "export"], stdin=subprocess.DEVNULL, check=False).returncode:
        raise DownloadError("cannot install the exporters")
    return folder


def decoder(source: str, precision: str) -> Path:
    """A folder with `model.onnx` and its tokeniser, made by onnxruntime-genai's builder."""
    path = place(source, precision)
    if not path.exists():
        weights = weights_to_export(source)
        # For "cpu" the builder spells fp16 attention out, with a cache that no runtime can share.
        provider = "cuda" if precision == "fp16" else "cpu"
        with drafted(path) as draft:
            run_quietly(
                f"Exporting {source} in {precision}",
                *(sys.executable, "-m", "onnxruntime_genai.models.builder", "-e", provider, "-p", precision),
                *("-i", weights, "-o", draft, "-c", draft.parent / "scratch"),
                *("--extra_options", "hf_token=false"),
            )
    return path


def speech_model(source: str) -> Path:
    """A folder with Whisper's encoder, its merged decoder and its tokeniser, made by optimum."""
    path = place(source, "speech")
    if not path.exists():
        weights = weights_to_export(source)
        with drafted(path) as draft:
            run_quietly(
                f"Exporting {source}",
                *(sys.executable, "-m", "tools.optimum_export", "--speech", weights, "--out", draft),
            )
            for half in ("decoder_model", "decoder_with_past_model"):  # The merged decoder has both.
                (draft / f"{half}.onnx").unlink(missing_ok=True)
    return path
