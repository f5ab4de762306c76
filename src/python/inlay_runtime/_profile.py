"""The time of each step of a run."""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from inlay_runtime import _native


@dataclass(frozen=True)
class Step:
    name: str
    op: str
    backend: str
    algorithm: str
    start_seconds: float
    """Since the run began."""
    seconds: float
    """On the device's clock, where it has one."""
    operations: float
    bytes: float
    """Inputs, weights and outputs, each counted once."""


@dataclass(frozen=True)
class Profile:
    """Each step is waited for, so their sum exceeds an ordinary run's time. `print` shows a table."""

    steps: list[Step]

    @property
    def seconds(self) -> float:
        return sum(step.seconds for step in self.steps)

    def by_operator(self) -> dict[str, float]:
        """Seconds, the slowest first."""
        totals: dict[str, float] = {}
        for step in self.steps:
            totals[step.op] = totals.get(step.op, 0) + step.seconds
        return dict(sorted(totals.items(), key=lambda total: -total[1]))

    def save_trace(self, path: str | os.PathLike[str]) -> None:
        """Writes a trace that Perfetto opens."""
        events = [
            {"name": step.name, "cat": step.op, "ph": "X", "pid": 0, "tid": 0}
            | {"ts": step.start_seconds * 1e6, "dur": step.seconds * 1e6}
            | {"args": {"backend": step.backend, "algorithm": step.algorithm}}
            for step in self.steps
        ]
        Path(path).write_text(json.dumps({"traceEvents": events}))

    def __str__(self) -> str:
        rows = [("Node", "Operator", "Back end", "Algorithm", "us")]
        rows += [(s.name, s.op, s.backend, s.algorithm, f"{s.seconds * 1e6:.1f}") for s in self.steps]
        rows += [("Total", "", "", "", f"{self.seconds * 1e6:.1f}")]
        *widths, last = (max(map(len, column)) for column in zip(*rows, strict=True))
        return "\n".join("  ".join([*map(str.ljust, row, widths), row[-1].rjust(last)]) for row in rows)


def record(run: Callable[[_native.Recorder], object]) -> Profile:
    recorder = _native.Recorder()
    run(recorder)
    return Profile([Step(*fields) for fields in recorder.steps()])
