"""An exported file with its inputs and answers, and the judging of Inlay's outputs. Needs no PyTorch."""

import json
import os
import re
import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

import numpy as np
import onnx

from tools.driver import InlayError
from tools.paths import CACHE
from tools.samples import Array, Arrays

SEED = int(os.environ.get("INLAY_TORCH_SEED", "0"))
SAMPLES = int(os.environ.get("INLAY_TORCH_SAMPLES", "5"))
FOLDER = CACHE / "torch_suite" / f"seed{SEED}-samples{SAMPLES}"
GROUPS = ("opinfo-torchscript", "opinfo-dynamo", "models-torchscript", "models-dynamo")

TOLERANCES = {"float16": 1e-2, "float32": 1e-4, "float64": 1e-6}
EXCLUDED_TYPES = re.compile(r"\b(strings?|complex(64|128)?)\b", re.IGNORECASE)


# Files that neither oracle can run, and that do not say what PyTorch computed.
KNOWN_FAULTS = {
    r"/logsumexp-": "the export keeps integers, which PyTorch turns into floats",
    r"/any-": "the export casts floats to integers before it compares them with zero",
    r"/masked.normalize-": "the export casts float64 to float32",
    r"/randint_like-": "the export casts to int64 whatever the input's type",
    r"/nn.functional.interpolate.\w*linear-opset(9|10)-": "these opsets have no half-pixel coordinates",
}


def draw(name: str) -> np.random.Generator:
    """Depends on the name alone, so that a new case changes no other."""
    return np.random.default_rng([SEED, zlib.crc32(name.encode())])


def difference(got: Array, want: Array, tolerance: float, shape_only: bool = False, steps: int = 0) -> str:
    """Empty if they agree. Floats are judged one by one, so that a huge element cannot hide the others."""
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return f"is {got.dtype} {got.shape}, not {want.dtype} {want.shape}"
    if shape_only:
        return ""
    if want.dtype.kind == "f":
        sizes = np.abs(want[np.isfinite(want)].astype(np.float64))
        typical = max(float(np.median(sizes)) if sizes.size else 0, 0.1)
        tolerance = max(tolerance, TOLERANCES[want.dtype.name])
        right = np.isclose(got.astype(np.float64), want, tolerance, tolerance * typical, equal_nan=True)
    else:
        right = np.abs(got.astype(np.float64) - want) <= steps if steps else got == want
    if np.all(right):
        return ""
    first = np.flatnonzero(~right)[0]
    return f"has {np.sum(~right)} of {want.size} wrong, first {got.flat[first]} for {want.flat[first]}"


def tolerance_for(inputs: Arrays) -> float:
    """A result is no more exact than the narrowest float that it came from."""
    return max((TOLERANCES.get(value.dtype.name, 0) for value in inputs.values()), default=0)


class Verdict(Enum):
    """From best to worst. A file gets the worst of its outputs."""

    RIGHT = "agree with PyTorch"
    EXPORT_AT_FAULT = "differ from PyTorch as the file demands, so the export is at fault"
    NOBODY_RUNS = "are refused, by ONNX Runtime too"
    EXCLUDED_TYPE = "are refused for strings or complex numbers"
    REFUSED = "are refused, though ONNX Runtime runs them"
    WRONG = "are wrong"

    @property
    def failed(self) -> bool:
        return self in (Verdict.REFUSED, Verdict.WRONG)


@dataclass(frozen=True)
class Finding:
    verdict: Verdict
    detail: str = ""


@dataclass(frozen=True)
class Case:
    """NAME.onnx, its arrays in NAME.npz under RUN/SOURCE/PORT, and what else is known in NAME.json.

    The sources are "input" and "pytorch", and for outputs on which ONNX Runtime does not confirm PyTorch,
    "onnxruntime" and "evaluator", which is onnx's reference evaluator.
    """

    model: Path

    @property
    def name(self) -> str:
        return str(self.model.relative_to(FOLDER).with_suffix(""))

    def judge(self, run: Callable[[Path, Arrays], list[Array]]) -> Finding:
        findings = self.findings(run)
        return max(findings, key=lambda finding: list(Verdict).index(finding.verdict))

    def findings(self, run: Callable[[Path, Arrays], list[Array]]) -> Iterator[Finding]:
        facts = json.loads(self.model.with_suffix(".json").read_text())
        with np.load(self.model.with_suffix(".npz")) as stored:
            arrays = dict(stored)
        for index in range(facts["runs"]):
            try:
                outputs = run(self.model, {name: arrays[f"{index}/input/{name}"] for name in facts["inputs"]})
            except InlayError as error:
                yield Finding(refusal(error, facts["onnxruntime_error"]), str(error))
                return
            for (name, tolerance), got in zip(facts["outputs"].items(), outputs, strict=True):
                keys = {
                    source: f"{index}/{source}/{name}" for source in ("pytorch", "onnxruntime", "evaluator")
                }
                differences = {
                    source: difference(got, arrays[key], tolerance, facts["random"])
                    for source, key in keys.items()
                    if key in arrays
                }
                if keys["evaluator"] in arrays and self.resizes():
                    # The standard does not say which way an interpolated integer is rounded.
                    differences["evaluator"] = difference(got, arrays[keys["evaluator"]], tolerance, steps=1)
                yield self.compared(name, differences, bool(facts["onnxruntime_error"]))

    def resizes(self) -> bool:
        return any(node.op_type == "Resize" for node in onnx.load(self.model).graph.node)

    def compared(self, output: str, differences: dict[str, str], refused_by_onnxruntime: bool) -> Finding:
        if not differences["pytorch"]:
            return Finding(Verdict.RIGHT)
        reasons = [f"as in {source}" for source, text in differences.items() if not text]
        if refused_by_onnxruntime:
            reasons += [reason for pattern, reason in KNOWN_FAULTS.items() if re.search(pattern, self.name)]
        if reasons:
            return Finding(Verdict.EXPORT_AT_FAULT, f"{output} {differences['pytorch']}, {reasons[0]}")
        against = "; ".join(f"against {source} {text}" for source, text in differences.items())
        return Finding(Verdict.WRONG, f"{output} {against}")


def refusal(error: InlayError, onnxruntime_error: str) -> Verdict:
    if error.status != 1:
        return Verdict.WRONG
    if onnxruntime_error:
        return Verdict.NOBODY_RUNS
    return Verdict.EXCLUDED_TYPE if EXCLUDED_TYPES.search(error.message) else Verdict.REFUSED


def stored(group: str) -> list[Case]:
    return [Case(path) for path in sorted((FOLDER / group).glob("*/*.onnx"))]


def marker(group: str) -> Path:
    """Exists once the whole group is exported."""
    return FOLDER / group / "complete"


def summary(counts: Mapping[Verdict, int]) -> str:
    listed = [f"{counts[verdict]} {verdict.value}" for verdict in Verdict if counts.get(verdict)]
    return f"Of {sum(counts.values())} files, {'; '.join(listed)}"
