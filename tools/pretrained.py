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

from tools.paths import CACHE

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
PRECISIONS = ("int4", "int8", "fp16", "fp32")
DESCRIPTIONS = ["*.json", "*.jinja", "*.txt", "*.model"]  # Configurations and tokenisers.


class ModelError(Exception):
    """A model cannot be had, or is of the wrong kind."""


class DownloadError(ModelError):
    pass


def checkpoint(source: str, patterns: list[str] | None = None) -> Path:
    """The folder `source`, or a copy of the repository of that name."""
    if Path(source).is_dir():
        return Path(source).resolve()
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(source, allow_patterns=patterns or [*DESCRIPTIONS, "*.safetensors"]))
    except (OSError, ValueError) as error:
        reason = str(error).strip().partition("\n")[0]
        raise DownloadError(f"'{source}' is not a folder, and cannot be downloaded: {reason}") from error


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
    environment = {**os.environ, "ORT_DISABLE_TELEMETRY": "1"}
    result = subprocess.run(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, env=environment
    )
    if result.returncode:
        last_lines = result.stdout.decode(errors="replace").strip().splitlines()[-5:]
        raise ModelError("\n  ".join([f"{purpose} failed:", *last_lines]))


def decoder(source: str, precision: str) -> Path:
    """A folder with `model.onnx` and its tokeniser, made by onnxruntime-genai's builder."""
    path = place(source, precision)
    if not path.exists():
        weights = checkpoint(source)
        with drafted(path) as draft:
            run_quietly(
                f"Exporting {source} in {precision}",
                *(sys.executable, "-m", "onnxruntime_genai.models.builder", "-e", "cpu", "-p", precision),
                *("-i", weights, "-o", draft, "-c", draft.parent / "scratch"),
                *("--extra_options", "hf_token=false"),
            )
    return path
