"""Drives the `inlay` command line."""

import json
import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tools.paths import BUILD
from tools.samples import Array, Arrays

Json = dict[str, Any]

# Why `opencl` may leave a node to another back end.
OPENCL_GAPS = re.compile(
    r"(does not take|takes no) .*(float64|uint64|bfloat16)"
    r"|no OpenCL kernel for (Det|GridSample|MaxRoiPool|Pow on these types|RoiAlign)"
    r"|the size of its result depends on the data|ranks rows of a known length"
)


class InlayError(Exception):
    """The program did not succeed. A refusal has status 1; a negative status is a crash."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(status, message)
        self.status, self.message = status, message

    def __str__(self) -> str:
        return f"exit status {self.status}: {self.message}"


@dataclass(frozen=True)
class Inlay:
    program: Path = BUILD / "inlay"
    timeout_seconds: float = 900
    launcher: tuple[str, ...] = ()

    def call(self, *arguments: str | Path) -> subprocess.CompletedProcess[str]:
        command = [*self.launcher, self.program, *arguments]
        return subprocess.run(
            command, capture_output=True, text=True, errors="replace", timeout=self.timeout_seconds
        )

    def on_model(
        self, command: str, model: Path, inputs: Arrays | None, options: Json | None, *flags: str | Path
    ) -> str:
        """Gives the standard output of a command that takes a model, or raises InlayError."""
        return self.finished(command, model, inputs, options, *flags).stdout

    def finished(
        self, command: str, model: Path, inputs: Arrays | None, options: Json | None, *flags: str | Path
    ) -> subprocess.CompletedProcess[str]:
        with tempfile.TemporaryDirectory() as folder:
            arguments: list[str | Path] = [command, model, "--options", json.dumps(options or {}), *flags]
            for index, (name, value) in enumerate((inputs or {}).items()):
                np.save(f"{folder}/{index}.npy", value)
                arguments += ["--input", f"{name}={folder}/{index}.npy"]
            result = self.call(*arguments)
        if result.returncode:
            raise InlayError(result.returncode, result.stderr.strip())
        return result

    def with_outputs(
        self, command: str, model: Path, inputs: Arrays, options: Json | None, *flags: str
    ) -> tuple[str, list[Array]]:
        with tempfile.TemporaryDirectory() as folder:
            text = self.on_model(command, model, inputs, options, "--output-dir", folder, *flags)
            count = len(list(Path(folder).iterdir()))
            return text, [np.load(f"{folder}/output_{index}.npy") for index in range(count)]

    def run(self, model: Path, inputs: Arrays, options: Json | None = None, repeat: int = 1) -> list[Array]:
        return self.with_outputs("run", model, inputs, options, "--repeat", str(repeat))[1]

    def bench(self, model: Path, inputs: Arrays, options: Json, *flags: str) -> tuple[Json, list[Array]]:
        """The figures, and the outputs of one more run from the initial state."""
        text, outputs = self.with_outputs("bench", model, inputs, options, "--json", *flags)
        return json.loads(text), outputs

    def inspect(self, model: Path, inputs: Arrays | None = None, options: Json | None = None) -> Json:
        report: Json = json.loads(self.on_model("inspect", model, inputs, options, "--json"))
        return report


def on_backend(backend: str, **options: Any) -> Json:
    """Options that prefer one back end. Any OpenCL device will do, so that tests run on PoCL."""
    device = {"opencl": {"device": "any"}} if backend == "opencl" else {}
    return {"backends": [backend], **device, **options}


def known_opencl_gap(refusal: str) -> str | None:
    """The first reason in a load's refusal, if all are known gaps."""
    reasons: list[str] = re.findall(r"\): opencl: (.*)", refusal)
    return reasons[0] if reasons and all(map(OPENCL_GAPS.search, reasons)) else None


def merged(options: Json, more: Json) -> Json:
    """`more` laid over `options`, object by object."""
    result = dict(options)
    for key, value in more.items():
        nested = isinstance(value, dict) and isinstance(result.get(key), dict)
        result[key] = merged(result[key], value) if nested else value
    return result
