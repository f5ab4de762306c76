"""The `torch.compile` back end `inlay`, for inference.

compiled = torch.compile(module, backend="inlay", options={"backends": ["opencl", "cpu"]})
"""

import functools
import tempfile
import threading
import warnings
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from inlay_runtime._errors import Error, InvalidOptionError
from inlay_runtime._model import Model
from inlay_runtime._process import logger
from inlay_runtime._runtime import Runtime
from inlay_runtime._torch_export import save_with_constants
from inlay_runtime._torch_graph import CannotCompileError, Graph, example_of
from inlay_runtime._torch_weights import Watch

__all__ = ["FallbackWarning", "Statistics", "backend", "statistics"]

MOST_EXPORTS = 8


class FallbackWarning(UserWarning):
    """A graph runs in PyTorch instead of Inlay."""


@dataclass
class Statistics:
    inlay_runs: int = 0
    """Calls of a graph that Inlay computed."""
    pytorch_runs: int = 0
    """Calls that fell back."""
    loads: int = 0
    reasons: list[str] = field(default_factory=list)
    """Why, for each graph that fell back."""
    backends: set[str] = field(default_factory=set)
    """Those of Inlay's back ends that were given nodes."""


statistics = Statistics()
"""For all graphs of this process."""

# PyTorch's export switches modes that all threads share.
_preparing = threading.RLock()


@functools.cache
def runtime_with(threads: int) -> Runtime:
    return Runtime(cpu={"threads": threads})


@dataclass
class Prepared:
    model: Model
    watch: Watch
    guards: list[weakref.ref[Any]]
    """These drop the model with its weights."""


class CompiledGraph:
    """Exports at the first call. Modules of one class share a graph, so each set of weights has its model."""

    def __init__(self, graph: Graph, options: Mapping[str, Any]) -> None:
        self.graph = graph
        self.options = options
        self.exports: dict[tuple[Any, ...], Any] = {}
        self.models: dict[tuple[Any, ...], Prepared] = {}
        self.reason: str | None = None
        self.inputs = {str(position): position for position in graph.inputs}
        self.needs_gradient = [getattr(example_of(node), "requires_grad", False) for node in graph.outputs]

    def __call__(self, *arguments: Any) -> Sequence[Any]:
        if self.reason is None:
            try:
                if any(self.needs_gradient):
                    outputs = Differentiable.apply(self, *arguments)
                else:
                    outputs = self.run(arguments)
                statistics.inlay_runs += 1
                return self.graph.results_from(arguments, outputs)
            except CannotCompileError as error:
                self.give_up(str(error))
            except InvalidOptionError:
                raise
            except Error as error:
                # If the arguments are at fault, PyTorch raises what its users expect.
                results: Sequence[Any] = self.graph.module(*arguments)
                self.give_up(f"Inlay failed to run it: {error}")
                statistics.pytorch_runs += 1
                return results
        statistics.pytorch_runs += 1
        return tuple(self.graph.module(*arguments))

    def give_up(self, reason: str) -> None:
        if self.reason is not None:
            return
        self.reason = reason
        self.models.clear()
        self.exports.clear()
        statistics.reasons.append(reason)
        warnings.warn(f"A graph runs in PyTorch instead of Inlay: {reason}", FallbackWarning, stacklevel=2)

    def run(self, arguments: Sequence[Any]) -> list[Any]:
        numbers = self.graph.numbers_in(arguments)
        weights = [arguments[position] for position in self.graph.weights]
        key = (numbers, *map(id, weights))
        prepared = self.models.get(key)
        if prepared is None or prepared.watch.sees_change(weights):
            with _preparing:
                self.models.pop(key, None)
                guards = [weakref.ref(weight, lambda _: self.models.pop(key, None)) for weight in weights]
                watch = Watch(weights)
                prepared = self.models[key] = Prepared(self.load(numbers, arguments), watch, guards)
        outputs = prepared.model.run({name: arguments[position] for name, position in self.inputs.items()})
        return [to_tensor(output) for output in outputs]

    def load(self, numbers: tuple[Any, ...], arguments: Sequence[Any]) -> Model:
        try:
            if numbers not in self.exports:
                if len(self.exports) == MOST_EXPORTS:
                    raise CannotCompileError("a number among its arguments keeps changing")
                self.exports[numbers] = self.graph.export(arguments)
            weights = {str(position): arguments[position] for position in self.graph.weights}
            with tempfile.TemporaryDirectory(prefix="inlay-", ignore_cleanup_errors=True) as folder:
                path = save_with_constants(self.exports[numbers], weights, Path(folder))
                model = runtime_with(torch.get_num_threads()).load(path, **self.options)
        except (CannotCompileError, InvalidOptionError):
            raise
        except ImportError as error:
            raise CannotCompileError(f"{error}; install inlay-runtime[torch]") from error
        except Exception as error:  # The exporters' errors have no common base.
            logger.info("torch.compile falls back", exc_info=True)
            cause = error.__cause__ or error
            raise CannotCompileError(str(cause).strip().partition("\n")[0] or repr(cause)) from error
        if [f"torch.{port.type}" for port in model.outputs] != [
            str(example_of(x).dtype) for x in self.graph.outputs
        ]:
            raise CannotCompileError("its export has results of other types")
        statistics.loads += 1
        statistics.backends.update(node.backend for node in model.info.nodes)
        return model


def to_tensor(array: Any) -> Any:
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view("int16")).view(torch.bfloat16)
    return torch.from_numpy(array)


class Differentiable(torch.autograd.Function):
    """Inference is often run with gradients on. If one is wanted after all, PyTorch takes the graph back."""

    @staticmethod
    def forward(context: Any, compiled: CompiledGraph, *arguments: Any) -> tuple[Any, ...]:
        outputs = compiled.run(arguments)
        context.compiled = compiled
        context.others = [None if i in compiled.graph.tensors else value for i, value in enumerate(arguments)]
        context.save_for_backward(*(arguments[position] for position in compiled.graph.tensors))
        wanted = zip(outputs, compiled.needs_gradient, strict=True)
        context.mark_non_differentiable(*(output for output, needs in wanted if not needs))
        return tuple(outputs)

    @staticmethod
    def backward(context: Any, *gradients: Any) -> tuple[Any, ...]:
        compiled: CompiledGraph = context.compiled
        graph, arguments = compiled.graph, list(context.others)
        compiled.give_up("it is being trained")
        with torch.enable_grad():
            # Views, so that an argument that was computed from another is not counted twice.
            for position, tensor in zip(graph.tensors, context.saved_tensors, strict=True):
                arguments[position] = tensor.view_as(tensor)
            results = graph.evaluate(arguments)
        ends = [position for position, result in enumerate(results) if result.requires_grad]
        wanted = [position for position in graph.tensors if context.needs_input_grad[1 + position]]
        found = torch.autograd.grad(
            [results[end] for end in ends],
            [arguments[position] for position in wanted],
            [gradients[end] for end in ends],
            allow_unused=True,
            create_graph=torch.is_grad_enabled(),
        )
        by_position = dict(zip(wanted, found, strict=True))
        return (None, *map(by_position.get, range(len(arguments))))


def backend(
    module: Any, examples: Sequence[Any], options: Mapping[str, Any] | None = None, mode: str | None = None
) -> Callable[..., Sequence[Any]]:
    """What `backend="inlay"` names. `options` are Inlay's, and `mode` has no effect."""
    compiled = CompiledGraph(Graph(module, examples), options or {})
    try:
        compiled.graph.check()
    except CannotCompileError as error:
        compiled.give_up(str(error))
    return compiled
