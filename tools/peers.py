"""Other runtimes behind one interface, as oracles for tests and rivals for benchmarks."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar, Literal

import numpy as np

from tools.samples import Array, Arrays

# "fastest" is a peer's default. "exact" avoids its known wrong answers. "plain" runs other kernels
# than those two, to show how far the peer's own answers move.
Mode = Literal["fastest", "exact", "plain"]


class Peer(ABC):
    title: ClassVar[str]
    package: ClassVar[str]
    suffixes: ClassVar[tuple[str, ...]]

    @staticmethod
    @abstractmethod
    def library() -> Any:
        """Imports the peer, which is no part of its time to load a model."""

    @abstractmethod
    def __init__(self, model: Path, threads: int = 1, mode: Mode = "fastest") -> None: ...

    @abstractmethod
    def run(self, inputs: Arrays) -> list[Array]: ...

    @abstractmethod
    def bind(self, inputs: Arrays) -> Callable[[], object]:
        """A call that runs these inputs with as little Python and copying as the peer allows."""


class OnnxRuntime(Peer):
    title = "ONNX Runtime"
    package = "onnxruntime"
    suffixes = (".onnx",)

    @staticmethod
    def library() -> Any:
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        return onnxruntime

    def __init__(self, model: Path, threads: int = 1, mode: Mode = "fastest") -> None:
        onnxruntime = self.library()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 3
        if mode != "fastest":  # Otherwise its int8 products saturate on AVX2.
            options.add_session_config_entry("session.x64quantprecision", "1")
        left_out = []
        if mode == "plain":  # Turning every rewrite off would lose the one behind the entry above.
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
            left_out = ["LayerNormFusionL1", "LayerNormFusionL2"]
        self.session = onnxruntime.InferenceSession(
            model, options, providers=["CPUExecutionProvider"], disabled_optimizers=left_out
        )

    def run(self, inputs: Arrays) -> list[Array]:
        return list(self.session.run(None, inputs))

    def bind(self, inputs: Arrays) -> Callable[[], object]:
        binding = self.session.io_binding()
        for name, value in inputs.items():
            binding.bind_cpu_input(name, value)
        for output, value in zip(self.session.get_outputs(), self.run(inputs), strict=True):
            binding.bind_ortvalue_output(output.name, self.library().OrtValue.ortvalue_from_numpy(value))
        return lambda: self.session.run_with_iobinding(binding)


class LiteRt(Peer):
    title = "LiteRT"
    package = "ai-edge-litert"
    suffixes = (".tflite",)

    @staticmethod
    def library() -> Any:
        from ai_edge_litert import interpreter

        return interpreter

    def __init__(self, model: Path, threads: int = 1, mode: Mode = "fastest") -> None:
        litert = self.library()
        resolvers = litert.OpResolverType
        kernels = resolvers.BUILTIN_WITHOUT_DEFAULT_DELEGATES if mode == "plain" else resolvers.AUTO
        self.interpreter = litert.Interpreter(
            str(model), num_threads=threads, experimental_op_resolver_type=kernels
        )
        self.interpreter.allocate_tensors()

    def run(self, inputs: Arrays) -> list[Array]:
        self.bind(inputs)()
        return [self.interpreter.get_tensor(port["index"]) for port in self.interpreter.get_output_details()]

    def bind(self, inputs: Arrays) -> Callable[[], object]:
        for port in self.interpreter.get_input_details():
            self.interpreter.set_tensor(port["index"], inputs[port["name"]])
        invoke: Callable[[], object] = self.interpreter.invoke
        return invoke


class OpenVino(Peer):
    title = "OpenVINO"
    package = "openvino"
    suffixes = (".onnx", ".tflite")
    precision: ClassVar[dict[str, str]] = {"INFERENCE_PRECISION_HINT": "f32"}

    @staticmethod
    def library() -> Any:
        # The converter, which is not needed here, reports usage to its makers when it is imported.
        modules: dict[str, ModuleType | None] = sys.modules  # type: ignore[assignment]
        modules["openvino.tools.ovc"] = None
        import openvino

        return openvino

    def __init__(self, model: Path, threads: int = 1, mode: Mode = "fastest") -> None:
        self.core = self.library().Core()
        self.model = self.core.read_model(model)
        self.settings = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_NUM_THREADS": threads,
            **self.precision,
            "ENABLE_HYPER_THREADING": True,  # Else it may use fewer threads than the others get.
        }
        self.request: Any = None

    def run(self, inputs: Arrays) -> list[Array]:
        self.bind(inputs)()
        return [np.array(tensor.data) for tensor in self.request.output_tensors]

    def bind(self, inputs: Arrays) -> Callable[[], object]:
        openvino = self.library()
        if self.request is None:  # It is fastest when it knows the shapes as it compiles.
            self.model.reshape({name: openvino.PartialShape(value.shape) for name, value in inputs.items()})
            self.request = self.core.compile_model(self.model, "CPU", self.settings).create_infer_request()
        for name, value in inputs.items():
            self.request.get_tensor(name).data[...] = value
        # The compiled base class, without the wrapper that sorts out Python's many kinds of input.
        infer = openvino._pyopenvino.InferRequest.infer
        return lambda: infer(self.request, {}, True, False)


class DefaultOpenVino(OpenVino):
    """As it is installed: in bf16 wherever the processor has it."""

    title = "OpenVINO's default"
    precision: ClassVar[dict[str, str]] = {}


PEERS: tuple[type[Peer], ...] = (OnnxRuntime, OpenVino, LiteRt)


def oracle(model: Path, mode: Mode = "exact") -> Peer:
    """The runtime that defines the right answers for this file's format."""
    return LiteRt(model, 1, mode) if model.suffix == ".tflite" else OnnxRuntime(model, 1, mode)
