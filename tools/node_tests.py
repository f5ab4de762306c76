"""The onnx package's node tests, which it ships as code, written out once as files."""

import fcntl
import json
import shutil
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from tools.paths import CACHE
from tools.samples import Array


def as_array(value: Any) -> Array:
    return np.asarray(onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value)


def write_cases(target: Path) -> None:
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Many cases overflow on purpose.
        cases = collect_testcases()
    for case in cases:
        home = target / case.name.removeprefix("test_")
        home.mkdir(parents=True)
        onnx.save(case.model, home / "model.onnx")
        (home / "tolerance.json").write_text(json.dumps({"rtol": case.rtol, "atol": case.atol}))
        graph = case.model.graph
        if not all(port.type.HasField("tensor_type") for port in (*graph.input, *graph.output)):
            continue
        for kind, values in zip(("input", "output"), case.data_sets[0], strict=True):
            for index, value in enumerate(values):
                tensor = onnx.numpy_helper.from_array(as_array(value))
                onnx.save_tensor(tensor, home / f"{kind}_{index}.pb")


def folder() -> Path:
    """Holds a folder for each case, with its model, its tolerance and, if they are tensors, its data."""
    path: Path = CACHE / "node_tests" / f"onnx-{onnx.__version__}"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with (path.parent / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # Tests run in parallel.
            if not path.exists():
                draft = path.parent / "draft"
                shutil.rmtree(draft, ignore_errors=True)
                write_cases(draft)
                draft.rename(path)
    return path


def tolerance(case: Path) -> tuple[float, float]:
    """Relative, and absolute."""
    stored = json.loads((case / "tolerance.json").read_text())
    return stored["rtol"], stored["atol"]


def tensors(case: Path, kind: str) -> list[Array]:
    """`kind` is "input" or "output"."""
    count = len(list(case.glob(f"{kind}_*.pb")))
    return [as_array(onnx.load_tensor(case / f"{kind}_{index}.pb")) for index in range(count)]
