"""The inputs that each fuzzer starts from. Also a pytest plug-in, which keeps the models that tests build."""

import hashlib
import io
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from tools.driver import Inlay
from tools.paths import CACHE, ROOT

FOLDER = CACHE / "fuzz"
MOST_BYTES = 24 << 10
FOLDER_VARIABLE = "INLAY_SEED_FOLDER"

OPTIONS = [
    {"backends": ["reference", "cpu"], "fallback": False, "precision": "fp16", "fast_math": True},
    {"backends": "auto", "rewrite": False, "signature": "", "$schema": "x", "plugins": ["a.so"]},
    {"shapes": {"x": [3, 4]}, "async": {"threads": 2}, "limits": {"memory_bytes": 100000}},
    {"cpu": {"threads": 2, "gemm": "xnnpack", "exclude": ["MatMul"], "precision": "fp32"}},
    {"opencl": {"device": "any", "tuning": "fast", "gemm": "own"}, "cache": {"dir": "folder"}},
    {"cache": {"token": "0a" * 32, "max_bytes": 1000, "fd": 3}, "name": "n", "taps": ["y"], "async.queue": 2},
    {"cpu.gemm": "own", "shapes.x": [0, 4], "reference.exclude": ["Relu"], "opencl.device": 0},
]


def keep(folder: Path, content: bytes) -> None:
    if len(content) <= MOST_BYTES:
        (folder / hashlib.sha1(content).hexdigest()).write_bytes(content)


def pytest_configure() -> None:
    on_model = Inlay.on_model

    def keep_and_run(self: Inlay, command: str, model: Path, *rest: Any) -> str:
        if model.is_file() and model.stat().st_size <= MOST_BYTES:
            keep(Path(os.environ[FOLDER_VARIABLE]), model.read_bytes())
        return on_model(self, command, model, *rest)

    Inlay.on_model = keep_and_run  # type: ignore[assignment,method-assign]


def keep_models_of(suite: str, folder: Path) -> None:
    command = [sys.executable, "-m", "pytest", "-p", "tools.fuzz_seeds", "--tb=no", suite]
    subprocess.run(command, cwd=ROOT, env={**os.environ, FOLDER_VARIABLE: str(folder)}, check=False)


def onnx_node_models() -> Iterator[bytes]:
    """The onnx package's node tests. Integer and scalar inputs become constants, which mutations reach."""
    import onnx

    from tools import node_tests

    for case in sorted(node_tests.folder().iterdir()):
        if "expanded" in case.name or not (case / "output_0.pb").exists():
            continue
        model = onnx.load(case / "model.onnx")
        for index, port in enumerate(model.graph.input):
            declared = port.type.tensor_type
            is_parameter = declared.elem_type == onnx.TensorProto.INT64 or len(declared.shape.dim) <= 1
            if index > 0 and declared.elem_type and is_parameter:
                tensor = onnx.load_tensor(case / f"input_{index}.pb")
                tensor.name = port.name
                model.graph.initializer.append(tensor)
        for port in model.graph.output:
            port.ClearField("type")
        yield model.SerializeToString()


def seed_onnx(folder: Path) -> None:
    keep_models_of("tests/formats/onnx", folder)
    for content in onnx_node_models():
        keep(folder, content)


def seed_options(folder: Path) -> None:
    for options in OPTIONS:
        keep(folder, json.dumps(options).encode())
    keep(folder, b'\xef\xbb\xbf{ // a comment\n "cpu": {/* another */ "threads": 1e0}}')


def seed_npy(folder: Path) -> None:
    for dtype in ("<f4", ">f8", "f2", "i1", ">u2", "<i8", "?", "V2"):
        for shape, version in (((), (1, 0)), ((2, 3, 2), (2, 0)), ((0, 3), (3, 0))):
            file = io.BytesIO()
            np.lib.format.write_array(file, np.zeros(shape, dtype, order="F"), version)
            keep(folder, file.getvalue())


def seed_written(folder: Path, arguments: Callable[[str], list[str]]) -> None:
    """Keeps what the command line writes to a scratch folder, for some of the other targets' models."""
    for model in sorted([*corpus_of("onnx").iterdir(), *corpus_of("tflite").iterdir()])[:600]:
        with tempfile.TemporaryDirectory() as scratch:
            Inlay(timeout_seconds=60).call(*arguments(scratch), model)
            for file in Path(scratch).iterdir():
                keep(folder, file.read_bytes())


def small_options(**more: Any) -> str:
    return "--options=" + json.dumps({"cpu.threads": 1, "limits.memory_bytes": 2 << 20, **more})


def seed_inlay(folder: Path) -> None:
    seed_written(folder, lambda scratch: ["compile", small_options(), "-o", f"{scratch}/model.inlay"])


def seed_cache(folder: Path) -> None:
    seed_written(
        folder, lambda scratch: ["inspect", small_options(cache={"dir": scratch, "token": "0" * 64})]
    )


SEEDERS: dict[str, Callable[[Path], None]] = {
    "onnx": seed_onnx,
    "tflite": lambda folder: keep_models_of("tests/formats/tflite", folder),
    "inlay": seed_inlay,
    "cache": seed_cache,
    "options": seed_options,
    "npy": seed_npy,
}


def corpus_of(target: str) -> Path:
    corpus = FOLDER / target / "corpus"
    if not corpus.exists():
        seeds = corpus.with_name("seeds")
        seeds.mkdir(parents=True, exist_ok=True)
        SEEDERS[target](seeds)
        if not any(seeds.iterdir()):  # Without seeds a fuzzer gets nowhere, and so finds nothing.
            sys.exit(f"no seeds could be made for {target}")
        seeds.rename(corpus)
    return corpus
