"""Times what a call from Python adds to a run, in Inlay and in ONNX Runtime."""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper

import inlay_runtime
from tools import catalog, peers
from tools.compare import right_answer
from tools.driver import Inlay
from tools.measure import Table
from tools.paths import ROOT

OPTIONS = {"cpu": {"threads": 1}}
SECONDS = 0.1


def negations(folder: Path, count: int) -> catalog.Model:
    """So little work that a call's own cost is all that is left."""
    inputs = {f"x{i}": np.full((1, 4), i + 1, np.float32) for i in range(count)}
    nodes = [helper.make_node("Neg", [name], [f"minus_{name}"]) for name in inputs]
    ports = [
        [helper.make_tensor_value_info(prefix + name, onnx.TensorProto.FLOAT, [1, 4]) for name in inputs]
        for prefix in ("", "minus_")
    ]
    graph = helper.make_graph(nodes, "negations", *ports)
    path = folder / f"negate_{count}.onnx"
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path)
    return catalog.Model(path, inputs)


def median_us(call: Callable[[], object]) -> float:
    """In batches, since reading the clock is not much quicker than these calls."""
    batch, times = range(20), list[float]()
    end = time.perf_counter() + SECONDS
    while (start := time.perf_counter()) < end or not times:
        for _ in batch:
            call()
        times.append((time.perf_counter() - start) / len(batch))
    return statistics.median(times) * 1e6


def measure(case: catalog.Model, rounds: int) -> list[float]:
    """Inlay in C++, through a model and through a runner; ONNX Runtime bound and through `run`."""
    answer, inputs = right_answer(case), case.inputs
    model = inlay_runtime.load(case.path, **OPTIONS)
    runner, peer = model.runner(), peers.OnnxRuntime(case.path)
    session = peer.session
    calls: list[Callable[[], Any]] = [
        lambda: model.run(inputs),
        lambda: runner.run(inputs),
        lambda: session.run(None, inputs),
    ]
    for call in calls:
        answer.check(call())
    calls.insert(2, peer.bind(inputs))

    def in_cpp() -> float:
        report, outputs = Inlay().bench(case.path, inputs, OPTIONS, "--seconds", str(SECONDS))
        answer.check(outputs)
        return float(report["median_ms"]) * 1e3

    return [
        min(column)
        for column in zip(*([in_cpp(), *map(median_us, calls)] for _ in range(rounds)), strict=True)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench python", description=__doc__)
    parser.add_argument("--rounds", type=int, default=7, help="each figure is the median of its best round")
    rounds = parser.parse_args().rounds
    digits = catalog.Model(ROOT / "examples/digits.onnx", {"pixels": np.full((1, 1, 8, 8), 4, np.float32)})
    table = Table("Microseconds", "C++", "Model.run adds", "Runner.run adds", "ORT bound", "ORT run adds")
    with tempfile.TemporaryDirectory() as folder:
        for case in (negations(Path(folder), 1), negations(Path(folder), 4), digits):
            cpp, model, runner, bound, session = measure(case, rounds)
            table.add(
                case.path.stem,
                *(f"{us:.2f}" for us in (cpp, model - cpp, runner - cpp, bound, session - bound)),
            )
    print(
        "\nONNX Runtime's bound time includes a call from Python too, so its `run` adds more than is shown."
    )


if __name__ == "__main__":
    main()
