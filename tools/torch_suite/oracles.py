"""Stores an exported model as cases, with what ONNX Runtime and onnx's reference evaluator make of it."""

import contextlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

from tools.peers import OnnxRuntime
from tools.samples import Arrays
from tools.torch_suite.cases import difference, tolerance_for

RANDOM = ("Bernoulli", "Dropout", "Multinomial", "Random")


@dataclass(frozen=True)
class Trial:
    """One sample's inputs and PyTorch's outputs, by their names in the file, for each run."""

    inputs: list[Arrays]
    outputs: list[Arrays]


def nested(node: onnx.NodeProto) -> Iterator[onnx.NodeProto]:
    yield node
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from nested(inner)


def pruned(model: onnx.ModelProto, trials: list[Trial]) -> onnx.ModelProto:
    """Only what these trials' outputs need."""
    needed = {name for trial in trials for name in trial.outputs[0]}
    outputs = [port for port in model.graph.output if port.name in needed]
    nodes = []
    for node in reversed(model.graph.node):
        if needed.intersection(filter(None, node.output)):
            nodes.append(node)
            for inner in nested(node):
                needed.update(
                    inner.input, (port.name for field in inner.attribute for port in field.g.output)
                )
    result = onnx.ModelProto()
    result.CopyFrom(model)
    kept = {"node": nodes[::-1], "output": outputs}
    for field in ("input", "initializer", "value_info"):
        kept[field] = [item for item in getattr(model.graph, field) if item.name in needed]
    for field, items in kept.items():
        result.graph.ClearField(field)
        getattr(result.graph, field).extend(items)
    return result


def feeds(model: onnx.ModelProto, trials: list[Trial]) -> list[Arrays]:
    """An exporter may drop inputs that it does not need."""
    names = {port.name for port in model.graph.input}
    return [
        {name: value for inputs in run for name, value in inputs.items() if name in names}
        for run in zip(*(trial.inputs for trial in trials), strict=True)
    ]


def by_onnxruntime(model: onnx.ModelProto, runs: list[Arrays]) -> list[Arrays] | str:
    """The outputs of each run, or why there are none."""
    library = OnnxRuntime.library()
    options = library.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    options.graph_optimization_level = library.GraphOptimizationLevel.ORT_DISABLE_ALL
    names = [port.name for port in model.graph.output]
    try:
        session = library.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
        return [dict(zip(names, map(np.asarray, session.run(None, run)), strict=True)) for run in runs]
    except Exception as error:
        return str(error) or "failed"


def store(model: onnx.ModelProto, trials: list[Trial], answers: list[Arrays] | str, path: Path) -> None:
    runs = feeds(model, trials)
    random = any(inner.op_type.startswith(RANDOM) for node in model.graph.node for inner in nested(node))
    arrays = {f"{index}/input/{name}": value for index, run in enumerate(runs) for name, value in run.items()}
    tolerances = {name: tolerance_for(trial.inputs[0]) for trial in trials for name in trial.outputs[0]}
    for trial in trials:
        for index, outputs in enumerate(trial.outputs):
            arrays |= {f"{index}/pytorch/{name}": value for name, value in outputs.items()}
            disputed = [
                name
                for name, want in outputs.items()
                if isinstance(answers, str)
                or difference(answers[index][name], want, tolerances[name], random)
            ]
            if not disputed:
                continue
            if not isinstance(answers, str):
                arrays |= {f"{index}/onnxruntime/{name}": answers[index][name] for name in disputed}
            with contextlib.suppress(Exception):
                part = pruned(model, [trial])
                values = ReferenceEvaluator(part).run(disputed, feeds(part, [trial])[index])
                for name, value in zip(disputed, map(np.asarray, values), strict=True):
                    if value.dtype.kind in "biuf":
                        arrays[f"{index}/evaluator/{name}"] = value
    facts = {
        "runs": len(runs),
        "inputs": list(runs[0]),
        "outputs": {port.name: tolerances[port.name] for port in model.graph.output},
        "random": random,
        "onnxruntime_error": answers if isinstance(answers, str) else "",
    }
    onnx.save(model, path.with_suffix(".onnx"))
    np.savez(path.with_suffix(".npz"), allow_pickle=False, **arrays)
    path.with_suffix(".json").write_text(json.dumps(facts))


def store_cases(model: onnx.ModelProto, trials: list[Trial], path: Path) -> None:
    """A sample that ONNX Runtime refuses gets a file of its own, so that it cannot excuse the others."""
    answers = by_onnxruntime(model, feeds(model, trials))
    if isinstance(answers, str) and len(trials) > 1:
        running = []
        for index, trial in enumerate(trials):
            part = pruned(model, [trial])
            if isinstance(error := by_onnxruntime(part, feeds(part, [trial])), str):
                store(part, [trial], error, path.with_name(f"{path.name}-part{index}"))
            else:
                running.append(trial)
        if not running:
            return
        model, trials = pruned(model, running), running
        answers = by_onnxruntime(model, feeds(model, trials))
    store(model, trials, answers, path)
